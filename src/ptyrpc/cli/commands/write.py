"""`ptyrpc write` sends input to a session."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError

if TYPE_CHECKING:
    from ptyrpc.client import AsyncClient


def write(
    session_id: opt.SessionId,
    text: Annotated[str, typer.Argument(help="Typed as it is; no newline is added.")] = "",
    enter: Annotated[bool, typer.Option("--enter", help="Press Enter last.")] = False,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", "-k", help="After the text: Tab, Up, C-c and so on. Repeatable."),
    ] = None,
    escaped: Annotated[
        bool, typer.Option("--escaped", help=r"Decode \n, \r, \t, \\, \xNN and \uNNNN.")
    ] = False,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Take the text from stdin, as for a password.")
    ] = False,
    paste: Annotated[bool, typer.Option("--paste", help="Send the text as a paste.")] = False,
    pattern: opt.Pattern = "",
    literals: opt.Literals = None,
    idle: opt.Idle = None,
    input_wanted: opt.InputWanted = False,
    wait: opt.WaitTimeout = None,
    rendered: opt.Rendered = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Type into a session. With a waiting option, print what it answers."""
    pressed = [*(keys or ()), *(["Enter"] if enter else ())]
    if stdin and text:
        raise CommandError("give the text as an argument or with --stdin, not both", 2)
    if not (text or stdin or pressed):
        raise CommandError("there is nothing to type; give text, --key, --enter or --stdin", 2)

    async def send(client: "AsyncClient") -> int:
        from ptyrpc.cli.format import print_json
        from ptyrpc.cli.holds import new_request_id, reporting_holds
        from ptyrpc.cli.results import report_wait
        from ptyrpc.cli.terminal.tty import in_thread

        data = await in_thread(_read_stdin) if stdin else os.fsencode(text)
        until = opt.until(pattern, literals, idle, input_wanted, wait, rendered)
        with reporting_holds(client, request_id := new_request_id(), session_id):
            written = await client.write(
                session_id,
                b"" if escaped else data,
                escaped=os.fsdecode(data) if escaped else "",
                keys=pressed,
                paste=paste,
                wait=until,
                request_id=request_id,
            )
        if as_json:
            print_json(written)
        return report_wait(written.result, until, None if as_json else sys.stdout) if until else 0

    raise typer.Exit(Target(address, owner, node).run(send))


def _read_stdin() -> bytes:
    from ptyrpc.cli.terminal.tty import read_stdin

    # A thread that is blocked in `sys.stdin` would make Python abort when Ctrl-C ends it.
    data = b""
    while len(data) <= limits.WRITE_BYTES and (more := read_stdin()):
        data += more
    if len(data) > limits.WRITE_BYTES:
        raise CommandError(
            f"stdin holds more than the {limits.WRITE_BYTES} bytes that one write takes"
        )
    return data
