"""Applying text, cursor moves and erasures to one line, as a terminal would."""

import re
import sys
from collections.abc import Callable

from ptyrpc.limits import MATCHED_LINE_CHARACTERS, SCREEN_SIDE
from ptyrpc.output.text.cells import NARROW, WIDE, ZERO, is_plainly_narrow, replace_cells, widths
from ptyrpc.output.text.escapes import EDIT
from ptyrpc.output.text.frames import without_hidden_frames

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_LIMIT = MATCHED_LINE_CHARACTERS
_TOKEN = re.compile(rf"(\x1b\[{EDIT}|{CONTROL.pattern})")
_RUN = re.compile(f"{NARROW}+|{WIDE}+|{ZERO}+|\t")
_MARKS_PER_CELL = 16
# This is far below the limit of a line, so that repeats cannot crowd out the text after them.
_REPEATS_PER_LINE = 65_536
_REFLOWED_ROWS = 100
_ROW_OVERHEAD = 80
_PIECE_CHARACTERS = 16_384
# This stands in each cell that was written before the editor's first text.
_EARLIER = "\0"


class LineEditor:
    """Builds one line from text whose only escape sequences are those of `EDIT`.

    Most lines are only appended to, and are kept as a string. At the first cursor move the line is
    laid out in rows of cells, as the terminal has wrapped it. After a character in a row's last
    column, the cursor counts as being beyond it, and the row wraps only if more text follows.
    """

    def __init__(self, columns: int = 0, first_column: Callable[[int], int] | None = None) -> None:
        """With 0 `columns`, as on a pipe, the line is one endless row.

        If the line has begun already, `first_column` gives the cursor's column for a width. It is
        called only when the cursor moves.
        """
        self._columns = columns
        self._first_column = first_column
        self._wraps = columns > 0
        # The text that is not laid out in rows. It is all of the line until the cursor moves.
        self._plain = ""
        # The cursor's row is `_cells`. To save memory, others are strings unless they have a tab.
        self._rows: list[str | list[str]] = []
        self._cells: list[str] = []
        self._row = self._column = self._plain_cells = 0
        self._repeatable, self._repeats_left = "", _REPEATS_PER_LINE
        self._return_due = self._just_wrapped = False
        self.overflowed = False

    @property
    def held_bytes(self) -> int:
        """About how much memory the line takes."""
        rows = len(self._rows) * (_ROW_OVERHEAD + 8 * self._columns)
        return sys.getsizeof(self._plain) + rows + 8 * len(self._cells)

    def text(self) -> str:
        text = self._plain + _joined(self._rows)
        return text.strip(_EARLIER).replace(_EARLIER, " ") if self._first_column else text

    def column(self) -> int:
        self._lay_out()
        return 0 if self._return_due else self._column

    def write(self, text: str) -> None:
        # A final carriage return is put off, as it is usually just the start of a line ending.
        text, ends_in_return = text.rstrip("\r"), text.endswith("\r")
        if text and self._return_due:
            text, self._return_due = "\r" + text, False
        self._return_due |= ends_in_return
        if text.isprintable():
            self._print(text)
            return
        tokens = _TOKEN.split(without_hidden_frames(text, self._columns))
        self._print(tokens[0])
        for control, printed in zip(tokens[1::2], tokens[2::2], strict=True):
            self._apply_control(control)
            self._print(printed)

    def resize(self, columns: int) -> None:
        """Change the width, and wrap the line's last rows anew."""
        if columns == self._columns:
            return
        if self._return_due:
            self._return_due = False
            self._apply_control("\r")
        if not self._rows or self.overflowed:
            self._columns = columns
            return
        rows, row, column = self._rows, self._row, self._column
        first = max(0, row - _REFLOWED_ROWS)
        before = _joined([*rows[first:row], self._cells[:column]])
        after = _joined([self._cells[column:], *rows[row + 1 :]])
        beyond = max(0, column - len(self._cells))
        self._settle(first)
        self._columns = columns
        self._start_rows(before)
        row, column = self._row, self._column
        self._print_cells(after)
        if column >= columns and row < self._row:
            row, column = row + 1, 0
        self._enter_row(row)
        self._column = min(column + beyond, columns - 1) if beyond else column
        self._just_wrapped = False

    def _apply_control(self, control: str) -> None:
        if self.overflowed and self._columns:
            return  # The cursor is in a row that is not kept.
        if control[-1] == "b":
            repeats = self._repeatable * min(_count(control), self._repeats_left)
            self._repeats_left -= len(repeats)
            self._print(repeats)
            return
        self._repeatable = ""
        if control == "\r":
            self._lay_out()
            self._drop_padding()
            self._move(0)
        elif control == "\b":
            self._move(self._cursor() - 1)
        elif len(control) > 1:
            self._apply_sequence(control)

    def _apply_sequence(self, sequence: str) -> None:
        match sequence[-1]:
            case "G":
                self._move(_count(sequence) - 1)
            case "C":
                self._move(self._cursor() + _count(sequence))
            case "D":
                self._move(self._cursor() - _count(sequence))
            case "A" if self._columns:
                self._move_to_row(-_count(sequence))
            case "B" if self._rows:
                self._move_to_row(_count(sequence))
            case "h" | "l" if self._columns:
                self._lay_out()
                self._wraps = sequence[-1] == "h"
            case "K" if mode := int(sequence[2:-1] or 0):
                self._erase_backwards(mode)
            case "K" | "J" | "X" | "P" | "@" if self._rows:
                self._edit_forwards(sequence[-1], _count(sequence))

    # Moving the cursor

    def _cursor(self) -> int:
        self._lay_out()
        return min(self._column, self._columns - 1) if self._wraps else self._column

    def _move(self, column: int) -> None:
        self._lay_out()
        self._column = max(min(column, self._columns - 1) if self._columns else column, 0)
        self._just_wrapped = False

    def _move_to_row(self, steps: int) -> None:
        """Move up or down, as far as this line's own rows go."""
        self._lay_out()
        last = len(self._rows) - 1
        row = min(max(self._row + steps, last - SCREEN_SIDE, 0), last)
        if row != self._row:
            self._enter_row(row)
            self._move(self._column)

    def _enter_row(self, row: int) -> None:
        rows, left = self._rows, "".join(self._cells)
        if rows and "\t" not in left:
            rows[self._row] = left
        if row == len(rows):
            rows.append("")
        entered = rows[row]
        rows[row] = self._cells = [] if isinstance(entered, str) else entered
        self._row = row
        if entered and isinstance(entered, str):
            column, wraps, self._column, self._wraps = self._column, self._wraps, 0, False
            self._print_cells(entered)
            self._column, self._wraps = column, wraps

    def _settle(self, count: int) -> None:
        """Turn the first `count` rows into plain text, which the cursor can no longer reach."""
        self._plain += _joined(self._rows[:count])
        self._plain_cells += count * self._columns
        self._row -= count
        del self._rows[:count]

    def _lay_out(self) -> None:
        if self._rows:
            return
        text, self._plain = self._plain, ""
        beyond = self._column - len(text)
        earlier = _EARLIER * self._first_column(self._columns) if self._first_column else ""
        self._start_rows(earlier + text)
        self._column += beyond

    def _start_rows(self, text: str) -> None:
        self._rows, self._column = [], 0
        self._enter_row(0)
        self._print_cells(text)

    def _drop_padding(self) -> None:
        """Shorten spaces to one, if they were only printed in order to reach the next row.

        That is how zsh and fish start a prompt after output that has no final newline.
        """
        if self._just_wrapped and self._row + 1 == len(self._rows) and set(self._cells) == {" "}:
            self._settle(self._row)
            self._plain = self._plain.rstrip(" ") + " "
            self._start_rows("")

    # Erasing

    def _edit_forwards(self, kind: str, count: int) -> None:
        """Erase, delete or insert cells at the cursor.

        After a row's last character a terminal would erase that character. Here it is kept, because
        programs such as gcc and grep erase after every colour, wherever the row happens to end.
        """
        cells, column = self._cells, self._column
        if kind == "J":
            del self._rows[self._row + 1 :]
        if column >= len(cells):
            return
        if kind in "KJ" or (kind == "X" and column + count >= len(cells)):
            replace_cells(cells, column, len(cells), "")
            self.overflowed = False
        elif kind == "@":
            replace_cells(cells, column, column, " " * count)
            if len(cells) > (room := self._columns or _LIMIT):
                replace_cells(cells, room, len(cells), "")
        else:
            replace_cells(cells, column, column + count, " " * count if kind == "X" else "")

    def _erase_backwards(self, mode: int) -> None:
        if mode > 2:
            return
        column = self._cursor()
        if mode == 2 or column + 1 >= len(self._cells):
            self._cells.clear()
            self._move(min(column, SCREEN_SIDE))
            self.overflowed = False
        else:
            start = max(0, column - SCREEN_SIDE)
            replace_cells(self._cells, start, column + 1, " " * (column + 1 - start))

    # Printing

    def _print(self, text: str) -> None:
        if not text or (self.overflowed and self._columns):
            return
        if base := text[-1] if text.isascii() else _last_with_width(text):
            self._repeatable = base.strip("\t")
        if self._rows:
            self._print_cells(text)
        else:
            self._plain += text[: max(0, _LIMIT - self._column)]
            self._column += len(text)
            self.overflowed = self._column > _LIMIT

    def _print_cells(self, text: str) -> None:
        for start in range(0, len(text), _PIECE_CHARACTERS):
            if not (self.overflowed and self._columns):
                self._print_piece(text[start : start + _PIECE_CHARACTERS])

    def _print_piece(self, text: str) -> None:
        # A row on a terminal is short, so there its cells need not be interned.
        if is_plainly_narrow(text) and (self._columns or text.isascii()):
            self._print_run(text, 1)
            return
        for run in _RUN.finditer(widths(text)):
            characters, width = text[run.start() : run.end()], run[0][0]
            # Interning lets equal cells share one string.
            if width == NARROW:
                self._print_run(list(map(sys.intern, characters)), 1)
            elif width == WIDE:
                cells = [""] * (2 * len(characters))
                cells[::2] = map(sys.intern, characters)
                self._print_run(cells, 2)
            elif width == ZERO:
                self._attach(characters)
            else:
                self._print_tab()

    def _print_run(self, cells: str | list[str], width: int) -> None:
        """Print the cells of characters that all have one `width`, and wrap where they need to."""
        if not self._wraps or self._column + len(cells) <= self._columns:
            self._put(cells)
            return
        done = max(0, self._columns - self._column) // width * width
        self._put(cells[:done])
        step = max(self._columns // width, 1) * width
        while done < len(cells):
            if self._column < len(self._cells):  # A wide character does not fit in the last cell.
                replace_cells(self._cells, self._column, len(self._cells), "")
            room = (_LIMIT - self._plain_cells) // self._columns - self._row - 1
            if room <= 0:
                self.overflowed = True
                return
            row = self._row + 1
            if row == len(self._rows):
                starts = range(done, len(cells) - step, step)[: room - 1]
                full = (cells[start : start + step] for start in starts)
                self._rows += full if isinstance(cells, str) else map("".join, full)
                row, done = len(self._rows), done + len(starts) * step
            self._enter_row(row)
            self._column, self._just_wrapped = 0, True
            self._put(cells[done : done + step])
            done += step
        if self._row > 2 * SCREEN_SIDE and self._row + 1 == len(self._rows):
            self._settle(self._row - SCREEN_SIDE - _REFLOWED_ROWS)

    def _print_tab(self) -> None:
        column = self._column
        stop = column + 8 - column % 8
        stop = min(stop, self._columns - 1) if self._wraps else stop
        if stop > column and column < len(self._cells):
            self._column = stop  # A tab passes over text without erasing it.
        elif stop > column:
            self._put(["\t"] + [""] * (stop - column - 1))
        elif column >= len(self._cells):
            self._attach("\t")

    def _attach(self, marks: str) -> None:
        """Add characters that take no column to the one before the cursor."""
        cells, column = self._cells, self._column - 1
        if 0 <= column < len(cells):
            while not cells[column]:
                column -= 1
            cells[column] = (cells[column] + marks)[:_MARKS_PER_CELL]

    def _put(self, cells: str | list[str]) -> None:
        start = self._column
        self._column += len(cells)
        self.overflowed |= self._column > _LIMIT
        if cells and start < _LIMIT:
            replace_cells(self._cells, start, self._column, cells[: _LIMIT - start])


def _count(sequence: str) -> int:
    return min(max(int(sequence[2:-1] or 0), 1), SCREEN_SIDE)


def _joined(rows: list[str | list[str]]) -> str:
    return "".join([row if isinstance(row, str) else "".join(row) for row in rows])


def _last_with_width(text: str) -> str:
    return text[-1] if widths(text[-1]) != ZERO else text[: len(widths(text).rstrip(ZERO))][-1:]
