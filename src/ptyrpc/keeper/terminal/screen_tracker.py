"""Tracking a session's screen with a terminal emulator, without slowing its output.

The emulator is fed from the log, and only when that is needed:

- when the output may hold a query, such as for the cursor's position, that the terminal must answer
- when somebody wants the screen or a terminal mode
- when it lags so far behind that it could not catch up quickly

Output is "plain" if it has only text, colours and line erasures. Of a long stretch of plain output,
only the last lines are emulated, because the others have scrolled out of view. The emulator runs in
short turns, so that the keeper can still act on a Kill while it works through costly output.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import re2

from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.format import SEGMENTS_KEPT, Extent
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.protocol.state import SCREEN_FILE, Screen

MAX_LAG_BYTES = MIB
_SKIP_MARGIN = 64 * KIB
_READ_BYTES = 64 * KIB
_SLICE_BYTES = 2 * KIB
TURN_SECONDS = 0.01
_LAST_TURN_SECONDS = 0.1

_options = re2.Options()
_options.encoding = re2.Options.Encoding.LATIN1
_NOT_PLAIN = re2.compile(rb"\x1b(?:[^\[]|\[[0-9;:]*[^0-9;:mK])", _options)
# This matches every sequence that the emulator may reply to, and some that it does not.
_QUERY = re2.compile(rb"\x1b(?:[Z\]P_]|\[[0-?]*[ -/]*[cnpqtux]|\[[0-?]*2048)", _options)


class ScreenTracker:
    def __init__(
        self,
        loop: Loop,
        directory: str,
        segment_bytes: int,
        size: tuple[int, int],
        on_reply: Callable[[bytes], None],
        on_lag: Callable[[bool], None],
    ) -> None:
        """`on_reply` gets the answers to queries. `on_lag` says whether output should be paused."""
        self._loop = loop
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._rows, self._columns = size
        self._on_reply = on_reply
        self._on_lag = on_lag
        # The lag stays well below what the log keeps, so that nothing is dropped before it is fed.
        self._max_lag = min(MAX_LAG_BYTES, segment_bytes * SEGMENTS_KEPT // 2)
        self._emulator: Emulator | None = None
        self._extent = Extent()
        # The emulator has been fed up to the position `_fed`, and must be fed up to `_due`. All
        # output from `_plain_from` on is plain.
        self._fed = self._due = self._plain_from = 0
        # An escape sequence that the last batch of output left unfinished.
        self._carried = b""
        self._waiters: deque[tuple[int, Callable[[Emulator], None]]] = deque()

    @property
    def busy(self) -> bool:
        """Whether output that may hold a query is still to be emulated."""
        return self._fed < self._due

    def on_output(self, data: bytes, extent: Extent) -> None:
        """Look at output that has just been stored, and schedule the emulator if it is needed."""
        data = self._carried + data
        self._carried = split_unfinished(data)[1]
        if b"\x1b" in data and _NOT_PLAIN.search(data):
            self._skip_plain()
            self._plain_from = extent.total_bytes
            if _QUERY.search(data):
                self._due = extent.total_bytes
        self._extent = extent
        if self._lagging():
            self._skip_plain()
        if self._lagging():
            before_plain = self._fed < self._plain_from
            self._due = max(self._due, self._plain_from if before_plain else extent.total_bytes)
        if self.busy:
            self._loop.after(0, self._feed_for_a_turn)
            self._on_lag(self._lagging())

    def when_current(self, action: Callable[[Emulator], None]) -> None:
        """Call `action` once the emulator has seen all output so far, and no more."""
        self._skip_plain()
        self._due = self._extent.total_bytes
        self._waiters.append((self._due, action))
        self._feed_for_a_turn()

    def show(self, on_screen: Callable[[Screen], None]) -> None:
        self.when_current(lambda emulator: on_screen(emulator.screen(self._fed)))

    def resize(self, rows: int, columns: int) -> None:
        def apply(emulator: Emulator) -> None:
            self._rows, self._columns = rows, columns
            emulator.resize(rows, columns)
            self._save_checkpoint(emulator)

        self.when_current(apply)

    def close(self) -> None:
        """Save a checkpoint for `replay_screen`. If the emulator never ran, the log is enough."""
        if self._emulator or self.busy:
            self._skip_plain()
            self._due = self._extent.total_bytes
            self._feed_for_a_turn(_LAST_TURN_SECONDS)
        if self._emulator:
            self._save_checkpoint(self._emulator)

    def _lagging(self) -> bool:
        return self._extent.total_bytes - self._fed > self._max_lag

    def _view(self) -> LogView:
        return LogView(self._directory, self._segment_bytes, self._extent, pipes=False, final=False)

    def _skip_plain(self) -> None:
        end = self._extent.total_bytes
        start = end - max(_SKIP_MARGIN, 4 * self._rows * self._columns)
        if max(self._due, self._plain_from) <= self._fed < start:
            with suppress(Dropped):
                # With this many lines after it, all that was skipped has scrolled out of view.
                if self._view().read(start, end).count(b"\r\n") > 2 * self._rows:
                    self._fed = start

    def _feed_for_a_turn(self, seconds: float = TURN_SECONDS) -> None:
        self._emulator = self._emulator or Emulator(self._rows, self._columns, self._on_reply)
        deadline = time.monotonic() + seconds
        while True:
            while self._waiters and self._waiters[0][0] <= self._fed:
                self._waiters.popleft()[1](self._emulator)
            if not self.busy or time.monotonic() > deadline:
                break
            end = self._waiters[0][0] if self._waiters else self._due
            self._fed = feed_from_log(self._emulator, self._view(), self._fed, end, deadline)
        if self.busy:
            self._loop.after(0, self._feed_for_a_turn)
        self._on_lag(self.busy and self._lagging())

    def _save_checkpoint(self, emulator: Emulator) -> None:
        # If the disk is full the checkpoint is left unreadable, and `replay_screen` ignores it.
        with suppress(OSError):
            checkpoint = msgspec.json.encode(emulator.screen(self._fed))
            Path(self._directory, SCREEN_FILE).write_bytes(checkpoint)


def feed_from_log(
    emulator: Emulator, view: LogView, position: int, end: int, deadline: float
) -> int:
    """Feed the log from `position` to `end` or until `deadline`, and return how far that got."""
    while position < end:
        try:
            data = view.read(position, min(end, position + _READ_BYTES))
        except Dropped:
            position = max(position, view.first_position)
            continue
        for start in range(0, len(data), _SLICE_BYTES):
            piece = data[start : start + _SLICE_BYTES]
            emulator.feed(piece)
            position += len(piece)
            if time.monotonic() > deadline:
                return position
    return position
