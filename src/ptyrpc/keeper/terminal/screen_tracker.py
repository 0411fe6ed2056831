"""Tracking a session's screen with a terminal emulator, without slowing its output.

The emulator is fed from the log, and only when that is needed:

- when the output may hold a query, such as for the cursor's position, that the terminal must answer
- when somebody wants the screen or a terminal mode
- when it lags so far behind that it could not catch up quickly

It runs in short turns, so that the keeper can still act on a Kill while it works through costly
output.
"""

import re
import time
from collections import deque
from collections.abc import Callable

import re2

from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.terminal.checkpoint import save_checkpoint
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.keeper.terminal.lazy_emulator import MAX_SKIP_BYTES, LazyEmulator
from ptyrpc.keeper.terminal.plain import BYTE_PATTERNS
from ptyrpc.limits import MIB
from ptyrpc.output.log.format import SEGMENTS_KEPT, Extent
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.switches import MODE_SWITCH, RESET
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.protocol.state import Screen

MAX_LAG_BYTES = MIB
TURN_SECONDS = 0.01
_LAST_TURN_SECONDS = 0.1
_RETRY_SECONDS = 0.1

# This matches every sequence that the emulator may reply to, and some that it does not.
_QUERY = re2.compile(rb"\x1b(?:[Z\]P_]|\[[0-?]*[ -/]*[cnpqtux]|\[[0-?]*2048)", BYTE_PATTERNS)
# This matches a sequence that sets xterm's modifyOtherKeys to the level in its group, or turns it
# off, as a hard or soft reset also does. The emulator cannot tell level 1 from level 0.
_OTHER_KEYS = re.compile(rb"\x1b(?:\[>0*4;0*([1-3])m|\[>0*4(?:;0*)?m|\[>m|\[>0*4n|\[!p|c)")
_SCREEN_SWITCH = re.compile(MODE_SWITCH + b"|" + RESET)
_OTHER_CHARSET = re.compile(rb"\x1b[()][0A]")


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
        self._on_lag = on_lag
        # The lag stays well below what the log keeps, so that nothing is dropped before it is fed.
        # A flood that is being skipped may lag further, because a long skip costs no more.
        self._max_lag = min(MAX_LAG_BYTES, segment_bytes * SEGMENTS_KEPT // 2)
        self._max_skipping_lag = min(MAX_SKIP_BYTES // 2, segment_bytes * SEGMENTS_KEPT // 2)
        self._lazy = LazyEmulator(*size, on_reply)
        self._extent = Extent()
        # The emulator must be brought up to this position.
        self._due = 0
        # An escape sequence that the last batch of output left unfinished.
        self._carried = b""
        self._waiters: deque[tuple[int, Callable[[Emulator], None]]] = deque()
        self._turn_is_scheduled = False
        # The level of modifyOtherKeys, from 0 to 2. It is always up to date, so a key such as
        # Ctrl-C does not have to wait for the emulator.
        self.other_keys_level = 0
        self._is_alternate = self._has_other_charset = False

    @property
    def busy(self) -> bool:
        """Whether output that may hold a query is still to be emulated."""
        return self._lazy.position < self._due

    def on_output(self, data: bytes, extent: Extent) -> None:
        """Look at output that has just been stored, and schedule the emulator if it is needed."""
        data = self._carried + data
        self._carried = split_unfinished(data)[1]
        self._extent, end = extent, extent.total_bytes
        if not self._lazy.scan(data, end):
            if _QUERY.search(data):
                self._due = end
            if levels := _OTHER_KEYS.findall(data):
                self.other_keys_level = min(int(levels[-1] or 0), 2)
            if switches := _SCREEN_SWITCH.findall(data):
                self._is_alternate = switches[-1].endswith(b"h")
            self._has_other_charset |= bool(_OTHER_CHARSET.search(data))
        if self._lagging() and not self.busy:
            self._lazy.skip(self._view(), end)
        if self._lagging():
            self._due = max(self._due, end - self._max_lag // 2)
        if self.busy:
            self._schedule_turn()
            self._on_lag(self._lagging())

    def take_resets(self) -> bytes:
        """Return output that leaves the alternate screen and any other character set, if needed."""
        screen = b"\x1b[?1049l" if self._is_alternate else b""
        charset = b"\x1b(B\x1b)B\x0f" if self._has_other_charset else b""
        self._is_alternate = self._has_other_charset = False
        return screen + charset

    def when_current(self, action: Callable[[Emulator], None]) -> None:
        """Call `action` once the emulator has seen all output so far, and no more."""
        self._due = self._extent.total_bytes
        self._waiters.append((self._due, action))
        # However many requests arrive together, they get one turn before the loop has its own.
        if not self._turn_is_scheduled:
            self._schedule_turn()
            self._feed_for(TURN_SECONDS)

    def show(self, on_ready: Callable[[Callable[[], Screen]], None]) -> None:
        """Once the emulator is up to date, give `on_ready` a function that draws the screen."""
        self.when_current(lambda emulator: on_ready(lambda: emulator.screen(self._lazy.position)))

    def resize(self, rows: int, columns: int) -> None:
        def apply(emulator: Emulator) -> None:
            emulator.resize(rows, columns)
            # Of many resizes in a row, only the last is saved. A replay can repeat the others.
            if not self._waiters:
                save_checkpoint(self._directory, emulator, self._lazy.position, final=False)

        self.when_current(apply)

    def close(self) -> None:
        """Save a checkpoint for `replay_screen`. If the emulator never ran, the log is enough."""
        lazy = self._lazy
        if lazy.started or self.busy:
            self._due = self._extent.total_bytes
            self._feed_for(_LAST_TURN_SECONDS)
        if lazy.started:
            final = not (self.busy or self._waiters)
            save_checkpoint(self._directory, lazy.emulator, lazy.position, final=final)

    def _lagging(self) -> bool:
        lag = self._extent.total_bytes - self._lazy.position
        return lag > self._max_lag and (lag > self._max_skipping_lag or not self._lazy.is_skipping)

    def _view(self) -> LogView:
        return LogView(self._directory, self._segment_bytes, self._extent, pipes=False, final=False)

    def _schedule_turn(self, seconds: float = 0) -> None:
        self._turn_is_scheduled = True
        self._loop.after(seconds, self._take_turn)

    def _take_turn(self) -> None:
        self._turn_is_scheduled = False
        self._feed_for(TURN_SECONDS)

    def _feed_for(self, seconds: float) -> None:
        lazy, waiters = self._lazy, self._waiters
        deadline, pause = time.monotonic() + seconds, 0.0
        while waiters or self.busy:
            if waiters and waiters[0][0] <= lazy.position:
                waiters.popleft()[1](lazy.emulator)
            else:
                shown_at = waiters[0][0] if waiters else self._extent.total_bytes
                try:
                    lazy.advance(self._view(), min(self._due, shown_at), shown_at, deadline)
                except OSError:  # Reading the log needs a descriptor, and there may be none.
                    pause = _RETRY_SECONDS
            if pause or time.monotonic() > deadline:
                break
        if waiters or self.busy:
            self._schedule_turn(pause)
        self._on_lag(self.busy and self._lagging())
