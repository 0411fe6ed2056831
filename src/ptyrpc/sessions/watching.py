"""Following one session's output to its end. A watcher has no queue, only a place in the log."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import KIB, MIB, OUTPUT_EVENT_BYTES
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import Match, MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.sessions.playhead import Playhead, Resized
from ptyrpc.sessions.session import Session
from ptyrpc.tasks import next_heartbeat

# An event is copied a few times, and a watcher that does not read holds those copies. So events
# become small while this much of a principal's output is on its way to watchers.
_IN_FLIGHT_BYTES, _SMALL_EVENT_BYTES = 4 * MIB, 32 * KIB


class Output(NamedTuple):
    position: int
    data: bytes
    stream: int
    # Only a timed watcher gets these, and only if the session has them.
    time_ns: int = 0
    size: tuple[int, int] | None = None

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
    playhead: Playhead | None = None,
) -> AsyncIterator[Output | Resized | Gap | Match | None]:
    """Yield events until the session has ended, and None whenever a heartbeat is due.

    With a `playhead`, which must be at `position`, output has its time and size, and resizes are
    events too.
    """
    scheduler = scheduler.of(session.scope.principal)
    follower = MatchFollower(scheduler, pattern, position) if pattern else None
    heartbeat_at = next_heartbeat(heartbeat)
    while True:
        view, state = session.view(), session.state
        start, end = position, view.total_bytes
        if playhead and position >= view.first_position:
            if resized := playhead.next_resize(view, position):
                yield resized
                heartbeat_at = next_heartbeat(heartbeat)
                continue
            end = playhead.next_change(view, position)
        elif playhead:
            playhead.skip_gap()
            end = view.first_position

        if not with_output:
            position = end
            if position < view.total_bytes:
                await asyncio.sleep(0)  # No event may come for a long time, so let other calls run.
        elif position < view.total_bytes:
            is_crowded = scheduler.bytes_in_flight >= _IN_FLIGHT_BYTES
            size = _SMALL_EVENT_BYTES if is_crowded else OUTPUT_EVENT_BYTES
            event = _next_event(view, position, min(end, position + size), playhead)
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
        if playhead and (position != start or session.state is not state):
            continue  # A resize may follow the last output, or have happened meanwhile.
        if view.final and position == view.total_bytes:
            return
        if position == session.extent.total_bytes and not session.ended:
            await session.changed.wait(heartbeat_at - monotonic())


def _next_event(view: LogView, position: int, end: int, playhead: Playhead | None) -> Output | Gap:
    try:
        data, stream = view.read_run(position, end)
    except Dropped:
        if playhead:
            playhead.skip_gap()
        return Gap(position, view.first_position)
    if playhead:
        return Output(position, data, stream, playhead.time_ns, playhead.size)
    return Output(position, data, stream)
