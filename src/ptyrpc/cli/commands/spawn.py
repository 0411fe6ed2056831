"""`ptyrpc spawn` starts a command in a background session."""

import sys
from dataclasses import replace

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import reporting_sandbox_holds
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.spawning import NewSession, new_session_options
from ptyrpc.cli.terminal.tty import warn_of_piped_input
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, Reason, Until
from ptyrpc.v1.pty_service_pb2 import SpawnResponse


@click.command(context_settings=opt.TAKES_A_COMMAND)
@new_session_options
@click.option("--rows", default=0, metavar="N", help="The terminal's height. Default: 40.")
@click.option("--columns", default=0, metavar="N", help="The terminal's width. Default: 120.")
@opt.flag("--notify", help="Store an exit notice when it ends, for `watch --notices`.")
@opt.flag("--shell", help="Start a shell for `exec`. COMMAND is then bash (the default) or zsh.")
@waiting(without=["command_done", "control_released"])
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
        brief = _shortened(until)
        started = await new.start(
            client, rows=rows, columns=columns, notify_on_exit=notify, shell=shell, wait=brief
        )
        if not as_json:
            print(started.session.id, flush=True)
        if brief != until and started.result.reason == Reason.REASON_WAIT_EXPIRED:
            await _wait_on(client, started, until)
        if as_json:
            print_json(started)
        # The wait's text goes to stderr, so that `id=$(ptyrpc spawn ...)` captures only the id.
        return report_wait(started.result, until, None if as_json else sys.stderr) if until else 0

    return target.run(in_background)


def _shortened(until: Until | None) -> Until | None:
    """Return a wait that ends at once, and that the server refuses if it would refuse `until`.

    Spawn names its session only when its wait ends. The id is wanted sooner, to print it and to
    report the session's held connections. Yet a bad condition must not start a command.
    """
    if until is None or (isinstance(until.timeout, float) and until.timeout > limits.WAIT_SECONDS):
        return until
    return replace(until, timeout=0.001)


async def _wait_on(client: AsyncClient, started: SpawnResponse, until: Until | None) -> None:
    """Wait for `until`, and make `started` what a Spawn with that wait would have returned."""
    with reporting_sandbox_holds(client, started.session):
        result = await client.wait(started.session.id, until)
    # A connection may have been refused between the two calls.
    result.denials[:] = [refused.destination for refused in result.session.refused_connections]
    started.result.CopyFrom(result)
    started.session.CopyFrom(result.session)
