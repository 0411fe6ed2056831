"""A server's settings: the config file, overridden by flags, and checked."""

from collections.abc import Sequence
from pathlib import Path

from ptyrpc.access.hook_runner import Hook, load_hook
from ptyrpc.access.principals import Policy
from ptyrpc.addresses import default_address, default_state_dir, split_host_port, unix_path
from ptyrpc.config.loading import NODE_NAME, NODE_NAME_RULE, find_config, load_config
from ptyrpc.errors import StartupError
from ptyrpc.server.certificates import Certificates


class Settings:
    def __init__(
        self,
        config_file: Path | None = None,
        listen: Sequence[str] = (),
        state_dir: Path | None = None,
        node: str | None = None,
        insecure: bool = False,
        on_demand: bool = False,
    ) -> None:
        """`on_demand` means that a client command started this server, for one person's use."""
        self.on_demand = on_demand
        self.config_file = find_config(config_file)
        self.config = config = load_config(self.config_file)
        self.listen = list(listen or config.server.listen or [default_address()])
        self.insecure = insecure
        self.node = config.server.node if node is None else node
        state_dir = state_dir or config.server.state_dir or default_state_dir()
        self.state_dir = state_dir.expanduser().absolute()
        self.project = (config.server.project or Path.cwd()).resolve()
        chosen = config.server.project_from_caller
        by_default = on_demand and config.server.project is None
        self.project_from_caller = by_default if chosen is None else chosen
        if self.node and not NODE_NAME.fullmatch(self.node):
            raise StartupError(f"--node {NODE_NAME_RULE}")
        if not self.project.is_dir():
            raise StartupError(f"server.project: {self.project} is not a directory")
        self.tcp = [address for address in self.listen if unix_path(address) is None]
        for address in (*self.tcp, *filter(None, [config.metrics.listen])):
            split_host_port(address)

        self.certificates = Certificates(config.tls) if config.tls else None
        self.before_spawn = self._hook("before_spawn")
        self.evaluate = self._hook("evaluate")
        self.after_call = self._hook("after_call")
        # A reload replaces these two.
        self.profiles = config.profiles()
        self.has_principals = bool(config.principals)

    def require_safe(self, policy: Policy) -> None:
        """Refuse to serve TCP without authentication, unless `--insecure` was given."""
        if self.tcp and not policy.principals and not self.insecure:
            raise StartupError(
                f"refusing to listen on {self.tcp[0]} with no principals, as anyone who can "
                "reach it could run commands; add one (`ptyrpc token new`), or pass --insecure"
            )

    def _hook(self, name: str) -> Hook | None:
        base = self.config_file.parent if self.config_file else Path.cwd()
        timeout = self.config.permissions.hook_timeout
        return load_hook(name, getattr(self.config.hooks, name), base, timeout)


def describe_policy(policy: Policy) -> str:
    if policy.has_rules:
        return "rules are in force, and a call that matches none waits for `ptyrpc approve`"
    return "there are no rules, so every command is allowed"
