"""Waiting on a session until a condition holds, such as a matching line, or until it ends."""

import asyncio
from dataclasses import dataclass
from enum import Enum, auto
from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import SEARCH_SECONDS
from ptyrpc.output.log.view import LogView
from ptyrpc.output.page import retry_if_dropped
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import Match, MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.output.text.excerpt import Excerpt, settled_end
from ptyrpc.protocol import messages
from ptyrpc.protocol.commands import ShellCommand
from ptyrpc.sessions.ports import Port, Ports
from ptyrpc.sessions.rendering import Renderer
from ptyrpc.sessions.session import Session

# The kernel sends no event when a process starts to wait for input, so the keeper is polled. That
# happens soon after any output, and then less and less often.
_FIRST_PROBE_SECONDS = 0.001
_LAST_PROBE_SECONDS = 0.1
# Nor does it send one when a process starts to listen. Output often follows at once, though.
_FIRST_PORT_POLL_SECONDS = 0.005
_LAST_PORT_POLL_SECONDS = 0.1
_MAX_DEADLINE_MARGIN = 0.25
# Rendering may take this long. If the call's deadline ends the wait, it gets at most the reserve.
_RENDER_SECONDS, _MAX_RENDER_RESERVE = 5.0, 0.5
# A wait that has stopped queues at most this long for its turn to make a large text.
_TEXT_SECONDS = 15.0


class StopReason(Enum):
    """Why a wait ended. The names are those of the proto enum Reason."""

    MATCH = auto()
    EXIT = auto()
    IDLE = auto()
    INPUT_WANTED = auto()
    WAIT_EXPIRED = auto()
    LISTENING = auto()
    COMMAND_DONE = auto()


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

    def require_possible_in(self, session: Session) -> None:
        if self.command_done:
            session.require_shell()


class Stop(NamedTuple):
    """Why and where a wait has stopped."""

    reason: StopReason
    view: LogView
    # The position to stop at. None stands for the end of the view.
    end: int | None = None
    match: Match | None = None


@dataclass(frozen=True)
class WaitOutcome:
    stop: StopReason
    match: Match | None
    secret: bool
    position: int
    dropped_bytes: int
    text: Excerpt
    alternate: bool
    ports: list[Port]
    command: ShellCommand | None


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
        self._began = self._next_probe = self._next_port_poll = now = monotonic()
        # The wait expires a little before the deadline, so that the caller still gets a result.
        margin = min(_MAX_DEADLINE_MARGIN, time_left / 3) if time_left else 0
        self._reply_by = now + time_left - margin if time_left is not None else float("inf")
        reserve = min(_MAX_RENDER_RESERVE, time_left / 4) if time_left and condition.rendered else 0
        self._expiry = min(now + condition.timeout, self._reply_by - reserve)
        # Output that is already there counts, however short the timeout.
        self._scan_until = min(max(self._expiry, now + SEARCH_SECONDS), self._reply_by - reserve)
        self._secret = False
        self._new_ports: list[Port] = []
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
            if monotonic() >= min(self._next_port_poll, self._expiry) and await self._listens():
                return StopReason.LISTENING
            wake_times.append(self._next_port_poll)
        if condition.input_wanted and not (session.record.pipes or session.has_exited):
            if monotonic() >= self._next_probe and await self._input_is_wanted():
                return StopReason.INPUT_WANTED
            wake_times.append(self._next_probe)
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
            self._next_probe = 0
        return None

    async def _listens(self) -> bool:
        self._new_ports = await self._ports.of(self._session, self._session.commands.old_sockets)
        quiet = monotonic() - max(self._began, self._session.last_output_at)
        self._next_port_poll = monotonic() + min(
            max(quiet / 4, _FIRST_PORT_POLL_SECONDS), _LAST_PORT_POLL_SECONDS
        )
        return bool(self._new_ports)

    async def _ports_to_report(self, stop: StopReason) -> list[Port]:
        if stop is StopReason.LISTENING:
            return self._new_ports
        if self._condition.listening:
            return await self._ports.of(self._session, self._session.commands.old_sockets)
        if self._session.id in self._ports.forwarded:
            return await self._ports.of(self._session)
        return []

    async def _input_is_wanted(self) -> bool:
        answer = self._session.call(messages.Probe(deep=True))
        await asyncio.wait([answer], timeout=max(self._scan_until - monotonic(), 0))
        quiet = monotonic() - max(self._began, self._session.last_output_at)
        self._next_probe = monotonic() + min(
            max(quiet / 2, _FIRST_PROBE_SECONDS), _LAST_PROBE_SECONDS
        )
        if answer.done() and isinstance(probed := answer.result(), messages.Probed):
            self._secret = probed.secret
            return probed.input_wanted
        return False

    async def outcome(self, stopped: Stop) -> WaitOutcome:
        stop, view, end, match = stopped
        ports = await self._ports_to_report(stop)
        budget = self._condition.max_text_bytes
        secret = self._secret and stop is StopReason.INPUT_WANTED
        render_by = min(monotonic() + _RENDER_SECONDS, self._reply_by)
        clean_by = min(monotonic() + _TEXT_SECONDS, self._reply_by)

        command = self._command

        async def gather() -> WaitOutcome:
            start = max(self._start, view.first_position)
            position = settled_end(view, start) if end is None else end
            start = min(start, position)
            if self._condition.rendered and (
                shown := await self._renderer.render(
                    self._session, view, start, position, budget, render_by
                )
            ):
                start = max(start, min(view.first_position, position))
                text, alternate = Excerpt(*shown.text), shown.alternate
            else:
                # Clean text is also what a wait returns if rendering has failed.
                alternate = False
                text = await self._renderer.clean(
                    self._session, view, start, position, budget, clean_by
                )
            if stop is StopReason.COMMAND_DONE and command and command.end:
                # The next wait starts after the end, so that it does not report this command again.
                position = min(command.end.next_position or position, view.total_bytes)
            dropped = start - self._start
            return WaitOutcome(
                stop, match, secret, position, dropped, text, alternate, ports, command
            )

        return await retry_if_dropped(gather)
