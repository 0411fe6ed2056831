"""Reloading the rules, principals and sandbox profiles while the server runs."""

import asyncio
import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from ptyrpc.access.audit import AuditLog
from ptyrpc.access.guard import Guard
from ptyrpc.access.principals import Role
from ptyrpc.access.quotas import Quotas
from ptyrpc.config.loading import find_config, load_config
from ptyrpc.errors import Reason, Refusal, StartupError
from ptyrpc.server.call import Call
from ptyrpc.server.roles import require_role
from ptyrpc.server.settings import Settings, describe_policy

log = logging.getLogger(__name__)

# The config keys that a reload applies.
_RELOADED = ("permissions.rules", "principals", "sandbox")
# The roles that decide which sessions a call may use. An open call may have relied on any of them.
_SESSION_ROLES: tuple[Role, ...] = ("user", "observer", "admin")


class Reloaded(NamedTuple):
    config_file: Path | None
    # The keys that differ from those that the server started with, and that were not applied.
    needs_restart: list[str]


class Reloader:
    def __init__(
        self,
        settings: Settings,
        guard: Guard,
        quotas: Quotas,
        audit: AuditLog,
        open_calls: Collection[Call],
    ) -> None:
        self._settings = settings
        self._guard = guard
        self._quotas = quotas
        self._audit = audit
        self._open_calls = open_calls

    def on_signal(self) -> None:
        with suppress(Refusal):  # The cause has been logged, and there is no caller to tell.
            self.reload(principal=None)

    def reload(self, principal: str | None) -> Reloaded:
        """Reopen the audit log and read the config again. If that fails, the old policy stays."""
        settings = self._settings
        try:
            self._audit.reopen()
            config = load_config(file := find_config(settings.config_file))
            # An editor may be halfway through saving, and an empty config allows everything.
            if file and not file.read_bytes().strip():
                raise StartupError(f"{file} is empty; restart the server to run without rules")
            settings.require_safe(policy := config.policy())
        except (StartupError, OSError) as error:
            log.error(
                "reload failed; the old rules and principals stay", extra={"error": str(error)}
            )
            raise Refusal(
                Reason.BAD_CONFIG, f"{error}; the old rules and principals stay in force"
            ) from None
        self._guard.policy = policy
        settings.profiles, settings.has_principals = config.profiles(), bool(config.principals)
        # The default of `running_per_principal` depends on how many principals there are.
        with_new_principals = replace(settings.config, principals=config.principals)
        self._quotas.limits = with_new_principals.limits_in_force(on_demand=settings.on_demand)
        self._quotas.by_principal = with_new_principals.limits_by_principal
        for call in list(self._open_calls):
            # A Reload that revokes its own caller has still succeeded, and gets its reply.
            if call.task is not asyncio.current_task():
                self._authenticate_again(call)
        source = {"principal": principal, "by": "role"} if principal else {"by": "signal"}
        self._audit.record(action="reload", decision="allow", **source)
        log.info(f"rules and principals reloaded; {describe_policy(policy)}")
        if needs_restart := list(_changed_keys(settings.config, config)):
            log.warning("changed config keys need a restart", extra={"keys": needs_restart})
        return Reloaded(file, needs_restart)

    def _authenticate_again(self, call: Call) -> None:
        """End an open call, such as a stream or a wait, if its token or role has been revoked."""
        if not call.owner:
            return  # It is a health check, which has no identity.
        try:
            principal = self._guard.policy.authenticate(call.credentials)
            require_role(principal, call)
            if principal.name != call.principal.name or any(
                call.principal.has(role) and not principal.has(role) for role in _SESSION_ROLES
            ):
                raise Refusal(
                    Reason.BAD_CREDENTIALS, "the caller's principal has changed; call again"
                )
        except Refusal as refusal:
            call.interrupt(refusal)


def _changed_keys(old: Struct, new: Struct, prefix: str = "") -> Iterator[str]:
    for name, before in asdict(old).items():
        key, after = prefix + name, getattr(new, name)
        if key in _RELOADED or before == after:
            continue
        if isinstance(before, Struct) and isinstance(after, Struct):
            yield from _changed_keys(before, after, f"{key}.")
        else:
            yield key
