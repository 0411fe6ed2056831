"""`ptyrpc restart` replaces the local server with this version, and keeps its sessions."""

import shlex
import signal
import subprocess
from pathlib import Path

import click

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.cli import local_server
from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.server_start import (
    LOG_NAME,
    ON_DEMAND_OPTION,
    PTYRPC,
    LocalServer,
    last_error,
    server_environment,
    start_lock,
)
from ptyrpc.linux.other_process import ProcessHandle


@click.command()
@opt.address
def restart(address: str | None) -> None:
    """Replace the local server with this version. Its sessions keep running."""
    if address and not unix_path(address):
        raise CommandError(
            f"only a server on a Unix socket can be restarted; restart {address} where it runs, "
            'with `on_stop = "keep"` in its config to keep its sessions'
        )
    # While this holds the lock, a command that finds the server gone waits for the new one.
    with start_lock():
        found = address or local_server.find()
        if found and (process := local_server.process_on(found)):
            _replace(process, found)
            print_diagnostic(f"restarted the server on {found}; its sessions were kept")
            return
    if address and address != default_address():
        raise CommandError(f"no server is listening on {address}")
    local_server.ensure()


def _replace(process: ProcessHandle, address: str) -> None:
    successor = _successor_of(process, address)
    check = subprocess.run(
        [*PTYRPC, "config", "check"],
        cwd="/",
        env=successor.environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if check.returncode:
        raise CommandError(
            f"a new server would not start, so the old one stays: {last_error(check.stderr)}"
        )
    # SIGTERM would end the sessions. They survive a crash, in every release, and so does all that
    # the server has acknowledged.
    process.send(signal.SIGKILL)
    process.wait()
    if problem := successor.start():
        raise CommandError(
            f"the old server has stopped, and the new one cannot start: {problem}; "
            "its sessions run on until `orphan_timeout`, for the next server that starts"
        )


def _successor_of(process: ProcessHandle, address: str) -> LocalServer:
    """Return a server with the address, config, state and project of the one in `process`."""
    argv, files = process.argv(), process.open_files()
    # The kernel adds " (deleted)" to the name of a log that has been removed.
    stderr = files.get(2, Path())
    match argv[1:]:
        case ["-P", "-m", "ptyrpc", "serve", "--listen", _, option, project, *_] if (
            option == ON_DEMAND_OPTION
        ):
            pass
        # This is how the first release started a server on demand.
        case ["-P", "-m", "ptyrpc", "serve", "--listen", _] if stderr.name.startswith(LOG_NAME):
            project = str(process.current_directory())
        case _:
            raise CommandError(
                f"the server on {address} was started by hand or by a service manager, so restart "
                f"it the same way. To keep its sessions, end it with `kill -KILL {process.pid}`. "
                f"It was started in {process.current_directory()} as `{shlex.join(argv)}`"
            )
    # A server keeps its state directory open, to lock it. The config may name another by now.
    state_dir = next((path for path in files.values() if _is_state_dir(path)), None)
    environment = server_environment(process.environment(), project)
    listen = f"unix:{unix_path(address)}"
    return LocalServer(listen, project, environment, stderr.with_name(LOG_NAME), state_dir)


def _is_state_dir(path: Path) -> bool:
    return path.is_absolute() and (path / "FORMAT").is_file() and (path / "sessions").is_dir()
