"""A session's directory after its keeper has gone: reading the exit, syncing, and deleting."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ptyrpc.errors import shortage
from ptyrpc.json_store import sync_path
from ptyrpc.linux.remove_tree import remove_tree
from ptyrpc.output.log.format import Extent, data_path
from ptyrpc.output.log.view import measure
from ptyrpc.protocol.state import Cause, Exit, State, load_state, save_state
from ptyrpc.sessions.store.record import SessionRecord

log = logging.getLogger(__name__)

SHORTAGE_RETRY_SECONDS = 0.25


def recorded_end(directory: str, record: SessionRecord) -> State | None:
    """Return the keeper's last state, if it has an exit and the log is as long as it says."""
    state = load_state(directory)
    if state and state.exit and _log_reaches(directory, record.segment_bytes, state.exit.extent):
        return state
    return None


def declare_lost(directory: str, record: SessionRecord) -> State:
    """Record the end of a session whose keeper, or machine, died without doing so."""
    extent = measure_log(directory, record)
    end = Exit(code=-1, signal="", cause=Cause.LOST, time_ns=time.time_ns(), extent=extent)
    state = replace(load_state(directory) or State(record.rows, record.columns), exit=end)
    with suppress(OSError):
        save_state(directory, state)
    return state


def measure_log(directory: str, record: SessionRecord) -> Extent:
    """Return the log's extent. A log that cannot be read counts as empty."""
    try:
        return measure(directory, record.segment_bytes)
    except OSError as error:
        if shortage(error):
            raise
        log.error("unreadable output", extra={"session": record.id, "error": str(error)})
        return Extent()


def flush_directories(directories: list[str]) -> None:
    """Sync ended sessions to disk, in case of a power cut. Any may be deleted meanwhile."""
    for directory in map(Path, directories):
        with suppress(OSError):
            for path in (*directory.iterdir(), directory, directory.parent):
                if not path.is_socket():
                    sync_path(path)


def remove_directory(directory: str) -> bool:
    """Delete a directory. Return False if a shortage, such as of descriptors, prevented that."""
    try:
        for name in os.listdir(directory):
            try:
                os.unlink(f"{directory}/{name}")
            except IsADirectoryError:
                remove_tree(f"{directory}/{name}")
            except FileNotFoundError:
                continue
        os.rmdir(directory)
    except OSError as error:
        if shortage(error):
            return False
        if not isinstance(error, FileNotFoundError):
            log.error("cannot remove a session", extra={"path": directory, "error": str(error)})
    return True


def discard_directory(directory: str) -> None:
    """Delete a directory now or, during a shortage, as soon as the shortage is over."""
    if not remove_directory(directory):
        asyncio.get_running_loop().call_later(SHORTAGE_RETRY_SECONDS, discard_directory, directory)


def _log_reaches(directory: str, segment_bytes: int, extent: Extent) -> bool:
    if not extent.total_bytes:
        return True
    start = (extent.total_bytes - 1) // segment_bytes * segment_bytes
    try:
        return start + os.path.getsize(data_path(directory, start)) >= extent.total_bytes
    except OSError:
        return False
