"""The main loop of `run`, which forwards output, input, resizes and signals.

Each kind of forwarding is a task in a `TaskRace`. The race's outcome is the ended session, or an
exit status if the user or a signal stopped this process first.
"""

import asyncio
import os
import signal
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from typing import Any

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.holds import reporting_holds, reporting_sandbox_holds
from ptyrpc.cli.results import exit_status, report_leftovers, report_sandbox
from ptyrpc.cli.terminal import tty
from ptyrpc.cli.terminal.forwarding import forward_output, forward_resizes, with_status
from ptyrpc.cli.terminal.output_forwarder import OutputForwarder
from ptyrpc.cli.terminal.pipe_feeder import feed_while_read
from ptyrpc.cli.terminal.stdin_forwarder import StdinForwarder
from ptyrpc.cli.terminal.task_race import TaskRace, race_with_signals
from ptyrpc.client import (
    AsyncClient,
    Cause,
    ErrorReason,
    Mode,
    NotFoundError,
    PtyrpcError,
    Session,
    UnavailableError,
)
from ptyrpc.client.descriptions import REFUSAL_PATTERN, state_of
from ptyrpc.v1.pty_service_pb2 import SpawnResponse

_SPAWN_GRACE_SECONDS = 1.0
_CLEANUP_RETRY_SECONDS = 5.0
_ADD_STDIN = "add --stdin to forward it"


async def run_to_end(client: AsyncClient, spawning: Awaitable[SpawnResponse]) -> int:
    """Run a new session in the foreground, and return the exit status for `ptyrpc run`.

    The session is removed afterwards, however the run ends.
    """
    async with race_with_signals() as race:
        started = asyncio.ensure_future(spawning)
        either: list[asyncio.Future[Any]] = [started, race.outcome]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        # If a signal came first, give the spawn a moment to finish, because its session can only be
        # removed once its id is known. A spawn that takes longer, such as one that waits for an
        # approver, is cancelled.
        await asyncio.wait([started], timeout=_SPAWN_GRACE_SECONDS)
        if started.cancel():
            outcome = race.outcome.result()
            return exit_status(outcome) if isinstance(outcome, Session) else outcome
        session = started.result().session
        try:
            with reporting_sandbox_holds(client, session):
                outcome = await _relay(client, session, race)
            if isinstance(outcome, Session):
                await _explain_sandbox(client, outcome)
        finally:
            await _remove(client, session.id)
    if not isinstance(outcome, Session):
        return outcome
    report_leftovers(outcome)
    if outcome.exit.cause != Cause.CAUSE_FINISHED:
        print_diagnostic(f"the command did not finish: {state_of(outcome)}")
        return exit_status(outcome) or 1
    return exit_status(outcome)


async def _explain_sandbox(client: AsyncClient, session: Session) -> None:
    """If a confined command has failed, say so, with any sign in its output of what was refused."""
    if session.sandbox and session.exit.cause == Cause.CAUSE_FINISHED and session.exit.code:
        output = ""
        with suppress(PtyrpcError):  # The command's exit status matters more than this note.
            page = await client.read(session.id, pattern=REFUSAL_PATTERN, ignore_case=True, limit=1)
            output = "".join(line.text for line in page.lines)
        report_sandbox(session, output)


async def _relay(client: AsyncClient, session: Session, race: TaskRace) -> Session | int:
    """Start the forwarding tasks for `ptyrpc run`, and return the race's outcome."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(
                number, lambda n: race.start(_forward_signal(client, session, n)), number
            )
    with ExitStack() as stack:
        if session.mode != Mode.MODE_PIPES:
            race.start(forward_resizes(client, session.id))
        if session.mode != Mode.MODE_PIPES and not tty.in_background():
            stdin_forwarder = StdinForwarder(client, session.id)
            if os.isatty(0) and os.isatty(1):
                stack.enter_context(tty.raw_mode())
                race.start(with_status(stdin_forwarder.from_keyboard(None), 128 + signal.SIGINT))
            else:
                race.start(stdin_forwarder.from_stream())
        elif session.stdin:
            race.start(feed_while_read(client, session.id))
        elif session.mode == Mode.MODE_PIPES and not tty.warn_of_piped_input(_ADD_STDIN):
            # Whatever writes to the pipe may be slower to start than this process.
            stack.callback(tty.warn_of_piped_input, _ADD_STDIN)
        output_forwarder = stack.enter_context(OutputForwarder(plain_newlines=True))
        race.start(forward_output(client, session.id, 0, output_forwarder))
        return await race.outcome


async def _forward_signal(client: AsyncClient, session: Session, number: int) -> int | None:
    """Send a signal to the session. If the server is unreachable, return a status to exit with."""
    try:
        async with asyncio.timeout(_CLEANUP_RETRY_SECONDS):
            await client.signal(session.id, signal.Signals(number).name)
    except (TimeoutError, UnavailableError):
        return 128 + number  # The signal cannot be delivered, but the user wants to stop.
    except PtyrpcError as error:
        if error.reason != ErrorReason.NOT_RUNNING:
            raise
    return None


async def _remove(client: AsyncClient, session_id: str) -> None:
    client.retry_for = _CLEANUP_RETRY_SECONDS
    try:
        with reporting_holds(client, session_id=session_id):
            await client.kill(session_id, cleanup=True)
    except NotFoundError:
        pass
    except PtyrpcError as error:
        print_diagnostic(f"{session_id} could not be removed: {error}")
