"""`ptyrpc drain` asks a server to stop once its sessions have ended."""

from typing import Annotated

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target


def drain(
    timeout: Annotated[
        float | None, opt.span_option("Default: the server's drain_timeout.")
    ] = None,
    as_json: opt.Json = False,
    address: opt.Address = None,
    node: opt.Node = None,
) -> None:
    """Have a server refuse new sessions, and stop once its own have ended. Needs the admin role."""
    with Target(address, None, node, may_start=False).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.client.descriptions import counted

        running = client.drain(timeout=timeout)
        if as_json:
            print_json({"running_sessions": running})
        else:
            print(f"draining; waiting for {counted(running, 'session')}")
