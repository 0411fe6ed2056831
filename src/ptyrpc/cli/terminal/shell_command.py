"""The main loop of `exec`, which runs one command in a shell session and streams its output."""

import asyncio
import math
import signal
import sys
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from ptyrpc import limits
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.holds import new_request_id, reporting_holds, reporting_sandbox_holds
from ptyrpc.cli.results import missed_by, report_findings, report_reason, report_wait, wait_status
from ptyrpc.cli.terminal.output_forwarder import OutputForwarder
from ptyrpc.cli.terminal.task_race import TaskRace, race_with_signals
from ptyrpc.cli.terminal.tty import in_thread
from ptyrpc.client import AsyncClient, PtyrpcError, Reason, Session, Until, WaitResult
from ptyrpc.client.caller import command_for
from ptyrpc.v1.pty_service_pb2 import WatchResponse

# Run says where the output starts only when its wait ends. So it gets a short one, which is enough
# for most commands, and later calls do the rest of the waiting.
_RUN_SECONDS = 0.05
# When its reader has gone, a command is interrupted up to this often, with this long in between.
_INTERRUPTS, _INTERRUPT_SECONDS = 3, 1.0
_PROGRESS = Until(command_done=True, timeout=0.001, max_text_bytes=1)
_INPUT_WANTED = replace(_PROGRESS, input_wanted=True, timeout=limits.WAIT_SECONDS)


async def run_in_shell(
    client: AsyncClient, session: Session, script: str, until: Until, as_json: bool
) -> int:
    """Run a script, report on it, and return the exit status for `ptyrpc exec`."""
    streams = not (as_json or until.rendered)
    until = replace(until, command_done=True, rendered=not streams)
    until = until if streams else replace(until, max_text_bytes=limits.TEXT_BYTES)
    brief = replace(until, timeout=_RUN_SECONDS)
    with reporting_holds(client, request_id := new_request_id(), session.id):
        first = await client.run(session.id, script, wait=brief, request_id=request_id)
    command = _ShellCommand(client, first, until)
    with reporting_sandbox_holds(client, session):
        if (stopped := await command.follow(streams)) is not None:
            return stopped
    result = command.result
    if as_json:
        print_json(result)
    if not streams:
        return report_wait(result, until, None if as_json else sys.stdout)
    report_findings(result)
    if result.reason != Reason.REASON_COMMAND_DONE or missed_by(result, until):
        report_reason(result, until)
    return wait_status(result, until)


class _ShellCommand:
    """A command that Run has started. `result` is the latest word on it."""

    def __init__(self, client: AsyncClient, result: WaitResult, until: Until) -> None:
        self.result = result
        self._client = client
        self._until = until
        self._session_id = result.session.id
        self._start = result.command.start_position
        self._interrupted = False

    async def follow(self, streams: bool) -> int | None:
        """Wait for the final result. If a signal stops this process first, return a status."""
        async with race_with_signals() as race:
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(
                    signal.SIGINT, lambda: race.start(self._interrupt())
                )
            race.start(self._finish(race, streams))
            outcome = await race.outcome
        if isinstance(outcome, Session):
            return None
        if self.result.reason == Reason.REASON_WAIT_EXPIRED:
            print_diagnostic(f"the command may still be running in {self._session_id}")
        return outcome

    async def _finish(self, race: TaskRace, streams: bool) -> Session:
        if self.result.reason == Reason.REASON_WAIT_EXPIRED and not self._until.input_wanted:
            race.start(self._report_input_wanted())
        waiting = asyncio.create_task(self._wait())
        try:
            if streams:
                await self._forward_output(waiting)
            await waiting
        except BrokenPipeError:
            # A pipeline expects its writer to stop. SIGPIPE could end the shell itself.
            if self.result.reason == Reason.REASON_WAIT_EXPIRED:
                await self._interrupt_until_done(waiting)
            raise
        finally:
            waiting.cancel()
        return self.result.session

    async def _wait(self) -> None:
        """Wait for as long as the user allows, which can be longer than one call may."""
        limit = self._until.timeout
        deadline = monotonic() + (limit - _RUN_SECONDS if isinstance(limit, float) else math.inf)
        while self.result.reason == Reason.REASON_WAIT_EXPIRED:
            if (left := deadline - monotonic()) <= 0:
                return
            until = replace(self._until, timeout=min(max(left, 0.001), limits.WAIT_SECONDS))
            self.result = await self._client.wait(self._session_id, until, position=self._start)

    async def _forward_output(self, waiting: asyncio.Task[None]) -> None:
        """Forward the command's output until `waiting` ends, but not the prompt that follows it."""
        shown, known_end = self._start, _output_end(self.result)
        events = self._client.watch(self._session_id, position=shown)
        with OutputForwarder(plain_newlines=True) as forwarder:
            async with aclosing(events):
                while not (waiting.done() and shown >= _output_end(self.result)):
                    next_event = asyncio.ensure_future(anext(events))
                    try:
                        either: list[asyncio.Future[Any]] = [next_event, waiting]
                        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                        if waiting.done() and (
                            waiting.exception() or shown >= _output_end(self.result)
                        ):
                            break
                        event = await next_event
                    finally:
                        next_event.cancel()
                        await asyncio.wait([next_event])
                    if event.HasField("exit"):
                        break
                    event_end = event.gap.end or event.output.position + len(event.output.data)
                    if event_end > known_end:
                        known_end = await self._known_end(waiting, known_end, event_end)
                    await in_thread(partial(forwarder.show, _cut_at(event, known_end)))
                    shown = max(shown, event_end)
            forwarder.flush()

    async def _known_end(self, waiting: asyncio.Task[None], known_end: int, seen: int) -> int:
        """Return how far the output is known to be the command's, once it has reached `seen`."""
        if waiting.done():
            return _output_end(self.result)
        progress = await self._client.wait(self._session_id, _PROGRESS, position=known_end)
        if progress.reason == Reason.REASON_WAIT_EXPIRED and _is_same(progress, self.result):
            return max(progress.position, seen)
        await waiting  # The command has ended, so this returns at once.
        return _output_end(self.result)

    async def _report_input_wanted(self) -> None:
        with suppress(PtyrpcError):  # The main wait reports whatever is wrong.
            reason = Reason.REASON_WAIT_EXPIRED
            while reason == Reason.REASON_WAIT_EXPIRED:
                found = await self._client.wait(
                    self._session_id, _INPUT_WANTED, position=self._start
                )
                reason = found.reason
            if reason == Reason.REASON_INPUT_WANTED and _is_same(found, self.result):
                words = ["write", self._session_id, "TEXT", "--enter"]
                write = command_for(self._client.address, *words)
                print_diagnostic(
                    f"the command is waiting for input; answer with `{write}`, or press Ctrl-C"
                )

    async def _interrupt_until_done(self, waiting: asyncio.Task[None]) -> None:
        """A loop misses an interrupt that reaches its current program just as that exits.

        A person would press Ctrl-C again, but nobody is watching here.
        """
        for _ in range(_INTERRUPTS):
            await self._client.signal(self._session_id, "INT")
            await asyncio.wait([waiting], timeout=_INTERRUPT_SECONDS)
            if waiting.done():
                return

    async def _interrupt(self) -> int | None:
        """Pass the first Ctrl-C on to the command. After a second, return a status to exit with."""
        if self._interrupted or self.result.reason != Reason.REASON_WAIT_EXPIRED:
            return 128 + signal.SIGINT
        self._interrupted = True
        await self._client.signal(self._session_id, "INT")
        return None


def _is_same(one: WaitResult, other: WaitResult) -> bool:
    return one.command.number == other.command.number


def _output_end(result: WaitResult) -> int:
    """Return the position up to which a result shows the output to be the command's."""
    if result.reason == Reason.REASON_COMMAND_DONE:
        return result.command.end_position
    return result.position


def _cut_at(event: WatchResponse, end: int) -> WatchResponse:
    if event.HasField("output"):
        event.output.data = event.output.data[: max(end - event.output.position, 0)]
    return event
