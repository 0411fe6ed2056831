"""Keeping a session's screen, at as little cost to its output as can be.

The emulator is fed from the log, and lazily: when the output may hold a query, when somebody
wants the screen, or when it lags too far to answer in time. A long stretch of plain output (text,
colours, line erasures) is skipped up to the lines that are still in view. The feeding is done in
slices, so that a costly sequence never keeps the keeper from a Kill.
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
from ptyrpc.protocol.messages import Replay
from ptyrpc.protocol.state import SCREEN_FILE, Screen

_MOST_LAG = MIB
_SKIP_MARGIN = 64 * KIB
_READ_BYTES = 64 * KIB
_SLICE_BYTES = 2 * KIB
_TURN_SECONDS = 0.01
_LAST_TURN_SECONDS = 0.1
_REPLAY_SECONDS = 10.0

_options = re2.Options()
_options.encoding = re2.Options.Encoding.LATIN1
_NOT_PLAIN = re2.compile(rb"\x1b(?:[^\[]|\[[0-9;:]*[^0-9;:mK])", _options)
# Every sequence that the emulator may reply to, and some more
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
        self._loop = loop
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._rows, self._columns = size
        self._on_reply = on_reply
        self._on_lag = on_lag
        # Well inside what the log keeps, so that nothing is dropped before it is fed.
        self._most_lag = min(_MOST_LAG, segment_bytes * SEGMENTS_KEPT // 2)
        self._emulator: Emulator | None = None
        self._extent = Extent()
        # Positions: how far the emulator is, how far it must get, and where plain output began
        self._fed = self._due = self._plain_from = 0
        self._carried = b""
        self._waiters: deque[tuple[int, Callable[[Emulator], None]]] = deque()

    @property
    def busy(self) -> bool:
        """Whether output that may hold a query is still to be emulated."""
        return self._fed < self._due

    def note(self, data: bytes, extent: Extent) -> None:
        """Take note of output that has just been stored."""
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
            self._loop.after(0, self._work)
            self._on_lag(self._lagging())

    def when_current(self, action: Callable[[Emulator], None]) -> None:
        """Call `action` once the emulator has seen all output so far, and no more."""
        self._skip_plain()
        self._due = self._extent.total_bytes
        self._waiters.append((self._due, action))
        self._work()

    def show(self, on_screen: Callable[[Screen], None]) -> None:
        self.when_current(lambda emulator: on_screen(emulator.screen(self._fed)))

    def resize(self, rows: int, columns: int) -> None:
        def apply(emulator: Emulator) -> None:
            self._rows, self._columns = rows, columns
            emulator.resize(rows, columns)
            self._save(emulator)

        self.when_current(apply)

    def close(self) -> None:
        """Leave a checkpoint for `replay`. With no emulator yet, the log alone is enough."""
        if self._emulator or self.busy:
            self._skip_plain()
            self._due = self._extent.total_bytes
            self._work(_LAST_TURN_SECONDS)
        if self._emulator:
            self._save(self._emulator)

    def _lagging(self) -> bool:
        return self._extent.total_bytes - self._fed > self._most_lag

    def _view(self) -> LogView:
        return LogView(self._directory, self._segment_bytes, self._extent, pipes=False, final=False)

    def _skip_plain(self) -> None:
        end = self._extent.total_bytes
        start = end - max(_SKIP_MARGIN, 4 * self._rows * self._columns)
        if max(self._due, self._plain_from) <= self._fed < start:
            with suppress(Dropped):
                # So many lines scroll away whatever the skipped ones would have drawn.
                if self._view().read(start, end).count(b"\r\n") > 2 * self._rows:
                    self._fed = start

    def _work(self, seconds: float = _TURN_SECONDS) -> None:
        self._emulator = self._emulator or Emulator(self._rows, self._columns, self._on_reply)
        deadline = time.monotonic() + seconds
        while True:
            while self._waiters and self._waiters[0][0] <= self._fed:
                self._waiters.popleft()[1](self._emulator)
            if not self.busy or time.monotonic() > deadline:
                break
            end = self._waiters[0][0] if self._waiters else self._due
            self._fed = _feed(self._emulator, self._view(), self._fed, end, deadline)
        if self.busy:
            self._loop.after(0, self._work)
        self._on_lag(self.busy and self._lagging())

    def _save(self, emulator: Emulator) -> None:
        # A checkpoint that the disk refuses or tears is unreadable, and then passed over.
        with suppress(OSError):
            checkpoint = msgspec.json.encode(emulator.screen(self._fed))
            Path(self._directory, SCREEN_FILE).write_bytes(checkpoint)


def replay(job: Replay, is_wanted: Callable[[], bool]) -> Screen:
    """An ended session's screen, from its last checkpoint and the output after that."""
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
    # A keeper that ended in order would have emulated anything older that still shows.
    position = max(saved.position, end - 4 * _MOST_LAG)
    deadline = time.monotonic() + _REPLAY_SECONDS
    while position < end and time.monotonic() < deadline and is_wanted():
        position = _feed(emulator, view, position, end, time.monotonic() + _TURN_SECONDS)
    return emulator.screen(position)


def _feed(emulator: Emulator, view: LogView, position: int, end: int, deadline: float) -> int:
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
