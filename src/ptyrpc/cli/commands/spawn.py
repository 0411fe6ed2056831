"""`ptyrpc spawn` starts a command in a background session."""

import sys

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.format import print_json
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.spawning import NewSession, new_session_options
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, Until


@click.command(context_settings=opt.TAKES_A_COMMAND)
@new_session_options
@click.option("--rows", default=0, metavar="N", help="The terminal's height. Default: 40.")
@click.option("--columns", default=0, metavar="N", help="The terminal's width. Default: 120.")
@opt.flag("--notify", help="Leave an exit notice at its end.")
@waiting()
@opt.as_json
@opt.target
def spawn(
    new: NewSession,
    rows: int,
    columns: int,
    notify: bool,
    until: Until | None,
    as_json: bool,
    target: Target,
) -> int:
    """Start a command in the background, and print its session's id."""

    async def in_background(client: AsyncClient) -> int:
        started = await new.start(
            client, rows=rows, columns=columns, notify_on_exit=notify, wait=until
        )
        if as_json:
            print_json(started)
        else:
            print(started.session.id, flush=True)
        # The wait's text goes to stderr, so that `id=$(ptyrpc spawn ...)` captures only the id.
        return report_wait(started.result, until, None if as_json else sys.stderr) if until else 0

    return target.run(in_background)
