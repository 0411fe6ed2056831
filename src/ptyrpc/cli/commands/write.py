"""`ptyrpc write` sends input to a session."""

import os
import sys

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import new_request_id, reporting_holds, reporting_sandbox_holds
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.session_names import find_session
from ptyrpc.cli.terminal.pipe_feeder import feed_stdin
from ptyrpc.cli.terminal.tty import read_whole_stdin
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, Until


@click.command()
@opt.session()
@click.argument("text", default="")
@opt.flag("--enter", help="Press Enter after the text and any --key.")
@click.option(
    "--key",
    "-k",
    "keys",
    multiple=True,
    metavar="KEY",
    help="Press a key after the text: Tab, Up, C-c and so on. Repeatable.",
)
@opt.flag("--escaped", help=r"Decode \n, \r, \t, \\, \xNN and \uNNNN.")
@opt.flag("--stdin", help="Read the text from stdin, which keeps it out of the process list.")
@opt.flag("--paste", help="Send the text as a bracketed paste, if the program accepts those.")
@opt.flag("--close-stdin", help="Afterwards, close the stdin of a session from `spawn --stdin`.")
@waiting(without=["control_released"])
@opt.as_json
@opt.target
def write(
    name: str,
    text: str,
    enter: bool,
    keys: tuple[str, ...],
    escaped: bool,
    stdin: bool,
    paste: bool,
    close_stdin: bool,
    until: Until | None,
    as_json: bool,
    target: Target,
) -> int:
    """Type TEXT into a session, with no newline added. With a waiting option, print the reply."""
    pressed = [*keys, *(["Enter"] if enter else ())]
    if stdin and text:
        raise CommandError("give the text as an argument or with --stdin, not both", 2)
    if not (text or stdin or pressed or close_stdin):
        raise CommandError("there is nothing to type; give text, --key, --enter or --stdin", 2)
    target, session = find_session(target, name, prefer_running=True)
    # A pipe takes any amount, but everything else that can be asked for concerns a single Write.
    if stdin and session.stdin and not (escaped or pressed or paste or until or as_json):
        target.run(lambda client: feed_stdin(client, session.id, close=close_stdin))
        return 0
    data = read_whole_stdin(limits.WRITE_BYTES, "write") if stdin else os.fsencode(text)

    async def send(client: AsyncClient) -> int:
        with (
            reporting_holds(client, request_id := new_request_id(), session.id),
            reporting_sandbox_holds(client, session),
        ):
            written = await client.write(
                session.id,
                b"" if escaped else data,
                escaped=os.fsdecode(data) if escaped else "",
                keys=pressed,
                paste=paste,
                close_stdin=close_stdin,
                wait=until,
                request_id=request_id,
            )
        if as_json:
            print_json(written)
        return report_wait(written.result, until, None if as_json else sys.stdout) if until else 0

    return target.run(send)
