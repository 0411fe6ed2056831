"""What a keeper leaves in a session's directory, beside the log, for any later server."""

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

# One page: it is rewritten in place by a single write, which no kill can tear and which
# needs no free space.
_STATE_BYTES = 4096


class Cause(StrEnum):
    FINISHED = "FINISHED"
    KILL = "KILL"
    TIMEOUT = "TIMEOUT"
    OWNER_CLOSED = "OWNER_CLOSED"
    SHUTDOWN = "SHUTDOWN"
    LOST = "LOST"


class Exit(Struct):
    code: int
    signal: str
    cause: Cause
    time_ns: int
    extent: Extent
    leftovers: list[str] = []
    survivors: list[int] = []
    unsaved_bytes: int = 0


class State(Struct):
    rows: int
    columns: int
    pid: int = 0
    keeper_pid: int = 0
    killing: bool = False
    exit: Exit | None = None

    def is_valid(self) -> bool:
        """False for values that no keeper writes, which would spoil each reply that held them."""
        small, large = [self.pid, self.keeper_pid], []
        if end := self.exit:
            first, total, lines, _ = end.extent
            small += [end.code + 1, *end.survivors]
            large += [end.time_ns, end.unsaved_bytes, first, total, total - first, lines]
        return (
            all(0 < side <= SCREEN_SIDE for side in (self.rows, self.columns))
            and all(0 <= number < 2**31 for number in small)
            and all(0 <= number < 2**63 - 1 for number in large)
        )


class Screen(Struct):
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
        while done < len(page):  # After a short write, the next one says why.
            done += os.write(descriptor, page[done:])
    finally:
        os.close(descriptor)


def load_state(directory: str) -> State | None:
    """The saved state, or None if it is absent or damaged."""
    page = read_or_empty(f"{directory}/{STATE_FILE}", _STATE_BYTES)
    try:
        state = msgspec.json.decode(page, type=State)
    except (ValueError, msgspec.DecodeError):
        return None
    return state if state.is_valid() else None


def read_or_empty(path: str, size: int) -> bytes:
    """The start of a file. Only a shortage raises, as that says nothing about the file."""
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        if shortage(error):
            raise
        return b""


def may_have_started(directory: str) -> bool:
    """The state file is made just before the command. Should it be lost, output tells too."""
    return os.path.exists(f"{directory}/{STATE_FILE}") or bool(glob("*.log", root_dir=directory))
