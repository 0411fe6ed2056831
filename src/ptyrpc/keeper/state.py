"""What a keeper leaves in a session's directory, beside the log, for any later server."""

import os
from enum import StrEnum

import msgspec
from msgspec import Struct

from ptyrpc.output.log import Extent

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
    try:
        with open(f"{directory}/{STATE_FILE}", "rb") as file:
            return msgspec.json.decode(file.read(), type=State)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None


def may_have_started(directory: str) -> bool:
    """The state file is made just before the command, so without it nothing ever ran."""
    return os.path.exists(f"{directory}/{STATE_FILE}")
