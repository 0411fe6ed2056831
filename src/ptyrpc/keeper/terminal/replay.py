"""Rebuilding the screen of a session whose keeper has gone."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.keeper.terminal.screen_tracker import MAX_LAG_BYTES, TURN_SECONDS, feed_from_log
from ptyrpc.output.log.view import LogView
from ptyrpc.protocol.messages import Replay
from ptyrpc.protocol.state import SCREEN_FILE, Screen

_REPLAY_SECONDS = 10.0


def replay_screen(job: Replay, is_wanted: Callable[[], bool]) -> Screen:
    """Load the last checkpoint of the screen, and emulate the output that came after it."""
    end = job.extent.total_bytes
    try:
        saved = msgspec.json.decode(Path(job.directory, SCREEN_FILE).read_bytes(), type=Screen)
    except (OSError, ValueError, msgspec.DecodeError):
        saved = Screen(job.rows, job.columns, 0, [], 0, 0, False, b"")
    if saved.lines and (saved.position, saved.rows, saved.columns) == (end, job.rows, job.columns):
        return saved
    emulator = Emulator(saved.rows, saved.columns, lambda reply: None)
    emulator.feed(saved.ansi)
    emulator.resize(job.rows, job.columns)
    view = LogView(job.directory, job.segment_bytes, job.extent, pipes=False, final=True)
    # A keeper's emulator never lags this far, so older output is in the checkpoint if it matters.
    position = max(saved.position, end - 4 * MAX_LAG_BYTES)
    deadline = time.monotonic() + _REPLAY_SECONDS
    while position < end and time.monotonic() < deadline and is_wanted():
        position = feed_from_log(emulator, view, position, end, time.monotonic() + TURN_SECONDS)
    return emulator.screen(position)
