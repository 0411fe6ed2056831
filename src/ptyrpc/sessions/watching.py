"""Following one session's output to its end. A watcher has no queue, only a place in the log."""

from collections.abc import AsyncIterator
from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import OUTPUT_EVENT_BYTES
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import Match, MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.sessions.session import Session
from ptyrpc.tasks import next_heartbeat


class Output(NamedTuple):
    position: int
    data: bytes
    stream: int

    @property
    def end(self) -> int:
        return self.position + len(self.data)


class Gap(NamedTuple):
    """Output that was dropped from the log before this watcher had read it."""

    start: int
    end: int


async def follow(
    scheduler: ScanScheduler,
    session: Session,
    position: int,
    pattern: Pattern | None,
    with_output: bool,
    heartbeat: float,
) -> AsyncIterator[Output | Gap | Match | None]:
    """Yield events until the session has ended, and None whenever a heartbeat is due."""
    follower = MatchFollower(scheduler, pattern, position) if pattern else None
    heartbeat_at = next_heartbeat(heartbeat)
    while True:
        view = session.view()
        if not with_output:
            position = view.total_bytes
        elif position < view.total_bytes:
            event = _next_event(view, position)
            yield event
            position, heartbeat_at = event.end, next_heartbeat(heartbeat)

        if follower and (match := await follower.advance(view, position, heartbeat_at)):
            yield match
            follower, heartbeat_at = None, next_heartbeat(heartbeat)
        if monotonic() >= heartbeat_at:
            yield None
            heartbeat_at = next_heartbeat(heartbeat)

        if (follower.position if follower else position) < session.extent.total_bytes:
            continue
        if view.final and position == view.total_bytes:
            return
        if position == session.extent.total_bytes and not session.ended:
            await session.changed.wait(heartbeat_at - monotonic())


def _next_event(view: LogView, position: int) -> Output | Gap:
    try:
        end = min(view.total_bytes, position + OUTPUT_EVENT_BYTES)
        return Output(position, *view.read_run(position, end))
    except Dropped:
        return Gap(position, view.first_position)
