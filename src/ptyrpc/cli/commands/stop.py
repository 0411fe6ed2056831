"""`ptyrpc stop` stops a server on this machine by sending it a signal."""

import asyncio
import signal
from contextlib import suppress

import click

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.local_server import find, process_on
from ptyrpc.client import AsyncClient, ConfigError, PtyrpcError, Status
from ptyrpc.client.descriptions import counted
from ptyrpc.linux.other_process import ProcessHandle

_QUICK_STOP_SECONDS = 5.0
_LIST_SECONDS = 3.0


@click.command()
@opt.flag("--keep", help="Leave the sessions running, for the next server to take over.")
@opt.address
def stop(keep: bool, address: str | None) -> None:
    """Stop a local server and end its sessions, and wait until it has gone."""
    address = address or find() or default_address()
    if not unix_path(address):
        raise CommandError(
            f"only a server on a Unix socket can be stopped; for {address}, use drain"
        )
    if not (process := process_on(address)):
        print_diagnostic(f"no server is listening on {address}")
        return
    commands = asyncio.run(_running_commands(address))
    try:
        # A server that is too old to handle SIGUSR2 dies of it, which also keeps its sessions.
        process.send(signal.SIGUSR2 if keep else signal.SIGTERM)
    except OSError as error:
        raise CommandError(f"cannot stop process {process.pid}: {error.strerror}") from None
    if not process.wait(_QUICK_STOP_SECONDS):
        print_diagnostic(
            f"waiting for process {process.pid}; if it is draining, a second stop ends it now"
        )
        process.wait()
    print_diagnostic(f"stopped the server on {address}; {_outcome(commands, keep)}")


async def _running_commands(address: str) -> list[ProcessHandle] | None:
    """Return the process of each running session, or None if the server will not list them all.

    A server that does not answer, or that refuses this caller, must still be stopped.
    """
    try:
        client = AsyncClient(address, node="", retry_for=0, auto_acknowledge=False)
        async with asyncio.timeout(_LIST_SECONDS), client:
            info = await client.server_info()
            running = [Status.STATUS_RUNNING, Status.STATUS_KILLING]
            sessions = await client.list(statuses=running, all_owners=True)
    except (ConfigError, PtyrpcError, TimeoutError):
        return None
    if info.principal != "local" and "admin" not in info.roles:
        return None
    processes = []
    for session in sessions:
        with suppress(OSError):  # It has just ended.
            processes.append(ProcessHandle(session.pid))
    return processes


def _outcome(commands: list[ProcessHandle] | None, keep: bool) -> str:
    """Say what became of the sessions. Without `keep`, the server's `on_stop` has decided that."""
    until = "for the next server that starts within `orphan_timeout`"
    if commands is None:
        fate = f"were kept {until}" if keep else "ended unless `on_stop` keeps them"
        return f"its sessions, which could not be counted, {fate}"
    ended = sum(process.wait(0) for process in commands)
    kept = len(commands) - ended
    parts = [f"ended {counted(ended, 'session')}"] if ended or not (kept or keep) else []
    parts += [f"kept {counted(kept, 'session')} {until}"] if kept or keep else []
    return ", and ".join(parts)
