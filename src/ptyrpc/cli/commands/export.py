"""`ptyrpc export` prints a session's output as a recording, or as a transcript."""

import sys
from contextlib import aclosing

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import AsyncClient
from ptyrpc.client.recording import asciicast, transcript


@click.command()
@opt.session()
@opt.flag("--text", help="Print a plain transcript, as a terminal would show it, instead.")
@opt.target
def export(name: str, text: bool, target: Target) -> None:
    """Print a session's output as an asciicast v2 recording, which `asciinema play` can play.

    For a running session, this prints the output so far.
    """
    target, session = find_session(target, name)
    convert = transcript if text else asciicast

    async def write_out(client: AsyncClient) -> None:
        async with aclosing(convert(client, session.id, on_warning=print_diagnostic)) as pieces:
            async for piece in pieces:
                sys.stdout.write(piece)

    # An export does not show how the session ended, so its exit notice stays pending.
    target.run(write_out, auto_acknowledge=False)
