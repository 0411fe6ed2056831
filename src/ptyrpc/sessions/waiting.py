"""Waiting on a session until a condition holds, such as a matching line, or until it ends."""

import asyncio
from dataclasses import dataclass
from time import monotonic

from ptyrpc.limits import SEARCH_SECONDS
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.protocol.commands import ShellCommand
from ptyrpc.sessions.ports import Port, Ports
from ptyrpc.sessions.rendering import Renderer
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.wait_outcome import Stop, StopReason, WaitOutcome, text_of_wait
from ptyrpc.sessions.wait_polls import InputPoll, PortPoll

_MAX_DEADLINE_MARGIN = 0.25
# If the call's deadline ends the wait, at most this long is kept for rendering.
_MAX_RENDER_RESERVE = 0.5


@dataclass(frozen=True)
class Condition:
    """What a wait is for. The fields are those of the proto message WaitCondition."""

    pattern: Pattern | None
    idle: float | None
    input_wanted: bool
    timeout: float
    max_text_bytes: int
    rendered: bool = False
    listening: bool = False
    command_done: bool = False
    control_released: bool = False

    def require_possible_in(self, session: Session) -> None:
        if self.command_done:
            session.require_shell()


class Waiter:
    """One wait on a session, which looks at the output from `position` on."""

    def __init__(
        self,
        scheduler: ScanScheduler,
        renderer: Renderer,
        ports: Ports,
        session: Session,
        position: int,
        condition: Condition,
        time_left: float | None,
        typed: TypedInput | None = None,
    ) -> None:
        """`time_left` is the time to the call's deadline. The echo of `typed` never matches."""
        self._renderer = renderer
        self._ports = ports
        self._session = session
        # This is done once the output and state that were there at the start have been checked.
        self.has_looked: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._start = position
        self._condition = condition
        self._follower = (
            MatchFollower(scheduler, condition.pattern, position, typed)
            if condition.pattern
            else None
        )
        self._began = now = monotonic()
        # The wait expires a little before the deadline, so that the caller still gets a result.
        margin = min(_MAX_DEADLINE_MARGIN, time_left / 3) if time_left else 0
        self._reply_by = now + time_left - margin if time_left is not None else float("inf")
        reserve = min(_MAX_RENDER_RESERVE, time_left / 4) if time_left and condition.rendered else 0
        self._expiry = min(now + condition.timeout, self._reply_by - reserve)
        # Output that is already there counts, however short the timeout.
        self._scan_until = min(max(self._expiry, now + SEARCH_SECONDS), self._reply_by - reserve)
        self._input_poll, self._port_poll = InputPoll(session), PortPoll(session, ports)
        # The command whose end the wait is for, as of so many changes to the session's commands.
        self._command: ShellCommand | None = None
        self._command_changes = -1

    @property
    def session(self) -> Session:
        return self._session

    async def run(self) -> WaitOutcome:
        return await self.outcome(await self.until_stopped())

    async def until_stopped(self) -> Stop:
        try:
            return await self._wait()
        finally:
            self._follower = None  # It may hold a long line, and the result may have to queue.

    async def _wait(self) -> Stop:
        stop = None
        follower = self._follower
        while True:
            if self._condition.command_done:
                await self._find_command()
            view = self._session.view()
            end = self._command.end if self._command else None
            # Whatever follows a command's end, such as the prompt, is not this wait's output.
            limit = min(view.total_bytes, end.position) if end else view.total_bytes
            if follower:
                if stop or end:
                    follower.stop_waiting_for_echo()
                if match := await follower.advance(view, limit, self._scan_until):
                    return Stop(StopReason.MATCH, view, match.position, match)
                if follower.position < limit:
                    return Stop(StopReason.WAIT_EXPIRED, view, follower.settled_position())
            if end and end.next_position and (view.final or end.next_position <= view.total_bytes):
                return Stop(StopReason.COMMAND_DONE, view, limit)
            if view.final or stop:
                return Stop(StopReason.EXIT if view.final or not stop else stop, view)
            stop = await self._await_change(view)

    async def _find_command(self) -> None:
        commands = self._session.commands
        while self._command_changes != commands.changes and not (
            self._command and self._command.end
        ):
            self._command_changes = commands.changes
            self._command = await commands.first_from(self._start)

    async def _await_change(self, view: LogView) -> StopReason | None:
        """Wait for new output or a timer. Return a reason if the wait should then stop."""
        session, condition = self._session, self._condition
        wake_times = [self._expiry]
        if condition.listening and not session.has_exited:
            if (
                monotonic() >= min(self._port_poll.due, self._expiry)
                and await self._port_poll.holds()
            ):
                return StopReason.LISTENING
            wake_times.append(self._port_poll.due)
        if condition.input_wanted and not (session.record.pipes or session.has_exited):
            if monotonic() >= self._input_poll.due and await self._input_poll.holds(
                self._scan_until
            ):
                return StopReason.INPUT_WANTED
            wake_times.append(self._input_poll.due)
        # Nothing is awaited between this check and the wait below, so no release can be missed.
        if condition.control_released and not (session.control.controller or session.has_exited):
            return StopReason.CONTROL_RELEASED
        if condition.idle is not None:
            wake_times.append(idle_at := max(self._began, session.last_output_at) + condition.idle)
            if idle_at <= min(monotonic(), self._expiry):
                return StopReason.IDLE
        if monotonic() >= self._expiry:
            return StopReason.WAIT_EXPIRED
        if self._follower and self._follower.look_again_at:
            wake_times.append(self._follower.look_again_at)
        if not self.has_looked.done():
            self.has_looked.set_result(None)
        if session.extent.total_bytes == view.total_bytes and not session.ended:
            await session.changed.wait(min(wake_times) - monotonic())
        if session.extent.total_bytes > view.total_bytes:
            self._input_poll.due = 0
        return None

    async def outcome(self, stop: Stop) -> WaitOutcome:
        ports = await self._ports_to_report(stop.reason)
        secret = self._input_poll.secret and stop.reason is StopReason.INPUT_WANTED
        text = await text_of_wait(
            self._renderer,
            self._session,
            self._start,
            stop,
            self._command,
            self._condition.max_text_bytes,
            self._reply_by,
            rendered=self._condition.rendered,
        )
        return WaitOutcome(
            stop=stop.reason,
            match=stop.match,
            secret=secret,
            ports=ports,
            command=self._command,
            **text._asdict(),
        )

    async def _ports_to_report(self, reason: StopReason) -> list[Port]:
        await self._ports.until_known(self._session)
        if self._condition.listening:
            if reason is not StopReason.LISTENING:
                await self._port_poll.holds()
            return self._port_poll.found
        if self._session.id in self._ports.forwarded:
            return await self._ports.of(self._session)
        return []
