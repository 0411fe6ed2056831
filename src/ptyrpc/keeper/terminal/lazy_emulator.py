"""Feeding an emulator from the log, and skipping the output that cannot affect the screen.

In a long stretch of plain output (see `plain`), the emulator is fed until its cursor is on the row
that scrolls. It then jumps to a carriage return near the end, and is given the pen that the skipped
part left. Enough lines follow that point to replace the screen and the scrollback, so the result is
the same as if every byte had been fed.
"""

import re
import time
import unicodedata
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import re2

from ptyrpc.keeper.terminal.emulator import SCROLLBACK_ROWS, Emulator
from ptyrpc.keeper.terminal.plain import BYTE_PATTERNS, PlainScanner
from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.view import Dropped, LogView

_MIN_SKIP_BYTES = 8 * KIB
# This bounds the time and memory that one skip can take.
MAX_SKIP_BYTES = 8 * MIB
_FIRST_TAIL_BYTES, _MAX_TAIL_BYTES = 4 * KIB, 512 * KIB
_READ_BYTES = 16 * KIB
_BYTES_BETWEEN_TRIES = 2 * KIB

_NO_TEXT = re2.compile(rb"(?:[\x00-\x1a\x1c-\x1f]|\x1b\[[0-9;:]*[mK])*", BYTE_PATTERNS)
_SEQUENCE_OR_TEXT = re.compile(rb"\x1b\[[0-9;:]*[mK]?|([^\x00-\x1f]+)")


class LazyEmulator:
    """An emulator that has seen the output up to `position`, and is created when first needed."""

    def __init__(
        self, rows: int, columns: int, on_reply: Callable[[bytes], None], position: int = 0
    ) -> None:
        self._first_size = rows, columns
        self._on_reply = on_reply
        self._emulator: Emulator | None = None
        self._scanner = PlainScanner()
        self.position = position
        # The plain stretches that are still ahead, as [start, end]. Only the last can be short.
        self._stretches = deque([[position, position]])
        # A skip has been found impossible, and is not tried again before this position.
        self._next_try = 0
        # Where the last skip ended. Another can start there, with no need to ask the emulator.
        self._landed_at = -1

    @property
    def started(self) -> bool:
        return self._emulator is not None

    @property
    def is_skipping(self) -> bool:
        """Whether the last move was a skip, and all the output since then is plain."""
        return self._stretches[-1][0] <= self.position == self._landed_at

    @property
    def emulator(self) -> Emulator:
        self._emulator = self._emulator or Emulator(*self._first_size, self._on_reply)
        return self._emulator

    def scan(self, data: bytes, end: int) -> bool:
        """Note the next batch of output, which ends at `end`, and return whether it is plain.

        `data` must start with any escape sequence that the previous batch left unfinished.
        """
        last = self._stretches[-1]
        if plain := self._scanner.is_plain(data, end):
            last[1] = end
        elif last[1] - last[0] < _MIN_SKIP_BYTES:
            last[:] = end, end
        else:
            self._stretches.append([end, end])
        return plain

    def advance(self, view: LogView, goal: int, shown_at: int, deadline: float) -> None:
        """Move on to `goal`, or for as long as `deadline` allows.

        The screen will not be looked at or resized before the position `shown_at`. A skip relies on
        that, and may go past `goal`.
        """
        while self.position < goal:
            try:
                if not self.skip(view, shown_at):
                    self._feed(view, goal, deadline)
            except Dropped:
                self.position = max(self.position, view.first_position)
            if time.monotonic() > deadline:
                return

    def skip(self, view: LogView, shown_at: int) -> bool:
        """Jump over plain output if that is possible here, and return whether it was."""
        stretches, start = self._stretches, self.position
        while len(stretches) > 1 and stretches[0][1] <= start:
            stretches.popleft()
        end = min(stretches[0][1], shown_at, start + MAX_SKIP_BYTES)
        if start < max(stretches[0][0], self._next_try) or end - start < _MIN_SKIP_BYTES:
            return False
        if self._emulator and start != self._landed_at and not self._emulator.scrolls_text_away():
            return False
        with suppress(Dropped, OSError):
            if (landing := self._landing(view, end)) is not None:
                pen = self._scanner.pen_changes(view.read, start, landing)
                if pen is not None:
                    if pen:
                        self.emulator.feed(pen)
                    self.position = self._landed_at = landing
                    return True
        self._next_try = end
        return False

    def _landing(self, view: LogView, end: int) -> int | None:
        """Return the position of a carriage return that has enough lines between it and `end`."""
        rows = self._emulator.rows if self._emulator else self._first_size[0]
        # A new emulator needs one screenful to reach its last row, and another to replace its rows.
        lines = rows + max(rows, SCROLLBACK_ROWS)
        start, size, found = end, _FIRST_TAIL_BYTES, 0
        while found <= lines:
            start = max(start - size, self.position)
            if start == self.position or end - start > _MAX_TAIL_BYTES:
                return None
            # This is quicker than `count`, above all for long lines.
            found += size - len(view.read(start, start + size).replace(b"\n", b""))
            # The next read aims at the missing lines, from the average length of those so far.
            missing = (end - start) * (lines + 8 - found) // max(found, 1)
            size = min(max(missing, _FIRST_TAIL_BYTES), 8 * (end - start))
        # The carriage return makes the cursor's column independent of what was skipped.
        first = max(self.position, start - _FIRST_TAIL_BYTES)
        before = view.read(first, start)
        landing = first + before.rfind(b"\r")
        if landing < first or landing == self.position:
            return None
        # The emulator remembers the last character, for REP, and a single shift waits for the next
        # one. So if any text is skipped, some more has to follow.
        follows = before[landing - first :] + view.read(start, start + _FIRST_TAIL_BYTES)
        if _fills_a_cell(follows) or _NO_TEXT.fullmatch(view.read(self.position, landing)):
            return landing
        return None

    def _feed(self, view: LogView, goal: int, deadline: float) -> None:
        """Feed some output. Where a skip may soon be possible, stop at the end of a line."""
        plain_from, plain_to = self._stretches[0]
        if max(plain_from, self._next_try) <= self.position < plain_to - _MIN_SKIP_BYTES:
            data = view.read(self.position, min(goal, self.position + _BYTES_BETWEEN_TRIES))
            data = data[: data.rfind(b"\n") + 1] or data
        else:
            data = view.read(self.position, min(goal, self.position + _READ_BYTES))
        first, fed = self.position, 0
        while fed < len(data):
            fed = self.emulator.feed_briefly(data, fed)
            self.position = first + fed
            if time.monotonic() > deadline:
                return


def _fills_a_cell(plain: bytes) -> bool:
    """Return whether plain output has a character that is neither a control nor a mark."""
    texts = (found[1] for found in _SEQUENCE_OR_TEXT.finditer(plain) if found[1])
    chars = (char for text in texts for char in text.decode(errors="ignore"))
    return any(unicodedata.category(char)[0] not in "CM" for char in chars)
