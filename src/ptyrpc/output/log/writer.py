"""Appending to a session's log. Only the session's keeper does this."""

import os
from contextlib import suppress

from ptyrpc.limits import DEFAULT_COLUMNS, DEFAULT_ROWS
from ptyrpc.output.log.format import (
    MARK,
    MARK_SPACING,
    SEGMENTS_KEPT,
    TERMINAL,
    Extent,
    Mark,
    data_path,
    index_path,
    times_path,
)
from ptyrpc.output.log.timeline import Size, TimelineWriter
from ptyrpc.output.log.times import TimesWriter

_SHORT_LINE_BYTES = 24


class LogWriter:
    def __init__(
        self,
        directory: str,
        segment_bytes: int,
        size: tuple[int, int] = (DEFAULT_ROWS, DEFAULT_COLUMNS),
    ) -> None:
        """`size` is the rows and columns that the terminal starts with."""
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._first = self._size = self._lines = 0
        self._mid_line = False
        self._stream = TERMINAL
        self._marked = self._segment = -1
        self._marks = 0
        self._data = self._index = -1
        self._timeline = TimelineWriter(directory, *size)
        self._times = TimesWriter(directory, segment_bytes, size)
        # Output that comes before the first stamp in a times file has this time.
        self.start_time_ns = self._times.start_time_ns

    @property
    def extent(self) -> Extent:
        return Extent(self._first, self._size, self._lines, self._mid_line)

    def append(self, data: bytes, stream: int) -> int:
        """Store as much of `data` as the disk takes, and return how much that was."""
        done = 0
        with suppress(OSError):
            while done < len(data):
                done += self._append_piece(data, done, stream)
        if done and self._timeline.behind:
            self._timeline.rewrite()
        return done

    def record_resize(self, rows: int, columns: int) -> None:
        """Record that the output from here on is written to a terminal of this size."""
        self._timeline.add(Size(self._size, rows, columns))
        self._times.on_resize(self._size, (rows, columns))

    def close(self) -> None:
        for descriptor in (self._data, self._index):
            if descriptor >= 0:
                os.close(descriptor)
        self._data = self._index = -1

    def _append_piece(self, data: bytes, start: int, stream: int) -> int:
        within = self._size % self._segment_bytes
        if self._size - within != self._segment:
            self._open_segment()
        if stream != self._stream or (within % MARK_SPACING == 0 and self._marked != self._size):
            self._mark(stream)
        room = min(MARK_SPACING - within % MARK_SPACING, self._segment_bytes - within)
        piece = data[start : start + room]
        written = os.write(self._data, piece)
        self._times.on_output(self._size)
        self._size += written
        self._lines += self._count_newlines(piece[:written])
        self._mid_line = piece[written - 1] != ord("\n")
        if self._size - self._first >= (SEGMENTS_KEPT + 1) * self._segment_bytes:
            self._drop_oldest()
        return written

    def _count_newlines(self, data: bytes) -> int:
        if self._size < self._lines * _SHORT_LINE_BYTES:
            return data.count(b"\n")
        # With long lines `replace` is quicker, because it uses memchr and `count` tests every byte.
        return len(data) - len(data.replace(b"\n", b""))

    def _open_segment(self) -> None:
        self.close()
        flags = os.O_WRONLY | os.O_CREAT
        self._index = os.open(index_path(self._directory, self._size), flags, 0o600)
        self._data = os.open(data_path(self._directory, self._size), flags, 0o600)
        self._segment, self._marks = self._size, 0

    def _mark(self, stream: int) -> None:
        breaks_line = self._mid_line and stream != self._stream
        mark = Mark(
            self._size, self._lines + breaks_line, self._mid_line and not breaks_line, stream
        )
        if os.pwrite(self._index, mark.pack(), self._marks * MARK.size) < MARK.size:
            raise OSError("no room for a whole mark")
        self._marks += 1
        self._marked, self._lines, self._mid_line, self._stream = mark

    def _drop_oldest(self) -> None:
        oldest, self._first = self._first, self._first + self._segment_bytes
        for path in (data_path, index_path, times_path):
            with suppress(OSError):
                os.unlink(path(self._directory, oldest))
