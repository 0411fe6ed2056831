"""Starting a server process. This module does what must be done before gRPC is imported."""

import platform
import resource
import signal
from contextlib import suppress

from ptyrpc.errors import StartupError
from ptyrpc.limits import MIB
from ptyrpc.server.logs import log_as_json
from ptyrpc.server.settings import Settings

_LAUNCHER_EXIT_SECONDS = 2.0


def serve(settings: Settings) -> None:
    """Run a server until it is told to stop, or raise StartupError if it cannot start."""
    if platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise StartupError(
            f"the server runs on Linux, on x86_64 or aarch64, and this is {platform.system()} on "
            f"{platform.machine()}; run it in a container or virtual machine, and connect from here"
        )
    from ptyrpc.linux.malloc import keep_freed_memory
    from ptyrpc.sessions.launcher_client import LauncherClient
    from ptyrpc.sessions.store.state_dir import StateDir

    settings.require_safe(settings.config.policy())
    log_as_json()
    state_dir = StateDir(settings.state_dir)
    state_dir.claim()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    keep_freed_memory(8 * MIB)
    launcher = LauncherClient(state_dir.scratch)
    launcher.start()  # The launcher loads its modules while the server loads its own.
    with suppress(ValueError, OSError):
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    try:
        import uvloop

        from ptyrpc.server.app import run

        uvloop.run(run(settings, state_dir, launcher))
    finally:
        launcher.close(_LAUNCHER_EXIT_SECONDS)
