"""`ptyrpc attach` connects the user's terminal to a session."""

import os
import re

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.terminal.foreground import attach_to
from ptyrpc.client import AsyncClient
from ptyrpc.text import quoted

_CONTROL_KEY = re.compile(r"(?:c-|ctrl[-+]|\^)([@a-z\\\]^_])", re.IGNORECASE | re.ASCII)


@click.command()
@opt.session("session_id")
@click.option(
    "--detach-key",
    default="C-]",
    metavar="KEY",
    help="The control key that detaches. Default: C-].",
)
@opt.target
def attach(session_id: str, detach_key: str, target: Target) -> int:
    """Join a session's terminal. The detach key leaves it running."""
    if not (key := _CONTROL_KEY.fullmatch(detach_key)):
        raise CommandError(f"--detach-key {quoted(detach_key)} is not a control key such as C-q", 2)
    if not (os.isatty(0) and os.isatty(1)):
        raise CommandError("attach needs a terminal; `watch` and `write` work without one", 2)

    async def attached(client: AsyncClient) -> int:
        return await attach_to(client, session_id, key[1].upper())

    # Do not acknowledge the exit notice, because whoever spawned the session still expects it.
    return target.run(attached, auto_acknowledge=False)
