"""Every key of the config file, with its default."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from ptyrpc.access.principals import Policy, Principal, Role, fold_name
from ptyrpc.access.rules import Effect, Rule
from ptyrpc.limits import MIB, Limits
from ptyrpc.sandbox.built_in import BUILT_IN
from ptyrpc.sandbox.confinement import Network
from ptyrpc.sandbox.profile import NO_SANDBOX, Guarantee, Profile, Profiles

Count = Annotated[int, Meta(ge=1, le=1_000_000)]


class Seconds(float):
    """A span of time, which the file may give with a unit, as in "5m"."""


class Bytes(int):
    """A size, which the file may give with a unit, as in "128MiB"."""


class Table(Struct, forbid_unknown_fields=True):
    """A table of the TOML file. A key that is not one of its fields is an error."""


class ServerTable(Table):
    listen: list[str] = []
    state_dir: Path | None = None
    project: Path | None = None
    project_from_caller: bool | None = None
    node: str = ""
    on_stop: Literal["kill", "keep", "drain"] = "kill"
    orphan_timeout: Seconds = Seconds(3600)
    drain_timeout: Seconds = Seconds(600)
    heartbeat: Seconds = Seconds(15)


class LimitsTable(Table):
    # `Config.limits_in_force` has the defaults of these three.
    sessions_per_owner: Count | None = None
    running_sessions: Count | None = None
    running_per_principal: Count | None = None
    output_bytes: Bytes = Bytes(128 * MIB)
    retention: Seconds = Seconds(24 * 3600)
    total_output_bytes: Bytes = Bytes(8192 * MIB)
    streams_per_principal: Count = 256
    searches: Count = 4
    spawns_per_minute: Annotated[int, Meta(ge=0, le=1_000_000)] = 0


class SpawnTable(Table):
    env: dict[str, str] = {}
    inherit: list[str] = []


class RuleTable(Table):
    action: str
    resource: str
    effect: Effect
    command: str | None = None


class PermissionsTable(Table):
    ask_timeout: Seconds = Seconds(300)
    hook_timeout: Seconds = Seconds(30)
    rules: list[RuleTable] = []


class HooksTable(Table):
    before_spawn: str | None = None
    evaluate: str | None = None
    after_call: str | None = None


class PrincipalTable(Table):
    name: str
    token_sha256: str | None = None
    certificate_names: list[str] = []
    roles: list[Role] = field(default_factory=lambda: ["user"])
    rules: list[RuleTable] = []
    sandbox: str | None = None


class ProfileTable(Table):
    extends: Literal["read-only", "workspace"] | None = None
    write: list[str] = []
    protect: list[str] = []
    hide: list[str] = []
    network: Network | None = None
    processes: Count | None = None
    tolerate: list[Guarantee] | None = None

    def profile(self) -> Profile:
        """The paths are added to those of the profile that it extends. Other keys replace."""
        base = BUILT_IN[self.extends] if self.extends else Profile()
        return replace(
            base,
            write=(*base.write, *self.write),
            protect=(*base.protect, *self.protect),
            hide=(*base.hide, *self.hide),
            network=self.network or base.network,
            processes=self.processes,
            tolerate=base.tolerate if self.tolerate is None else tuple(self.tolerate),
        )


class SandboxTable(Table):
    default: str = NO_SANDBOX
    profiles: dict[str, ProfileTable] = {}


class TlsTable(Table):
    cert: Path
    key: Path
    client_ca: Path | None = None


class AuditTable(Table):
    path: Path | None = None
    max_bytes: Bytes = Bytes(64 * MIB)


class MetricsTable(Table):
    listen: str | None = None


class TracingTable(Table):
    endpoint: str | None = None


class Config(Table):
    server: ServerTable = field(default_factory=ServerTable)
    limits: LimitsTable = field(default_factory=LimitsTable)
    spawn: SpawnTable = field(default_factory=SpawnTable)
    permissions: PermissionsTable = field(default_factory=PermissionsTable)
    hooks: HooksTable = field(default_factory=HooksTable)
    principals: list[PrincipalTable] = []
    sandbox: SandboxTable = field(default_factory=SandboxTable)
    tls: TlsTable | None = None
    audit: AuditTable = field(default_factory=AuditTable)
    metrics: MetricsTable = field(default_factory=MetricsTable)
    tracing: TracingTable = field(default_factory=TracingTable)

    @property
    def limits_by_principal(self) -> bool:
        """Whether `running_per_principal` is a limit of its own."""
        return bool(self.principals or self.limits.running_per_principal)

    def limits_in_force(self, *, on_demand: bool = False) -> Limits:
        """A server that was started `on_demand` serves one person, so its defaults are higher."""
        per_owner, running = (100, 100) if on_demand else (5, 25)
        if not self.principals:
            per_principal = self.limits.running_sessions or running
        else:
            per_principal = running if len(self.principals) == 1 else 10
        defaults = {
            "sessions_per_owner": per_owner,
            "running_sessions": running,
            "running_per_principal": per_principal,
        }
        given = {key: value for key, value in asdict(self.limits).items() if value is not None}
        return Limits(**defaults | given)

    def policy(self) -> Policy:
        principals = tuple(
            Principal(
                name=table.name,
                roles=tuple(table.roles),
                token_sha256=(table.token_sha256 or "").strip().lower(),
                certificate_names=tuple(fold_name(n.strip()) for n in table.certificate_names),
                rules=_rules(table.rules, f"principals[{index}].rules"),
            )
            for index, table in enumerate(self.principals)
        )
        return Policy(principals, _rules(self.permissions.rules, "permissions.rules"))

    def profiles(self) -> Profiles:
        own = {name: table.profile() for name, table in self.sandbox.profiles.items()}
        defaults = {p.name: p.sandbox for p in self.principals if p.sandbox is not None}
        return Profiles(BUILT_IN | own, self.sandbox.default, defaults)


def _rules(tables: list[RuleTable], key: str) -> tuple[Rule, ...]:
    return tuple(
        Rule(table.action, table.resource, table.effect, table.command, f"{key}[{index}]")
        for index, table in enumerate(tables)
    )
