"""`ptyrpc write` sends input to a session."""

import os
import sys

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.terminal.tty import in_thread, read_stdin
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, Until


@click.command()
@opt.session("session_id")
@click.argument("text", default="")
@opt.flag("--enter", help="Press Enter last.")
@click.option(
    "--key",
    "-k",
    "keys",
    multiple=True,
    metavar="KEY",
    help="Press a key after the text: Tab, Up, C-c and so on. Repeatable.",
)
@opt.flag("--escaped", help=r"Decode \n, \r, \t, \\, \xNN and \uNNNN.")
@opt.flag("--stdin", help="Take the text from stdin, as for a password.")
@opt.flag("--paste", help="Send the text as a paste.")
@waiting()
@opt.as_json
@opt.target
def write(
    session_id: str,
    text: str,
    enter: bool,
    keys: tuple[str, ...],
    escaped: bool,
    stdin: bool,
    paste: bool,
    until: Until | None,
    as_json: bool,
    target: Target,
) -> int:
    """Type TEXT into a session, with no newline added. With a waiting option, print the reply."""
    pressed = [*keys, *(["Enter"] if enter else ())]
    if stdin and text:
        raise CommandError("give the text as an argument or with --stdin, not both", 2)
    if not (text or stdin or pressed):
        raise CommandError("there is nothing to type; give text, --key, --enter or --stdin", 2)

    async def send(client: AsyncClient) -> int:
        data = await in_thread(_read_stdin) if stdin else os.fsencode(text)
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

    return target.run(send)


def _read_stdin() -> bytes:
    # A thread that is blocked in `sys.stdin` would make Python abort when Ctrl-C ends it.
    data = b""
    while len(data) <= limits.WRITE_BYTES and (more := read_stdin()):
        data += more
    if len(data) > limits.WRITE_BYTES:
        raise CommandError(
            f"stdin holds more than the {limits.WRITE_BYTES} bytes that one write takes"
        )
    return data
