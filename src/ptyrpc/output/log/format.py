"""The format of a log on disk.

A position counts bytes from the start of a session's output, and an offset counts lines.

Output is cut into segments of one fixed size. Each is a file named by its first position, so old
output is dropped by deleting a file, and no position ever shifts. Beside each segment is an index
of marks, one every 64 KiB and one wherever the stream changes. A mark is written before the bytes
that it describes, so whatever a crash leaves is a valid log.
"""

import struct
from typing import NamedTuple

TERMINAL, STDOUT, STDERR = 0, 1, 2

MARK_SPACING = 64 * 1024
MARK = struct.Struct("<QQ")
SEGMENTS_KEPT = 8


class Extent(NamedTuple):
    """The part of a session's output that its log holds, in bytes and in lines."""

    # Output before this position has been dropped.
    first_position: int = 0
    total_bytes: int = 0
    ended_lines: int = 0
    # Whether an unfinished line follows the ended ones.
    mid_line: bool = False

    @property
    def total_lines(self) -> int:
        return self.ended_lines + self.mid_line


class Mark(NamedTuple):
    """An index entry: the byte at `position` is in line `offset`, at its start or `mid_line`."""

    position: int
    offset: int
    mid_line: bool
    stream: int

    def pack(self) -> bytes:
        return MARK.pack(self.position, self.offset << 3 | self.mid_line << 2 | self.stream)

    @classmethod
    def unpack(cls, packed: bytes) -> "list[Mark]":
        whole = packed[: len(packed) - len(packed) % MARK.size]
        return [
            cls(position, rest >> 3, bool(rest & 4), rest & 3)
            for position, rest in MARK.iter_unpack(whole)
        ]


def segment_size(output_bytes: int) -> int:
    return -(-output_bytes // SEGMENTS_KEPT)


def data_path(directory: str, start: int) -> str:
    return f"{directory}/{start:016x}.log"


def index_path(directory: str, start: int) -> str:
    return f"{directory}/{start:016x}.idx"


def times_path(directory: str, start: int) -> str:
    return f"{directory}/{start:016x}.times"
