"""The timeline: a file beside the log that says what happened at which position of the output.

Today it holds the terminal's sizes. It is a series of fixed-size records, each with a kind and a
checksum. A reader passes over a record that is damaged or whose kind it does not know.

The file is created at the first resize, and then starts with the size that the session began with.
A session that was never resized needs none, because its state has the only size that it ever had.
"""

import os
import struct
from binascii import crc32
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from ptyrpc.errors import shortage
from ptyrpc.limits import MIB, SCREEN_SIDE

TIMELINE_FILE = "timeline"
# Output that is older than this many sizes is read at the oldest size that is kept.
SIZES_KEPT = 1024

_SIZE_KIND = 1
_BODY = struct.Struct("<QIQ")  # The position, the kind, and a value that depends on the kind.
_RECORD = struct.Struct(f"<{_BODY.size}sI")
_LONGEST_FILE = 4 * MIB
_POSITION = attrgetter("position")


class Size(NamedTuple):
    """A terminal's size, which is in force for the output from `position` on."""

    position: int
    rows: int
    columns: int


class SizeHistory:
    """A terminal's latest sizes, oldest first. The first also covers all output before it."""

    def __init__(self, sizes: Iterable[Size]) -> None:
        """`sizes` must not be empty."""
        self.sizes: list[Size] = []
        for size in sizes:
            self.add(size)

    def add(self, size: Size) -> bool:
        """Add a size, unless it is out of order or changes nothing. Say whether it was added."""
        sizes = self.sizes
        if sizes and (size.position < sizes[-1].position or size[1:] == sizes[-1][1:]):
            return False
        if sizes and size.position == sizes[-1].position:
            sizes.pop()  # No output was written at that size.
        if not sizes or size[1:] != sizes[-1][1:]:
            sizes.append(size)
        del sizes[:-SIZES_KEPT]
        return True

    def at(self, position: int) -> Size:
        """Return the size in force for the byte at `position`."""
        return self.sizes[bisect_right(self.sizes, position, lo=1, key=_POSITION) - 1]

    def between(self, start: int, end: int) -> list[Size]:
        """Return the sizes that came into force after position `start` and before `end`."""
        first = bisect_right(self.sizes, start, lo=1, key=_POSITION)
        return self.sizes[first : bisect_left(self.sizes, end, lo=first, key=_POSITION)]


class TimelineWriter:
    """Records a terminal's sizes. A full disk delays a record, and never fails a resize."""

    def __init__(self, directory: str, rows: int, columns: int) -> None:
        self._path = f"{directory}/{TIMELINE_FILE}"
        self._history = SizeHistory([Size(0, rows, columns)])
        self._records = 0
        # Whether the file lacks a size, because the disk has refused it.
        self.behind = False

    def add(self, size: Size) -> None:
        if not self._history.add(size):
            return
        if self.behind or not 0 < self._records < 2 * SIZES_KEPT:
            self.rewrite()
            return
        self.behind = True
        with suppress(OSError):
            with open(self._path, "ab") as file:
                file.write(_pack(size))
            self._records, self.behind = self._records + 1, False

    def rewrite(self) -> None:
        """Replace the file, in one step, by one that has only the sizes that are kept."""
        self.behind = True
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with open(os.open(f"{self._path}.new", flags, 0o600), "wb") as file:
                file.write(b"".join(map(_pack, self._history.sizes)))
            os.replace(f"{self._path}.new", self._path)
            self._records, self.behind = len(self._history.sizes), False


def load_sizes(directory: str) -> list[Size]:
    """Return the recorded sizes, of which there are none if the file cannot be read."""
    try:
        with open(f"{directory}/{TIMELINE_FILE}", "rb") as file:
            packed = file.read(_LONGEST_FILE)
    except OSError as error:
        if shortage(error):
            raise
        return []
    records = _RECORD.iter_unpack(packed[: len(packed) - len(packed) % _RECORD.size])
    bodies = (_BODY.unpack(body) for body, checksum in records if crc32(body) == checksum)
    sizes = (Size(at, *divmod(value, 1 << 16)) for at, kind, value in bodies if kind == _SIZE_KIND)
    return [size for size in sizes if all(0 < side <= SCREEN_SIDE for side in size[1:])]


def _pack(size: Size) -> bytes:
    body = _BODY.pack(size.position, _SIZE_KIND, size.rows << 16 | size.columns)
    return _RECORD.pack(body, crc32(body))
