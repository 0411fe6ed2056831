"""`ptyrpc run` runs a command in the foreground."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.spawning import NewSession, new_session_options
from ptyrpc.cli.terminal.foreground import run_to_end
from ptyrpc.cli.terminal.tty import window_size


@click.command(context_settings=opt.TAKES_A_COMMAND)
@new_session_options
@opt.target
def run(new: NewSession, target: Target) -> int:
    """Run a command in the foreground: forward its output and input, and exit with its status."""
    if not new.argv:
        raise CommandError("give a command to run, or a shell line with -c", 2)
    rows, columns = (0, 0) if new.pipes else window_size()
    return target.run(
        lambda client: run_to_end(client, new.start(client, rows=rows, columns=columns))
    )
