"""The files that a keeper writes beside a session's log, which any later server can read."""

import os
from enum import StrEnum
from glob import glob

import msgspec
from msgspec import Struct

from ptyrpc.errors import shortage
from ptyrpc.limits import SCREEN_SIDE
from ptyrpc.output.log.format import Extent

SOCKET_FILE = "keeper.sock"
STATE_FILE = "state.json"
SCREEN_FILE = "screen.json"
RECEIPTS_FILE = "receipts"
CRASH_FILE = "crash.txt"

# The state file is one page long, and is overwritten in place by a single write. A keeper that is
# killed therefore cannot leave it half written, and updating it needs no free space.
_STATE_BYTES = 4096


class Cause(StrEnum):
    """Why a session ended."""

    FINISHED = "FINISHED"
    KILL = "KILL"
    TIMEOUT = "TIMEOUT"
    OWNER_CLOSED = "OWNER_CLOSED"
    SHUTDOWN = "SHUTDOWN"
    LOST = "LOST"


class Exit(Struct):
    """How a session ended. The proto message of the same name describes the fields."""

    code: int
    signal: str
    cause: Cause
    time_ns: int
    extent: Extent
    leftovers: list[str] = []
    survivors: list[int] = []
    unsaved_bytes: int = 0


class State(Struct):
    """What changes about a session while it runs, apart from its output."""

    rows: int
    columns: int
    pid: int = 0
    keeper_pid: int = 0
    killing: bool = False
    exit: Exit | None = None
    # When the keeper began to store output. It is 0 if the keeper is too old to record times.
    start_time_ns: int = 0

    def is_valid(self) -> bool:
        """Return False if damage has left a number that would not fit in a reply's field."""
        int32s, int64s = [self.pid, self.keeper_pid], [self.start_time_ns]
        if end := self.exit:
            first, total, lines, _ = end.extent
            int32s += [end.code + 1, *end.survivors]
            int64s += [end.time_ns, end.unsaved_bytes, first, total, total - first, lines]
        return (
            all(0 < side <= SCREEN_SIDE for side in (self.rows, self.columns))
            and all(0 <= number < 2**31 for number in int32s)
            and all(0 <= number < 2**63 - 1 for number in int64s)
        )


class Screen(Struct):
    """A screen after `position` bytes of output. `ansi` redraws it on another terminal."""

    rows: int
    columns: int
    position: int
    lines: list[str]
    cursor_row: int
    cursor_column: int
    alternate: bool
    ansi: bytes


def save_state(directory: str, state: State) -> None:
    page = msgspec.json.encode(state).ljust(_STATE_BYTES)
    descriptor = os.open(f"{directory}/{STATE_FILE}", os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        done = 0
        while done < len(page):  # After a short write, the next write raises the error.
            done += os.write(descriptor, page[done:])
    finally:
        os.close(descriptor)


def load_state(directory: str) -> State | None:
    """Return the saved state, or None if it is absent or damaged."""
    page = read_or_empty(f"{directory}/{STATE_FILE}", _STATE_BYTES)
    try:
        state = msgspec.json.decode(page, type=State)
    except (ValueError, msgspec.DecodeError):
        return None
    return state if state.is_valid() else None


def read_or_empty(path: str, size: int) -> bytes:
    """Return up to `size` bytes of a file, or none if it cannot be read.

    Running out of descriptors or memory still raises, because the file itself may be fine.
    """
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        if shortage(error):
            raise
        return b""


def may_have_started(directory: str) -> bool:
    """Return whether a session's command may have run.

    The state file is made just before the command starts. If that file has been lost, a log is
    evidence too.
    """
    return os.path.exists(f"{directory}/{STATE_FILE}") or bool(glob("*.log", root_dir=directory))
