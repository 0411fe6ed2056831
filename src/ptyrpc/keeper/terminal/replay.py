"""Rebuilding the screen of a session whose keeper has gone."""

import time
from collections.abc import Callable

from ptyrpc.keeper.terminal.checkpoint import load_checkpoint
from ptyrpc.keeper.terminal.lazy_emulator import LazyEmulator
from ptyrpc.keeper.terminal.screen_tracker import MAX_LAG_BYTES, TURN_SECONDS
from ptyrpc.limits import KIB
from ptyrpc.output.log.timeline import Size, SizeHistory, load_sizes
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.protocol.messages import Replay
from ptyrpc.protocol.state import Screen

_REPLAY_SECONDS = 10.0
# A keeper that was killed may have left no recent checkpoint. If the output since the last one
# takes longer than this to emulate, the replay goes on with only its last part.
_EXACT_SECONDS, _LAST_PART_BYTES = 3.0, 4 * MAX_LAG_BYTES
_BATCH_BYTES = 64 * KIB


def replay_screen(job: Replay, is_wanted: Callable[[], bool]) -> Screen:
    """Load the last checkpoint of the screen, and emulate the output and resizes that followed."""
    final = Size(job.extent.total_bytes, job.rows, job.columns)
    saved = load_checkpoint(job.directory)
    if saved and saved.lines and (saved.position, saved.rows, saved.columns) == final:
        return saved.screen()
    # A keeper from an older release recorded no sizes, but saved a checkpoint at each resize.
    history = SizeHistory(load_sizes(job.directory) or [final._replace(position=0)])
    start = max(saved.position if saved else 0, job.extent.first_position)
    first = history.at(start)
    lazy = LazyEmulator((saved or first).rows, (saved or first).columns, lambda reply: None, start)
    if saved:
        saved.restore(lazy.emulator)
        _resize(lazy, first)
    view = LogView(job.directory, job.segment_bytes, job.extent, pipes=False, final=True)
    _scan(lazy, view)
    began = time.monotonic()
    for size in [*history.between(start, final.position), final]:
        while lazy.position < size.position:
            now = time.monotonic()
            if now > began + _REPLAY_SECONDS or not is_wanted():
                _resize(lazy, final)
                return lazy.emulator.screen(lazy.position)
            if now > began + _EXACT_SECONDS:
                lazy.position = max(lazy.position, final.position - _LAST_PART_BYTES)
            lazy.advance(view, size.position, size.position, now + TURN_SECONDS)
        _resize(lazy, size)
    return lazy.emulator.screen(lazy.position)


def _resize(lazy: LazyEmulator, size: Size) -> None:
    # Even a resize to the same size has an effect: it ends synchronized output.
    if (lazy.emulator.rows, lazy.emulator.columns) != (size.rows, size.columns):
        lazy.emulator.resize(size.rows, size.columns)


def _scan(lazy: LazyEmulator, view: LogView) -> None:
    position, unfinished = lazy.position, b""
    while position < view.total_bytes:
        end = min(position + _BATCH_BYTES, view.total_bytes)
        try:
            data = unfinished + view.read(position, end)
        except Dropped:
            position, unfinished = view.first_position, b""
            continue
        lazy.scan(data, end)
        position, unfinished = end, split_unfinished(data)[1]
