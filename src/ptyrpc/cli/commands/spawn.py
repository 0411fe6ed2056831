"""`ptyrpc spawn` starts a command in a background session."""

import sys

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import report_held_connections
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.spawning import NewSession, new_session_options
from ptyrpc.cli.terminal.tty import warn_of_piped_input
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, Until


@click.command(context_settings=opt.TAKES_A_COMMAND)
@new_session_options
@click.option("--rows", default=0, metavar="N", help="The terminal's height. Default: 40.")
@click.option("--columns", default=0, metavar="N", help="The terminal's width. Default: 120.")
@opt.flag("--notify", help="Leave an exit notice at its end.")
@opt.flag("--shell", help="Start a shell for `exec`. COMMAND is then bash (the default) or zsh.")
@waiting(without=["command_done"])
@opt.as_json
@opt.target
def spawn(
    new: NewSession,
    rows: int,
    columns: int,
    notify: bool,
    shell: bool,
    until: Until | None,
    as_json: bool,
    target: Target,
) -> int:
    """Start a command in the background, and print its session's id."""
    if shell and (len(new.argv) > 1 or new.pipes):
        raise CommandError("--shell takes only a shell's name; `exec` runs commands in it", 2)
    if not (shell or new.argv):
        raise CommandError("give a command to run, a shell line with -c, or --shell", 2)
    if new.fields["stdin"]:
        warn_of_piped_input("send it with `ptyrpc write SESSION --stdin`")

    async def in_background(client: AsyncClient) -> int:
        started = await new.start(
            client, rows=rows, columns=columns, notify_on_exit=notify, shell=shell, wait=until
        )
        if as_json:
            print_json(started)
        else:
            print(started.session.id, flush=True)
        if until and started.session.sandbox:
            await report_held_connections(client, started.session.id)
        # The wait's text goes to stderr, so that `id=$(ptyrpc spawn ...)` captures only the id.
        return report_wait(started.result, until, None if as_json else sys.stderr) if until else 0

    return target.run(in_background)
