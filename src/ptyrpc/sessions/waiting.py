"""Waiting on a session until a line matches, it asks for input, it goes quiet, or it ends."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from time import monotonic

from ptyrpc.limits import SEARCH_SECONDS
from ptyrpc.output.log.view import LogView
from ptyrpc.output.page import retry_if_dropped
from ptyrpc.output.search.match_follower import Found, MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.text.excerpt import Excerpt, excerpt, settled_end
from ptyrpc.protocol import messages
from ptyrpc.sessions.session import Session

# The kernel sends no event when a process blocks, so it is asked: soon after any output, and
# then less and less often.
_FIRST_PROBE_SECONDS = 0.001
_LAST_PROBE_SECONDS = 0.1
_MOST_DEADLINE_MARGIN = 0.25


class Stop(Enum):
    MATCH = auto()
    EXIT = auto()
    IDLE = auto()
    INPUT_WANTED = auto()
    WAIT_EXPIRED = auto()


@dataclass(frozen=True)
class Condition:
    pattern: Pattern | None
    idle: float | None
    input_wanted: bool
    timeout: float
    max_text_bytes: int


@dataclass(frozen=True)
class Waited:
    stop: Stop
    found: Found | None
    secret: bool
    position: int
    dropped_bytes: int
    text: Excerpt


class Wait:
    def __init__(
        self,
        session: Session,
        position: int,
        condition: Condition,
        time_left: float | None,
        typed: Sequence[str] = (),
    ) -> None:
        """`time_left` is until the call's deadline. The echoes of `typed` lines do not match."""
        self._session = session
        self._start = position
        self._condition = condition
        self._follower = (
            MatchFollower(condition.pattern, position, typed) if condition.pattern else None
        )
        self._began = self._next_probe = now = monotonic()
        margin = min(_MOST_DEADLINE_MARGIN, time_left / 3) if time_left else 0
        self._reply_by = now + time_left - margin if time_left is not None else float("inf")
        self._expiry = min(now + condition.timeout, self._reply_by)
        # Output that is already there counts, however short the timeout.
        self._scan_until = min(max(self._expiry, now + SEARCH_SECONDS), self._reply_by)
        self._secret = False

    async def run(self) -> Waited:
        stop = None
        follower = self._follower
        while True:
            view = self._session.view()
            if follower:
                if stop:
                    follower.lose_patience()
                if found := await follower.advance(view, view.total_bytes, self._scan_until):
                    return await self._result(Stop.MATCH, view, found.position, found)
                if follower.position < view.total_bytes:
                    return await self._result(Stop.WAIT_EXPIRED, view, follower.settled_position())
            if view.final or stop:
                return await self._result(Stop.EXIT if view.final or not stop else stop, view)
            stop = await self._await_change(view)

    async def _await_change(self, view: LogView) -> Stop | None:
        """Wait for something worth another look, and say if that should be the last."""
        session, condition = self._session, self._condition
        wake_times = [self._expiry]
        if condition.input_wanted and not (session.record.pipes or session.exiting):
            if monotonic() >= self._next_probe and await self._input_is_wanted():
                return Stop.INPUT_WANTED
            wake_times.append(self._next_probe)
        if condition.idle is not None:
            wake_times.append(idle_at := max(self._began, session.grew_at) + condition.idle)
            if idle_at <= min(monotonic(), self._expiry):
                return Stop.IDLE
        if monotonic() >= self._expiry:
            return Stop.WAIT_EXPIRED
        if self._follower and self._follower.look_again_at:
            wake_times.append(self._follower.look_again_at)
        if session.extent.total_bytes == view.total_bytes and not session.ended:
            await session.changed.wait(min(wake_times) - monotonic())
        if session.extent.total_bytes > view.total_bytes:
            self._next_probe = 0
        return None

    async def _input_is_wanted(self) -> bool:
        answer = self._session.call(messages.Probe(deep=True))
        await asyncio.wait([answer], timeout=max(self._scan_until - monotonic(), 0))
        quiet = monotonic() - max(self._began, self._session.grew_at)
        self._next_probe = monotonic() + min(
            max(quiet / 2, _FIRST_PROBE_SECONDS), _LAST_PROBE_SECONDS
        )
        if answer.done() and isinstance(probed := answer.result(), messages.Probed):
            self._secret = probed.secret
            return probed.input_wanted
        return False

    async def _result(
        self, stop: Stop, view: LogView, end: int | None = None, found: Found | None = None
    ) -> Waited:
        async def gather() -> Waited:
            start = max(self._start, view.first_position)
            position = settled_end(view, start) if end is None else end
            start = min(start, position)
            text = Excerpt("")
            if start < position:
                seconds = min(SEARCH_SECONDS, max(self._reply_by - monotonic(), 0.05)) / 2
                text = await excerpt(view, start, position, self._condition.max_text_bytes, seconds)
            secret = self._secret and stop is Stop.INPUT_WANTED
            return Waited(stop, found, secret, position, start - self._start, text)

        return await retry_if_dropped(gather)
