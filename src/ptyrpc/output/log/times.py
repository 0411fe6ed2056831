"""The times file of a segment, which says when its output was stored and when sizes changed.

The file is a series of fixed-size stamps, in order of position and of time. A stamp holds for the
output from its position up to the next stamp. It also has the terminal's size, so a resize is a
stamp whose size differs from the one before.

The session's start time serves as its first stamp, so a command that prints only in its first
moments needs no file. Nothing else depends on these files. A stamp that the disk refuses, or that
is damaged, is passed over, and its output gets the time of the stamp before it.
"""

import os
import time
from binascii import crc_hqx
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from ptyrpc.errors import shortage
from ptyrpc.limits import SCREEN_SIDE
from ptyrpc.output.log.format import times_path

STAMP_BYTES = 16
# Output gets no stamp of its own while the last stamp is younger than this.
SPACING_NS = 25_000_000

# A segment has three allowances of stamps: one for resizes, one that output may use at once, and
# one that output earns as the segment fills. Each is one stamp for this many bytes of the segment.
_BYTES_PER_STAMP, _LEAST_ALLOWANCE = 128, 256
# Beyond its allowances, the spacing doubles with every few stamps. So a long pause is still
# recorded, and yet it would take years to write the most extra stamps that a file may have.
_STAMPS_PER_DOUBLING, _MOST_EXTRA_STAMPS = 8, 256

_BODY_BYTES = STAMP_BYTES - 2
_MILLISECOND_NS = 1_000_000
_STAMPS_PER_READ = 256


class Stamp(NamedTuple):
    position: int
    time_ns: int
    # The terminal's rows and columns.
    size: tuple[int, int]


def most_stamps(segment_bytes: int) -> int:
    """Return how many stamps the file of one segment can have."""
    return 3 * _allowance(segment_bytes) + _MOST_EXTRA_STAMPS


class TimesWriter:
    """Writes the stamps of one session. None of its methods fails on a full disk."""

    def __init__(self, directory: str, segment_bytes: int, size: tuple[int, int]) -> None:
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._allowance = _allowance(segment_bytes)
        self._size = size
        # The time of the last stamp, on the monotonic clock and on the wall clock.
        self._stamped_at = time.monotonic_ns()
        self.start_time_ns = self._time_ns = time.time_ns()
        # The current segment, the stamps in its file, and how many of them used the allowance for
        # resizes.
        self._segment = self._stamps = self._resizes = 0

    def on_output(self, position: int) -> None:
        """Note that output has just been stored at `position`, and within one segment."""
        age = time.monotonic_ns() - self._stamped_at
        if self._enter_segment(position) or (age >= SPACING_NS and self._is_due(position, age)):
            self._stamp(position)

    def on_resize(self, position: int, size: tuple[int, int]) -> None:
        if size == self._size:
            return
        self._size = size
        self._enter_segment(position)
        if self._resizes < self._allowance:
            self._resizes += self._stamp(position)
        elif self._is_due(position, time.monotonic_ns() - self._stamped_at):
            self._stamp(position)

    def _enter_segment(self, position: int) -> bool:
        """Move on to the segment that holds `position`, and say whether it is a new one."""
        if position - self._segment < self._segment_bytes:
            return False
        self._segment = position - position % self._segment_bytes
        self._stamps = self._resizes = 0
        return True

    def _is_due(self, position: int, age: int) -> bool:
        earned = self._allowance * (position - self._segment) // self._segment_bytes
        extra = max(0, self._stamps - self._resizes - self._allowance - earned)
        return extra < _MOST_EXTRA_STAMPS and age >= SPACING_NS << extra // _STAMPS_PER_DOUBLING

    def _stamp(self, position: int) -> bool:
        """Write a stamp, and say whether the disk took it."""
        now, time_ns = time.monotonic_ns(), time.time_ns()
        if time_ns < self._time_ns:
            # The wall clock has been set back, so go on from the last stamp at the true pace.
            time_ns = self._time_ns + now - self._stamped_at
        self._stamped_at, self._time_ns = now, time_ns
        packed = _pack(Stamp(position - self._segment, self._time_ns, self._size))
        with suppress(OSError):
            path = times_path(self._directory, self._segment)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                if os.pwrite(descriptor, packed, self._stamps * STAMP_BYTES) == STAMP_BYTES:
                    self._stamps += 1
                    return True
            finally:
                os.close(descriptor)
        return False


class TimesReader:
    """Goes through the stamps of one segment, whose file may still grow. It holds no file open."""

    def __init__(self, directory: str, segment_bytes: int, position: int) -> None:
        """Start in the segment that holds `position`, at a stamp before it if there is one."""
        self._start = position - position % segment_bytes
        self.end = self._start + segment_bytes
        self._path = times_path(directory, self._start)
        self._most = most_stamps(segment_bytes)
        self._ahead: deque[Stamp] = deque()
        # The number of the next stamp to read from the file.
        self._next = 0
        if position > self._start:
            found = bisect_left(range(self._most), position, key=self._position_of)
            self._next = max(0, found - _STAMPS_PER_READ)

    def peek(self, skip: int = 0) -> Stamp | None:
        """Return the next stamp, or the one that is `skip` later, if it has been written."""
        while len(self._ahead) <= skip and (records := self._read(self._next, _STAMPS_PER_READ)):
            self._next += len(records)
            self._ahead.extend(filter(None, map(self._unpack, records)))
        return self._ahead[skip] if skip < len(self._ahead) else None

    def advance(self) -> None:
        """Move past the stamp that `peek` has returned."""
        self._ahead.popleft()

    def _position_of(self, number: int) -> int:
        """Return the position of a stamp or, if it is damaged, of a good one soon after it."""
        stamps = filter(None, map(self._unpack, self._read(number, _STAMPS_PER_READ)))
        return next((stamp.position for stamp in stamps), self.end)

    def _read(self, number: int, count: int) -> list[bytes]:
        try:
            with open(self._path, "rb", buffering=0) as file:
                size = min(count, self._most - number) * STAMP_BYTES
                packed = os.pread(file.fileno(), size, number * STAMP_BYTES)
        except OSError as error:
            if shortage(error):
                raise
            return []
        ends = range(STAMP_BYTES, len(packed) + 1, STAMP_BYTES)
        return [packed[end - STAMP_BYTES : end] for end in ends]

    def _unpack(self, record: bytes) -> Stamp | None:
        body = record[:_BODY_BYTES]
        if record[_BODY_BYTES:] != _checksum(body):
            return None
        rest, columns = divmod(int.from_bytes(body), 1 << 12)
        rest, rows = divmod(rest, 1 << 12)
        within, milliseconds = divmod(rest, 1 << 43)
        if self._start + within >= self.end or max(rows, columns) > SCREEN_SIDE:
            return None
        return Stamp(self._start + within, milliseconds * _MILLISECOND_NS, (rows, columns))


def _allowance(segment_bytes: int) -> int:
    return max(_LEAST_ALLOWANCE, segment_bytes // _BYTES_PER_STAMP)


def _pack(stamp: Stamp) -> bytes:
    """Pack a stamp whose position counts from the start of its segment.

    The position has 45 bits, the time in milliseconds 43, and each side of the size 12.
    """
    within, time_ns, (rows, columns) = stamp
    number = ((within << 43 | time_ns // _MILLISECOND_NS) << 12 | rows) << 12 | columns
    body = number.to_bytes(_BODY_BYTES)
    return body + _checksum(body)


def _checksum(body: bytes) -> bytes:
    return crc_hqx(body, 0xFFFF).to_bytes(2)
