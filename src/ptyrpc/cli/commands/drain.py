"""`ptyrpc drain` asks a server to stop once its sessions have ended."""

from dataclasses import replace

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_json
from ptyrpc.client.descriptions import counted


@click.command()
@opt.span(
    "--kill-after",
    "--timeout",
    "timeout",
    help="End the sessions that remain after this long. Default: the server's drain_timeout.",
)
@opt.as_json
@opt.server_target
def drain(timeout: float | None, as_json: bool, target: Target) -> None:
    """Make a server refuse new sessions, and stop once its running sessions have ended."""
    with replace(target, may_start=False).connect() as client:
        running = client.drain(timeout=timeout)
        if as_json:
            print_json({"running_sessions": running})
        else:
            print(f"draining; waiting for {counted(running, 'session')}")
