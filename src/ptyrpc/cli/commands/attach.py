"""`ptyrpc attach` connects the user's terminal to a session."""

import os
import re
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.text import quoted

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient

_CONTROL_KEY = re.compile(r"(?:c-|ctrl[-+]|\^)([@a-z\\\]^_])", re.IGNORECASE | re.ASCII)


def attach(
    session_id: opt.SessionId,
    detach_key: Annotated[str, typer.Option(metavar="KEY", help="A control key.")] = "C-]",
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Join a session's terminal. The detach key leaves it running."""
    if not (key := _CONTROL_KEY.fullmatch(detach_key)):
        raise CommandError(f"--detach-key {quoted(detach_key)} is not a control key such as C-q", 2)
    if not (os.isatty(0) and os.isatty(1)):
        raise CommandError("attach needs a terminal; `watch` and `write` work without one", 2)

    async def attached(client: "AsyncClient") -> int:
        from ptyrpc.cli.terminal.foreground import attach_to

        return await attach_to(client, session_id, key[1].upper())

    # Do not acknowledge the exit notice, because whoever spawned the session still expects it.
    raise typer.Exit(Target(address, owner, node).run(attached, auto_acknowledge=False))
