"""`ptyrpc stop` stops a server on this machine by sending it SIGTERM."""

import signal

import click

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.local_server import find, process_on

_QUICK_STOP_SECONDS = 5.0


@click.command()
@opt.address
def stop(address: str | None) -> None:
    """Stop a local server as SIGTERM does, and wait until it has gone."""
    address = address or find() or default_address()
    if not unix_path(address):
        raise CommandError(
            f"only a server on a Unix socket can be stopped; for {address}, use drain"
        )
    if not (process := process_on(address)):
        print_diagnostic(f"no server is listening on {address}")
        return
    try:
        process.send(signal.SIGTERM)
    except OSError as error:
        raise CommandError(f"cannot stop process {process.pid}: {error.strerror}") from None
    if not process.wait(_QUICK_STOP_SECONDS):
        print_diagnostic(
            f"waiting for process {process.pid}; if it is draining, a second stop ends it now"
        )
        process.wait()
    print_diagnostic(f"stopped the server on {address}")
