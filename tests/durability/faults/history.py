"""What a fault run records: what clients asked and were told, and what was done to the server.

A job is a session as its client intends it, named by its request id. Every job prints a prefix of
`seq`'s output, so each byte and line that comes back can be checked against its position.
"""

import msgspec
from msgspec import Struct

from tests.durability.support import numbers

LAST_NUMBER = 200_000
OUTPUT_BYTES = 64 * 1024


def true_output(pipes):
    return numbers(LAST_NUMBER, b"\n" if pipes else b"\r\n")


def true_size(pipes, last):
    """How many bytes a job has printed once it has got to the number `last`."""
    return true_output(pipes).index(b"\n%d" % (last + 1)) + 1


class Event(Struct, tag=True):
    """Events are listed in the order in which they were recorded."""


class Planned(Event):
    """A job is about to be spawned. It exits with `code` or, if that is None, times out."""

    job: str
    owner: str
    pipes: bool
    notify: bool
    code: int | None


class Spawned(Event):
    job: str
    id: str


class Wrote(Event):
    job: str
    word: str
    position: int


class Killing(Event):
    job: str
    cleanup: bool


class Seen(Event):
    """The session in a reply. `keeper` is its keeper's pid if it is LOST and had recorded that."""

    job: str
    status: str
    cause: str
    code: int
    first_position: int
    total_bytes: int
    keeper: int = 0


class Finished(Event):
    """A job has exited by itself, and should have printed this many bytes."""

    job: str
    total_bytes: int


class Listed(Event):
    owner: str
    ids: list[str]


class Piece(Struct):
    start: int
    end: int
    checksum: int | None  # This is None for a gap.


class Watched(Event):
    """One stream. `total_bytes` is from its exit event, if it got that far."""

    job: str
    position: int
    pieces: list[Piece]
    total_bytes: int | None


class ReadLines(Event):
    job: str
    lines: list[tuple[int, str]]


class Stored(Event):
    """How much output an ended job has on disk."""

    job: str
    size: int


class Notified(Event):
    """All of an owner's pending notices."""

    owner: str
    ids: list[str]


class Acknowledged(Event):
    job: str


class Ledger(Event):
    """What a job's command itself wrote down: how often it began, and each word that it read."""

    job: str
    starts: int
    words: list[str]


class Failed(Event):
    """An error that no fault excuses."""

    owner: str
    error: str


class Fault(Event):
    """A fault is recorded before it happens. A reboot is recorded before the server is back."""

    kind: str
    pids: list[int]


class Ended(Event):
    """A session was to end with the cause `wanted` while `fault` was in its way.

    `cause` is the one that it got, or the status code of a call that failed. `escaped` means that a
    process lived on which the session did not name. `seconds` is how long the ending took.
    """

    fault: str
    wanted: str
    cause: str
    code: int
    escaped: bool
    seconds: float


class Reopened(Event):
    """A server has started after `file` was damaged. Of two sessions, these still read whole."""

    file: str
    damaged: str
    bystander: str
    whole: list[str]


class NewerFormat(Event):
    format: int
    status: int
    message: str


class Remains(Event):
    """What is left once every session has been removed and every notice acknowledged."""

    processes: list[str]
    descriptors: list[str]
    files: list[str]


def of_type(history, *types):
    return [event for event in history if isinstance(event, types)]


def save(history, path):
    path.write_bytes(msgspec.json.Encoder().encode_lines(history))
