"""An index of an ended session's output: when each part appeared, and at which size.

It holds no output. A replay finds a position here, and reads the bytes from the server.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import NamedTuple, Self

from ptyrpc.client import AsyncClient, Session
from ptyrpc.console.session.terminal import ENTER_ALTERNATE, LEAVE_ALTERNATE
from ptyrpc.limits import MIB
from ptyrpc.v1.pty_service_pb2 import OutputEvent
from ptyrpc.v1.session_pb2 import Size

IDLE_SECONDS = 2.0
# A seek draws this much output from before its target, and more for a full-screen program.
SEEK_BYTES, FULL_SCREEN_SEEK_BYTES = MIB, 8 * MIB
MOST_MARKS, MOST_RESIZES = 100_000, 10_000
# Output that has no times plays at this rate, or faster if it would take longer than this.
_UNTIMED_BYTES_PER_SECOND, _UNTIMED_SECONDS = 1000, 60


class Moment(NamedTuple):
    """A point in a replay: how much output and how many resizes have been shown."""

    position: int
    resizes: int


class Timeline:
    """A list of marks, one for each piece of output and each resize.

    Each mark has two times: the real one, and one that counts no pause as over `IDLE_SECONDS`.
    """

    def __init__(self, session: Session) -> None:
        self.timed = False
        self.start = self.end = session.first_position
        self._first_size = session.size if session.HasField("size") else None
        self._resize_positions: list[int] = []
        self._sizes: list[Size] = []
        self._last_time = session.create_time.ToNanoseconds() / 1e9
        self._tail = b""
        self._marks_seen, self._stride = 0, 1
        self._positions, self._resize_counts = array("q", [self.start]), array("q", [0])
        self._real, self._brief = array("d", [0]), array("d", [0])
        # Where the alternate screen was entered, or -1 while the main screen shows.
        self._alternate_since = array("q", [-1])

    @classmethod
    async def load(
        cls, client: AsyncClient, session: Session, progress: Callable[[float], None]
    ) -> Self:
        timeline = cls(session)
        async with aclosing(client.watch(session.id, timed=True)) as events:
            async for event in events:
                if event.HasField("output"):
                    timeline.add_output(event.output)
                    kept = session.total_bytes - timeline.start
                    progress((timeline.end - timeline.start) / max(kept, 1))
                elif event.HasField("resize"):
                    resize = event.resize
                    timeline.add_resize(resize.size, resize.time.ToNanoseconds() / 1e9)
        return timeline

    def add_output(self, output: OutputEvent) -> None:
        time = output.time.ToNanoseconds() / 1e9
        if self.end == self.start:
            self.start = self._positions[0] = output.position
            self._first_size = output.size if output.HasField("size") else None
            if output.position and time:
                self._last_time = time  # Earlier output was dropped, and its time goes with it.
        # A switch of screens may be split between two events.
        data = self._tail + output.data
        self.end, self._tail = output.position + len(output.data), data[-len(ENTER_ALTERNATE) + 1 :]
        entered, left = data.rfind(ENTER_ALTERNATE), data.rfind(LEAVE_ALTERNATE)
        since = self._alternate_since[-1]
        if entered != left:
            since = self.end - len(data) + entered if entered > left else -1
        self._mark(time, since)

    def add_resize(self, size: Size, time: float) -> None:
        if self.end > self.start and len(self._sizes) < MOST_RESIZES:
            self._resize_positions.append(self.end)
            self._sizes.append(Size(rows=size.rows, columns=size.columns))
            self._mark(time, self._alternate_since[-1])

    def _mark(self, time: float, alternate_since: int) -> None:
        self.timed = self.timed or time > 0
        pause = max(time - self._last_time, 0)
        self._last_time += pause
        self._positions.append(self.end)
        self._resize_counts.append(len(self._sizes))
        self._real.append(self._real[-1] + pause)
        self._brief.append(self._brief[-1] + min(pause, IDLE_SECONDS))
        self._alternate_since.append(alternate_since)
        # One mark in every `_stride` is kept, and so is the newest.
        if self._marks_seen % self._stride:
            self._drop_marks(slice(-2, -1))
        self._marks_seen += 1
        if len(self._positions) > MOST_MARKS:
            self._drop_marks(slice(1, -1, 2))
            self._stride *= 2

    def _drop_marks(self, marks: slice) -> None:
        del self._positions[marks], self._resize_counts[marks], self._alternate_since[marks]
        del self._real[marks], self._brief[marks]

    def duration(self, skip_idle: bool) -> float:
        if not self.timed:
            return min((self.end - self.start) / _UNTIMED_BYTES_PER_SECOND, _UNTIMED_SECONDS)
        return self._times(skip_idle)[-1]

    def moment_at(self, seconds: float, skip_idle: bool) -> Moment:
        if seconds >= (duration := self.duration(skip_idle)):
            return Moment(self.end, len(self._sizes))
        if not self.timed:
            return self._moment_of(self.start + int((self.end - self.start) * seconds / duration))
        mark = max(bisect_right(self._times(skip_idle), seconds) - 1, 0)
        return Moment(max(self._positions[mark], self.start), self._resize_counts[mark])

    def convert(self, seconds: float, to_skip_idle: bool) -> float:
        """Return the time on the other clock that shows the same output."""
        if not self.timed:
            return seconds
        old, new = self._times(not to_skip_idle), self._times(to_skip_idle)
        mark = max(bisect_right(old, seconds) - 1, 0)
        return min(new[mark] + seconds - old[mark], new[min(mark + 1, len(new) - 1)])

    def restart_for(self, target: Moment) -> tuple[Moment, bool]:
        """Return where to start on a blank terminal, and whether that is the alternate screen."""
        position = max(target.position - SEEK_BYTES, self.start)
        since = self._alternate_since[max(bisect_right(self._positions, position) - 1, 0)]
        if since >= max(target.position - FULL_SCREEN_SEEK_BYTES, 0):
            return self._moment_of(since), False
        return self._moment_of(position), since >= 0

    def size_at(self, moment: Moment) -> Size | None:
        return self._sizes[moment.resizes - 1] if moment.resizes else self._first_size

    def resizes_between(self, first: Moment, last: Moment) -> Iterator[tuple[int, Size]]:
        for index in range(first.resizes, last.resizes):
            yield self._resize_positions[index], self._sizes[index]

    def _moment_of(self, position: int) -> Moment:
        return Moment(position, bisect_left(self._resize_positions, position))

    def _times(self, skip_idle: bool) -> "array[float]":
        return self._brief if skip_idle else self._real
