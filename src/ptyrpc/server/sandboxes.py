"""The sandbox that a profile gives on this server, and the guarantees that it lacks there."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from msgspec.structs import astuple

from ptyrpc.addresses import default_address, default_config_file, default_state_dir, unix_path
from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.sandbox.confinement import KernelSupport, Network
from ptyrpc.sandbox.guarantees import Gap, missing_guarantees, require_guarantees
from ptyrpc.sandbox.paths import PathResolver, is_within
from ptyrpc.sandbox.probe import probe_kernel
from ptyrpc.sandbox.profile import Profile
from ptyrpc.sandbox.session_sandbox import ServerPaths, SessionSandbox, fill_in, unavailable
from ptyrpc.server.settings import Settings
from ptyrpc.text import quoted


class Sandboxes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kernel: KernelSupport | None = None
        self._probing = asyncio.Lock()

    async def plan(
        self, name: str, profile: Profile, project: str, principal: str
    ) -> tuple[SessionSandbox, list[str]]:
        """Return a session's sandbox and its tolerated gaps. Any other gap refuses the Spawn."""
        kernel = await self._probe()
        try:
            sandbox = self.fill_in(profile, project, principal, kernel)
            gaps = require_guarantees(sandbox.as_if_made())
            if (gap := self._open_port(profile.network)) and "server" not in gaps:
                if "server" not in profile.tolerate:
                    raise unavailable("server", *gap)
                gaps.append("server")
        except Refusal as refusal:
            message = f"cannot use the sandbox profile {quoted(name)}: {refusal.message}"
            raise Refusal(refusal.reason, message, **refusal.details, profile=name) from None
        return sandbox, gaps

    def fill_in(
        self, profile: Profile, project: str, principal: str, kernel: KernelSupport
    ) -> SessionSandbox:
        real = PathResolver().real
        if is_within(project, real(str(self._settings.state_dir))):
            raise unavailable(
                "server",
                f"the project {quoted(project, 500)} is inside the server's state directory",
                "move one of them",
            )
        server = _server_paths(self._settings, project, real)
        return fill_in(profile, project, principal, server, kernel)

    def gaps(self, sandbox: SessionSandbox) -> dict[str, Gap]:
        gap = self._open_port(sandbox.confinement.network)
        return missing_guarantees(sandbox.as_if_made()) | ({"server": gap} if gap else {})

    def _open_port(self, network: Network) -> Gap | None:
        """Under `--insecure`, a command that can reach the server's port can approve its asks."""
        settings = self._settings
        if network != "open" or not settings.tcp or settings.has_principals:
            return None
        return Gap(
            f"the network is open, and anyone who reaches {settings.tcp[0]} is `local`",
            'add a principal with `ptyrpc token new`, or set network = "rules"',
        )

    async def _probe(self) -> KernelSupport:
        """The probe starts a process, so a server that confines nothing never runs it."""
        async with self._probing:
            try:
                self._kernel = self._kernel or await asyncio.to_thread(probe_kernel)
            except OSError as error:
                raise shortage(error) or Refusal(
                    Reason.SANDBOX_UNAVAILABLE,
                    f"cannot find out what this machine can enforce: {error}; "
                    "run `ptyrpc sandbox check` on it",
                ) from None
        return self._kernel


def _server_paths(settings: Settings, project: str, real: Callable[[str], str]) -> ServerPaths:
    config = settings.config
    files = [settings.state_dir, settings.config_file, *(astuple(config.tls) if config.tls else ())]
    if (audit := config.audit.path) and not audit.is_relative_to("/dev"):
        files += [path for path in (audit, Path(f"{audit}.1")) if os.path.exists(path)]
    hooks = list(_hook_files(settings))
    # Python runs a hook's compiled copy in its place.
    directories = [os.path.dirname(cache_from_source(hook)) for hook in hooks]
    directories += _default_directories()
    directories = [path for path in directories if not is_within(project, real(path))]
    sockets = map(unix_path, settings.listen)
    return ServerPaths(
        files=list(dict.fromkeys([*map(str, filter(None, files)), *hooks, *directories])),
        sockets=list(dict.fromkeys(map(str, filter(None, sockets)))),
        directories=directories,
    )


@cache
def _default_directories() -> tuple[str, ...]:
    """Return where the user's other servers, and the next one, keep their files."""
    sockets = os.path.dirname(default_address().removeprefix("unix:"))
    return str(default_config_file().parent), str(default_state_dir()), "/etc/ptyrpc", sockets


def _hook_files(settings: Settings) -> Iterator[str]:
    base = settings.config_file.parent if settings.config_file else Path.cwd()
    for target in filter(None, astuple(settings.config.hooks)):
        source = target.rpartition(":")[0]
        if source.endswith(".py"):
            yield str(base / Path(source).expanduser())
        elif file := getattr(sys.modules.get(source), "__file__", None):
            yield os.path.abspath(file)
