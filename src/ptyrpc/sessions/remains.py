"""A session's directory once its keeper has gone: reading the end from it, and removing it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ptyrpc.keeper.state import Cause, Exit, State, load_state, save_state
from ptyrpc.output.log import Extent, data_path
from ptyrpc.output.view import measure
from ptyrpc.records import sync_path
from ptyrpc.sessions.record import SessionRecord


def recorded_end(directory: str, record: SessionRecord) -> State | None:
    """The state that the keeper left, if that holds an exit and the log bears it out."""
    state = load_state(directory)
    if state and state.exit and _log_reaches(directory, record.segment_bytes, state.exit.extent):
        return state
    return None


def declare_lost(directory: str, record: SessionRecord) -> State:
    """Record the end of a session whose keeper, or machine, died without doing so."""
    extent = measure(directory, record.segment_bytes)
    end = Exit(code=-1, signal="", cause=Cause.LOST, time_ns=time.time_ns(), extent=extent)
    state = replace(load_state(directory) or State(record.rows, record.columns), exit=end)
    with suppress(OSError):
        save_state(directory, state)
    return state


def flush_directories(directories: list[str]) -> None:
    """Make ended sessions safe from a power cut. Any of them may be removed meanwhile."""
    for directory in map(Path, directories):
        with suppress(OSError):
            for path in (*directory.iterdir(), directory, directory.parent):
                if not path.is_socket():
                    sync_path(path)


def remove_directory(directory: str) -> None:
    with suppress(FileNotFoundError):
        for name in os.listdir(directory):
            with suppress(FileNotFoundError):
                os.unlink(f"{directory}/{name}")
        os.rmdir(directory)


def _log_reaches(directory: str, segment_bytes: int, extent: Extent) -> bool:
    if not extent.total_bytes:
        return True
    start = (extent.total_bytes - 1) // segment_bytes * segment_bytes
    try:
        return start + os.path.getsize(data_path(directory, start)) >= extent.total_bytes
    except FileNotFoundError:
        return False
