"""`ptyrpc stop` stops a server on this machine by sending it SIGTERM."""

import signal
from contextlib import closing, suppress

from ptyrpc.addresses import default_address, unix_path
from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.linux.other_process import ProcessHandle

_QUICK_STOP_SECONDS = 5.0


def stop(address: opt.Address = None) -> None:
    """Stop a local server as SIGTERM does, and wait until it has gone."""
    from ptyrpc.cli.local_server import find, listener_on

    address = address or find() or default_address()
    if not (path := unix_path(address)):
        raise CommandError(
            f"only a server on a Unix socket can be stopped; for {address}, use drain"
        )
    if not (listener := listener_on(path)):
        print_diagnostic(f"no server is listening on {address}")
        return
    if not listener.pid:
        raise CommandError(f"the server on {address} is in another container; stop it there")
    try:
        with suppress(ProcessLookupError, FileNotFoundError):
            _terminate(listener.pid, address)
    except OSError as error:
        raise CommandError(f"cannot stop process {listener.pid}: {error.strerror}") from None
    print_diagnostic(f"stopped the server on {address}")


def _terminate(pid: int, address: str) -> None:
    """Check that `pid` is a ptyrpc server, send it SIGTERM, and wait until it exits."""
    with closing(ProcessHandle(pid)) as process:
        if b"serve" not in process.argv():
            raise CommandError(f"process {pid} listens on {address}, and it is not `ptyrpc serve`")
        process.send(signal.SIGTERM)
        if not process.wait(_QUICK_STOP_SECONDS):
            print_diagnostic(
                f"waiting for process {pid}; if it is draining, a second stop ends it now"
            )
            process.wait()
