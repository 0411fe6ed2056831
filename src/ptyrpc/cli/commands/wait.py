"""`ptyrpc wait` waits until a session, or the first of several, meets a condition."""

import asyncio
import sys
from collections import defaultdict

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import reporting_sandbox_holds
from ptyrpc.cli.results import report_wait
from ptyrpc.cli.session_names import SessionFinder
from ptyrpc.cli.waiting_options import waiting
from ptyrpc.client import AsyncClient, PtyrpcError, Reason, Session, Until, WaitResult
from ptyrpc.tasks import first_of


@click.command()
@opt.session("names", many=True)
@click.option(
    "--position",
    type=int,
    metavar="BYTE",
    help="The byte offset to start at. Default: 0, or the latest command with --command-done.",
)
@waiting("--timeout")
@opt.as_json
@opt.target
def wait(
    names: tuple[str, ...], position: int | None, until: Until | None, as_json: bool, target: Target
) -> int:
    """Wait for a line, a prompt, a port, silence or the end, and print the output up to there.

    With several sessions, wait for the first. Its id is then printed before its output.
    """
    if len(names) > 1 and position:
        raise CommandError(
            "--position needs exactly one session, because each session has its own positions", 2
        )
    if len(names) > limits.WAIT_TARGETS:
        raise CommandError(f"a wait takes at most {limits.WAIT_TARGETS} sessions", 2)
    finder = SessionFinder(target)
    with finder.target.reporting_errors():
        # One call can cover only the sessions of one owner on one node. An observer may not call
        # WaitAny, so each session that is only observed gets a Wait of its own.
        groups: dict[tuple[Target, str], dict[str, Session]] = defaultdict(dict)
        for reached, session in map(finder.find, names):
            groups[reached, "" if finder.may_change(session) else session.id][session.id] = session
        waits = (_wait(each, sessions, until, position) for (each, _), sessions in groups.items())
        result = asyncio.run(first_of(*waits))
        if as_json:
            print_json(result)
        elif len(names) > 1 and result.reason == Reason.REASON_WAIT_EXPIRED:
            result.ClearField("text")  # It is the first session's, which has met no condition.
        elif len(names) > 1:
            print(result.session.id, flush=True)
        return report_wait(result, until, None if as_json else sys.stdout)


async def _wait(
    target: Target, sessions: dict[str, Session], until: Until | None, position: int | None
) -> WaitResult:
    try:
        async with target.async_client() as client:
            starts = {key: await _start(client, key, until, position) for key in sessions}
            with reporting_sandbox_holds(client, *sessions.values()):
                if len(starts) > 1:
                    return await client.wait_any(starts, until)
                [(session_id, start)] = starts.items()
                return await client.wait(session_id, until, position=start)
    except PtyrpcError as error:
        raise target.naming_node(error) from None


async def _start(
    client: AsyncClient, session_id: str, until: Until | None, position: int | None
) -> int:
    """Return where a wait starts. From 0, `--command-done` would find the shell's first command."""
    if position is None and until and until.command_done:
        commands = await client.list_commands(session_id)
        return commands[-1].start_position if commands else 0
    return position or 0
