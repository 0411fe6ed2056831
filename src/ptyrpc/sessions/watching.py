"""Following one session's output to its end. A watcher has no queue, only a place in the log."""

from collections.abc import AsyncIterator
from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import KIB, MIB, OUTPUT_EVENT_BYTES
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import Match, MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.sessions.session import Session
from ptyrpc.tasks import next_heartbeat

# An event is copied a few times, and a watcher that does not read holds those copies. So events
# become small while this much of a principal's output is on its way to watchers.
_IN_FLIGHT_BYTES, _SMALL_EVENT_BYTES = 4 * MIB, 32 * KIB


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
    scheduler = scheduler.of(session.scope.principal)
    follower = MatchFollower(scheduler, pattern, position) if pattern else None
    heartbeat_at = next_heartbeat(heartbeat)
    while True:
        view = session.view()
        if not with_output:
            position = view.total_bytes
        elif position < view.total_bytes:
            is_crowded = scheduler.bytes_in_flight >= _IN_FLIGHT_BYTES
            size = _SMALL_EVENT_BYTES if is_crowded else OUTPUT_EVENT_BYTES
            event = _next_event(view, position, size)
            with scheduler.sending(len(event.data) if isinstance(event, Output) else 0):
                yield event
            position, heartbeat_at = event.end, next_heartbeat(heartbeat)
            del event  # An idle watcher must not keep its last output.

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


def _next_event(view: LogView, position: int, size: int) -> Output | Gap:
    try:
        end = min(view.total_bytes, position + size)
        return Output(position, *view.read_run(position, end))
    except Dropped:
        return Gap(position, view.first_position)
