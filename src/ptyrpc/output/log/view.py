"""Reading a log: the bytes at a position, and the position of a line.

A view covers as much of the log as there was when the view was made, and holds no file open. The
keeper may drop old segments at any moment. A view that finds one missing raises `Dropped`, and from
then on starts after that segment.
"""

import glob
import os
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from ptyrpc.output.log.format import (
    MARK,
    MARK_SPACING,
    STDERR,
    TERMINAL,
    Extent,
    Mark,
    data_path,
    index_path,
)
from ptyrpc.output.log.timeline import Size, SizeHistory

_MARKS_PER_READ = 64


class Dropped(Exception):
    """The bytes asked for are gone. The view's `first_position` has moved past them."""


class LogView:
    def __init__(
        self,
        directory: str,
        segment_bytes: int,
        extent: Extent,
        *,
        pipes: bool,
        final: bool,
        sizes: SizeHistory | None = None,
        principal: str = "",
    ) -> None:
        """`final` says that the session has ended, so its last line will never grow.

        Scans of the view use the time and memory that are set aside for `principal`.
        """
        self.principal = principal
        self._sizes = sizes
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._pipes = pipes
        self._nearby: list[Mark] = []
        self.final = final
        self.first_position, self.total_bytes, self.ended_lines, self.mid_line = extent
        self.total_lines = extent.total_lines

    def read(self, start: int, end: int) -> bytes:
        """Return the bytes from `start` to `end`, of whichever streams."""
        pieces = []
        while start < end:
            segment = self._segment_of(start)
            wanted = min(end, segment + self._segment_bytes) - start
            piece = _read_file(data_path(self._directory, segment), start - segment, wanted)
            if len(piece) < wanted:
                raise self._skip_segment(segment)
            pieces.append(piece)
            start += wanted
        return b"".join(pieces)

    def read_back(self, end: int, floor: int, most: int) -> bytes:
        """Return up to `most` bytes before `end`, but only kept ones from `floor` on."""
        while True:
            with suppress(Dropped):
                return self.read(max(floor, self.first_position, end - most), end)

    def read_run(self, start: int, end: int) -> tuple[bytes, int]:
        """Return bytes of one stream from `start` on, and that stream. They may end early."""
        if not self._pipes:
            return self.read(start, end), TERMINAL
        first, *later = self._marks_from(start)
        end = min(end, self._segment_of(start) + self._segment_bytes)
        if later:
            change = next((mark for mark in later if mark.stream != first.stream), later[-1])
            end = min(end, change.position)
        return self.read(start, end), first.stream

    def size_at(self, position: int) -> Size | None:
        """Return the terminal's size for the byte at `position`. Pipes have none."""
        return self._sizes.at(position) if self._sizes else None

    def columns_at(self, position: int) -> int:
        """Return the terminal's width for the byte at `position`, or 0 for pipes."""
        return self._sizes.at(position).columns if self._sizes else 0

    def resizes(self, start: int, end: int) -> list[Size]:
        """Return the sizes that came into force after position `start` and before `end`."""
        return self._sizes.between(start, end) if self._sizes else []

    def locate(self, position: int) -> tuple[int, bool]:
        """Return the offset of the line that holds `position`, and whether that is mid-line."""
        if position == self.total_bytes:
            return self.ended_lines, self.mid_line
        mark = self._marks_from(position)[0]
        return _advance(mark, self.read(mark.position, position))

    def first_offset(self) -> int:
        """Return the offset of the oldest line that is kept whole."""
        return sum(self.locate(self.first_position)) if self.first_position else 0

    def line_start(self, offset: int) -> int:
        """Return the position where line `offset` begins, or the nearest one that is kept."""
        if offset >= self.total_lines or self.first_position == self.total_bytes:
            return self.total_bytes
        if offset == 0:
            return self.first_position
        # All marks inside one long line are equal by `_order`, so the bisection jumps over it.
        target = 2 * offset
        starts = range(self._segment_of(self.first_position), self.total_bytes, self._segment_bytes)
        after = bisect_right(
            starts, target, lo=1, key=lambda start: _order(self._first_mark(start))
        )
        mark = self._search_index(starts[after - 1], target, _order)[0]
        if mark.offset >= offset:
            return mark.position
        data = self.read(mark.position, min(mark.position + MARK_SPACING, self.total_bytes))
        ending = after_newlines(data, offset - mark.offset)
        return mark.position + ending

    def _segment_of(self, position: int) -> int:
        if position < self.first_position:
            raise Dropped
        return position - position % self._segment_bytes

    def _skip_segment(self, segment: int) -> Dropped:
        after = min(segment + self._segment_bytes, self.total_bytes)
        self.first_position = max(self.first_position, after)
        return Dropped()

    def _marks_from(self, position: int) -> list[Mark]:
        """Return the last mark at or before `position`, and some of those that follow it."""
        segment = self._segment_of(position)
        if not (self._nearby and self._nearby[0].position <= position < self._nearby[-1].position):
            marks = self._search_index(segment, position, _position)
            # A damaged index misleads the bisection. Skip its segment, or readers would loop.
            if marks[0].position > position or (marks[1:] and marks[1].position <= position):
                raise self._skip_segment(segment)
            self._nearby = marks
        return self._nearby[bisect_right(self._nearby, position, key=_position) - 1 :]

    def _first_mark(self, segment: int) -> Mark:
        marks = Mark.unpack(_read_file(index_path(self._directory, segment), 0, MARK.size))
        if not marks or marks[0].position != segment:
            raise self._skip_segment(segment)
        return marks[0]

    def _search_index(self, segment: int, target: int, key: Callable[[Mark], int]) -> list[Mark]:
        """Return the last mark whose `key` is at most `target`, and on pipes some later marks.

        This bisects the file and does not load it, because a command that alternates between stdout
        and stderr makes the index large.
        """
        try:
            index = os.open(index_path(self._directory, segment), os.O_RDONLY)
        except FileNotFoundError:
            raise self._skip_segment(segment) from None

        def marks_at(number: int, count: int) -> list[Mark]:
            return Mark.unpack(os.pread(index, count * MARK.size, number * MARK.size))

        try:
            numbers = range(os.fstat(index).st_size // MARK.size)
            after = bisect_right(numbers, target, lo=1, key=lambda n: key(marks_at(n, 1)[0]))
            marks = marks_at(after - 1, _MARKS_PER_READ if self._pipes else 1)
        finally:
            os.close(index)
        end = min(segment + self._segment_bytes, self.total_bytes)
        if not marks or not segment <= marks[0].position < end:
            raise self._skip_segment(segment)
        if marks[-1].position >= segment + self._segment_bytes or not _are_valid(marks):
            raise self._skip_segment(segment)
        return marks


def measure(directory: str, segment_bytes: int) -> Extent:
    """Work out a log's extent from its files, for when its keeper cannot report it."""
    names = glob.glob("[0-9a-f]" * 16 + ".log", root_dir=directory)
    starts = sorted(int(name.removesuffix(".log"), 16) for name in names)
    for start in reversed(starts):
        end = start + min(os.path.getsize(data_path(directory, start)), segment_bytes)
        if end == start:
            continue
        view = LogView(directory, segment_bytes, Extent(start, end), pipes=False, final=True)
        with suppress(Dropped):
            offset, _ = view.locate(end - 1)
            ends_line = view.read(end - 1, end) == b"\n"
            return Extent(starts[0], end, offset + ends_line, not ends_line)
    return Extent()


def after_newlines(data: bytes, count: int) -> int:
    """Return the index just after the first `count` newlines of `data`."""
    return len(data) - len(data.split(b"\n", count)[-1])


def _advance(mark: Mark, data: bytes) -> tuple[int, bool]:
    return mark.offset + data.count(b"\n"), not data.endswith(b"\n") if data else mark.mid_line


def _are_valid(marks: list[Mark]) -> bool:
    return all(mark.stream <= STDERR and mark.offset <= mark.position for mark in marks) and all(
        a.position <= b.position and a.offset <= b.offset for a, b in pairwise(marks)
    )


def _position(mark: Mark) -> int:
    return mark.position


def _order(mark: Mark) -> int:
    return 2 * mark.offset + mark.mid_line


def _read_file(path: str, start: int, size: int) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        return os.pread(descriptor, size, start)
    finally:
        os.close(descriptor)
