"""Applying text, cursor moves and erasures to one line, as a terminal would."""

import re
import unicodedata
from functools import lru_cache

from ptyrpc.limits import MATCHED_LINE_CHARACTERS, SCREEN_SIDE

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_WIDTH = MATCHED_LINE_CHARACTERS
_TOKEN = re.compile(rf"(\x1b\[[0-9]*[CDGK]|{CONTROL.pattern})")
# These characters take one cell: Latin ones, and those that progress bars and spinners use.
_NARROW = r" -~\xa0-\u02ff\u2500-\u259f\u2800-\u28ff"
_ALL_NARROW = re.compile(rf"[{_NARROW}]*")
_NARROW_FRAMES = re.compile(rf"[\r{_NARROW}]*")
_WIPES = ("\r\x1b[K", "\r\x1b[0K", "\r\x1b[2K", "\x1b[2K\r", "\x1b[2K\x1b[1G", "\x1b[2K\x1b[G")
_MARKS_PER_CELL = 16


class LineEditor:
    """Builds one line from text whose only escape sequences are cursor moves and erasures.

    Most lines are only appended to, and are kept as a string. At the first cursor move the line
    becomes a list with a cell for each column. There a wide character or a tab is followed by an
    empty cell for each further column that it covers.
    """

    def __init__(self) -> None:
        self._plain = ""
        self._cells: list[str] | None = None
        self._column = 0
        self.overflowed = False

    def text(self) -> str:
        return self._plain if self._cells is None else "".join(self._cells)

    def write(self, text: str) -> None:
        if text.isprintable():
            self._print(text)
            return
        tokens = _TOKEN.split(_without_hidden_frames(text))
        self._print(tokens[0])
        for control, printed in zip(tokens[1::2], tokens[2::2], strict=True):
            self._apply_control(control)
            self._print(printed)

    def _apply_control(self, control: str) -> None:
        if control == "\r":
            self._move(0)
        elif control == "\b":
            self._move(self._cursor() - 1)
        elif len(control) > 1:
            number = int(control[2:-1] or 0)
            steps = min(max(number, 1), SCREEN_SIDE)
            match control[-1]:
                case "G":
                    self._move(steps - 1)
                case "C":
                    self._move(self._cursor() + steps)
                case "D":
                    self._move(self._cursor() - steps)
                case _ if number or self._cells is not None:
                    self._erase(number)

    def _cursor(self) -> int:
        self._as_cells()
        return self._column

    def _move(self, column: int) -> None:
        self._as_cells()
        self._column = max(column, 0)

    def _as_cells(self) -> list[str]:
        if self._cells is None:
            beyond = self._column - len(self._plain)
            self._cells, self._column = [], 0
            self._print(self._plain)
            self._plain = ""
            self._column += beyond
        return self._cells

    def _erase(self, mode: int) -> None:
        cells = self._as_cells()
        if mode == 0:
            self._split_wide(cells, self._column)
            del cells[self._column :]
            self.overflowed &= self._column >= _WIDTH
        elif mode == 2 or (mode == 1 and self._column + 1 >= len(cells)):
            cells.clear()
            self._column = min(self._column, SCREEN_SIDE)
            self.overflowed = False
        elif mode == 1:
            column = self._column
            self._column = max(0, column - SCREEN_SIDE)
            self._put(cells, " " * (column + 1 - self._column))
            self._column = column

    def _print(self, text: str) -> None:
        cells = self._cells
        if not text:
            return
        if self._column >= _WIDTH:
            self._column += len(text)
            self.overflowed = True
        elif cells is None:
            self._plain += text[: _WIDTH - self._column]
            self._column += len(text)
            self.overflowed = self._column > _WIDTH
        elif _ALL_NARROW.fullmatch(text):
            self._put(cells, text)
        else:
            for char in text:
                self._print_character(cells, char)

    def _print_character(self, cells: list[str], char: str) -> None:
        column = self._column
        width = 8 - column % 8 if char == "\t" else _width(char)
        if char == "\t" and column < len(cells):
            self._column += width  # A tab passes over text without erasing it.
        elif width == 0 and 0 < column <= len(cells) and len(cells[column - 1]) < _MARKS_PER_CELL:
            cells[column - 1] += char
        else:
            self._put(cells, [char] + [""] * (width - 1))

    def _put(self, cells: list[str], new: str | list[str]) -> None:
        start, end = self._column, self._column + len(new)
        self._column = end
        self.overflowed |= end > _WIDTH
        if start >= _WIDTH:
            return
        cells.extend(" " * (start - len(cells)))
        self._split_wide(cells, start)
        self._split_wide(cells, end)
        cells[start:end] = new[: _WIDTH - start]

    @staticmethod
    def _split_wide(cells: list[str], column: int) -> None:
        """Blank a wide character or tab that an edit at `column` would cut in two."""
        if column >= len(cells) or cells[column]:
            return
        start = end = column
        while not cells[start]:
            start -= 1
        while end < len(cells) and not cells[end]:
            end += 1
        cells[start:end] = " " * (end - start)


def _without_hidden_frames(text: str) -> str:
    """Drop the frames of a progress bar that later frames overwrite. The result looks the same."""
    text = text[max(0, *(text.rfind(wipe) for wipe in _WIPES)) :]
    first, last = text.find("\r"), text.rfind("\r")
    if first == last or not _NARROW_FRAMES.fullmatch(text, first, last):
        return text
    shown = ""
    for frame in reversed(text[first:last].split("\r")):
        if len(frame) > len(shown):
            shown += frame[len(shown) :]
    return f"{text[:first]}\r{shown}{text[last:]}"


@lru_cache(maxsize=4096)
def _width(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me", "Cf") and char != "\xad":
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
