"""The commands that join a session to the caller's own terminal or pipeline."""

import os
import re
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connecting import Target
from ptyrpc.cli.messages import Failure
from ptyrpc.text import quoted

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient

_CONTROL_KEY = re.compile(r"(?:c-|ctrl[-+]|\^)([@a-z\\\]^_])", re.IGNORECASE | re.ASCII)


def run(
    command: opt.Command,
    workdir: opt.Workdir = "",
    env: opt.Env = None,
    labels: opt.Labels = None,
    title: opt.Title = "",
    description: opt.Description = "",
    pipes: opt.Pipes = False,
    timeout: opt.Lifetime = None,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Run a command in the foreground: stream its output, pass on input, and exit as it does."""
    variables, tags = opt.env_from(env), opt.labels_from(labels)

    async def in_foreground(client: "AsyncClient") -> int:
        from ptyrpc.cli.terminal.foreground import run_to_end
        from ptyrpc.cli.terminal.tty import window_size
        from ptyrpc.client import Mode

        rows, columns = (0, 0) if pipes else window_size()
        spawning = client.spawn(
            *command,
            description=description,
            title=title,
            workdir=opt.workdir_for(client.address, workdir),
            env=variables,
            mode=Mode.MODE_PIPES if pipes else Mode.MODE_PTY,
            rows=rows,
            columns=columns,
            timeout=timeout,
            labels=tags,
        )
        return await run_to_end(client, spawning)

    raise typer.Exit(Target(address, owner, node).run(in_foreground))


def attach(
    session_id: opt.SessionId,
    detach_key: Annotated[str, typer.Option(metavar="KEY", help="A control key.")] = "C-]",
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Join a session's terminal. The detach key leaves it running."""
    if not (key := _CONTROL_KEY.fullmatch(detach_key)):
        raise Failure(f"--detach-key {quoted(detach_key)} is not a control key such as C-q", 2)
    if not (os.isatty(0) and os.isatty(1)):
        raise Failure("attach needs a terminal; `watch` and `write` work without one", 2)

    async def attached(client: "AsyncClient") -> int:
        from ptyrpc.cli.terminal.foreground import attach_to

        return await attach_to(client, session_id, key[1].upper())

    # Whoever spawned the session is still owed its notice.
    raise typer.Exit(Target(address, owner, node).run(attached, auto_acknowledge=False))
