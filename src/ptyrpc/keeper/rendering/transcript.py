"""A transcript: the lines that a terminal has shown, each in its last state.

Output is fed in stretches. After each, `take_stock` compares the screen's lines with what they were
before, and notes for each changed one which lines of the log have drawn it. A line that has
scrolled off the screen can never change again, so it is passed on, and the emulator forgets it.
"""

from collections import deque

from ptyrpc.keeper.rendering.frames import Frames
from ptyrpc.keeper.rendering.markers import Markers
from ptyrpc.keeper.terminal.emulator import Emulator, Grid
from ptyrpc.output.rendering.budget import RenderedLine, TextBudget

_ERASE_SCROLLBACK = b"\x1b[3J"
_BLANKS = " \t"


class Transcript:
    """Until `begin` is called, output only sets the scene, and none of it becomes text."""

    def __init__(self, rows: int, columns: int, offset: int, budget: TextBudget) -> None:
        self.emulator = Emulator(rows, columns, lambda reply: None)
        self.grid = Grid(self.emulator)
        self.markers = Markers(self.emulator, self.grid)
        self.budget = budget
        # The offset of the log's line that is being fed, and what it was at the last stock-taking.
        self.offset = self._last_offset = offset
        self._frames = Frames(budget)
        self._begun = False
        # The lines on the screen, with wrapped rows joined, and the index of the cursor's line.
        self._lines: list[RenderedLine] = []
        self._cursor = 0
        # The part of the top line that has scrolled off.
        self._scrolled_off = ""
        # What stood above the starting row. It is left out, up to the first line that has changed.
        self._old_lines: deque[str] = deque()
        self._old_rows = ""
        self._skips_blanks = False
        self._continued: RenderedLine | None = None
        # Since `watch_cursor`: the highest line that the cursor was in, and whether a clear came.
        self._highest = 0
        self._was_wiped = False

    @property
    def overflowed(self) -> bool:
        """Whether the text is already too long, so that no further output can change its head."""
        return self.budget.omitted is not None or len(self._scrolled_off) > self.budget.size

    def begin(self, *, skip_blanks: bool = False) -> None:
        """Make the cursor's row the first of the text."""
        self._scrolled_off = ""
        self.take_stock()
        self._old_lines = deque(line.text.rstrip(" ") for line in self._lines[: self._cursor])
        self._old_rows = self.rows_before_cursor()
        text = self._lines[self._cursor].text
        self._lines[self._cursor] = RenderedLine(text, self.offset, self.offset + 1)
        self._begun, self._skips_blanks = True, skip_blanks

    def rows_before_cursor(self) -> str:
        """Return the text of the rows that have wrapped onto the cursor's row."""
        return self._find_row(self.grid.cursor[0], self.grid.text_from(0).split("\n"))[1]

    def take_stock(self, *, in_order: bool = False) -> None:
        """`in_order` says that the stretch has changed lines only by newlines."""
        grid = self.grid
        texts = grid.text_from(0).split("\n")
        cursor, _ = self._find_row(grid.cursor[0], texts)
        top, scrolled_off = self._find_row(grid.scrollback_rows, texts)
        texts += [""] * (cursor + 1 - len(texts))
        texts[0] = self._scrolled_off + texts[0]
        lines = self._with_offsets(texts, cursor, in_order, 0 if self._begun else top)
        if self._begun:
            for line in lines[:top]:
                self._emit(line)
        self._lines, self._cursor = lines[top - len(texts) :], cursor - top
        self._highest = max(min(self._highest, cursor) - top, 0)
        self._last_offset = self.offset
        self._scrolled_off = self._shorten(("" if top else self._scrolled_off) + scrolled_off)
        if grid.scrollback_rows:
            self.emulator.feed(_ERASE_SCROLLBACK)

    def pass_on_long_line(self) -> None:
        """Pass on what has scrolled off of a very long line, before it would be shortened."""
        if len(self._scrolled_off) > self.budget.size:
            text, _ = self.markers.to_text(self._scrolled_off)
            self._frames.add(RenderedLine(text, self.offset, self.offset + 1))
            self._scrolled_off = ""

    def jump_to(self, offset: int) -> None:
        """Go on at a later line of the log, because the output in between has been skipped."""
        self.take_stock()
        self.offset = self._last_offset = offset

    def clear(self, sequence: bytes) -> None:
        """Feed a sequence that may clear the screen, and keep the text that it wipes."""
        self.take_stock()
        self.emulator.feed(sequence)
        if self.grid.text_from(0):
            return
        if self._begun:
            for line in self._lines[: self._last_with_text() + 1]:
                self._emit(line)
            self._frames.wipe()
        self._lines, self._scrolled_off, self._old_rows = [], "", ""
        self._old_lines.clear()
        self._cursor = self._highest = 0
        self._skips_blanks = self._was_wiped = True

    def finish(self) -> None:
        """Pass on the lines that are still on the screen."""
        self.markers.set_link(b"")
        self.take_stock()
        *ended, last = self._lines[: max(self._last_with_text(), self._cursor) + 1]
        for line in ended:
            self._emit(line)
        self._emit(last, is_last=True)
        self._frames.flush()

    def watch_cursor(self) -> None:
        self._highest, self._was_wiped = self._cursor, False

    def interrupt(self) -> int:
        """Stop before the output's end, and return the offset of the first line not passed on.

        What has been redrawn since `watch_cursor` is left out, because later output replaces it.
        """
        left_out = self._lines[self._highest :]
        if self._was_wiped and not self.overflowed:
            left_out += self._frames.held
        else:
            # A line that is too long is passed on unfinished, since the head may show its start.
            for line in self._lines[: max(self._highest, self.overflowed)]:
                self._emit(line)
            self._frames.flush()
        return min([self.offset, *(line.first for line in left_out)])

    def _find_row(self, row: int, texts: list[str]) -> tuple[int, str]:
        """Return the index in `texts` of a row's line, and that line's text before the row."""
        if row == 0:
            return 0, ""
        if rest := self.grid.text_from(row):
            index = max(len(texts) - 1 - rest.count("\n"), 0)
            return index, texts[index].removesuffix(rest.partition("\n")[0])
        last_row = self.grid.text_from(0, join_wrapped=False).count("\n")
        return len(texts) - 1 + row - last_row, ""

    def _with_offsets(
        self, texts: list[str], cursor: int, in_order: bool, start: int
    ) -> list[RenderedLine]:
        """Return the lines from index `start` on, each with the offsets at which it was drawn."""
        old, first, stop = self._lines, self._last_offset, self.offset + 1
        in_order &= cursor - self._cursor == self.offset - first
        lines = []
        for index, text in enumerate(texts[start:], start):
            if in_order and self._cursor <= index <= cursor:
                offset = first + index - self._cursor
                lines.append(RenderedLine(text, offset, offset + 1))
            elif index < len(old) and old[index].text == text:
                lines.append(old[index])
            else:
                lines.append(RenderedLine(text, first, stop))
        return lines

    def _last_with_text(self) -> int:
        with_text = (index for index, line in enumerate(self._lines) if line.text.strip(" "))
        return max(with_text, default=-1)

    def _emit(self, line: RenderedLine, *, is_last: bool = False) -> None:
        text, first, stop = line
        if self._old_lines:
            if self._old_lines.popleft() == text.rstrip(" "):
                return
            self._old_lines.clear()
        else:
            text = text.removeprefix(self._old_rows)
        self._old_rows = ""
        text, goes_on = self.markers.to_text(text)
        if start := self._continued:
            text, first, stop = start.text + text, min(start.first, first), max(start.stop, stop)
            self._continued = None
        if goes_on and not is_last:
            self._continued = RenderedLine(self._shorten(text), first, stop)
            return
        trimmed = text.rstrip(_BLANKS)
        if trimmed or not (is_last or self._skips_blanks):
            self._skips_blanks = False
            # An unfinished line, such as a prompt, keeps its trailing spaces.
            self._frames.add(RenderedLine(text if is_last else trimmed + "\n", first, stop))

    def _shorten(self, text: str) -> str:
        """Drop the middle of a line that is so long that the budget could never show it."""
        kept = 2 * self.budget.size
        return text if len(text) <= 2 * kept else text[:kept] + text[-kept:]
