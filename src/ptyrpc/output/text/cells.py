"""The cells of a terminal's row, and how many of them each character takes.

A row is a list with a string for each column. A wide character or a tab is followed by an empty
string for each further column that it covers, and a combining mark joins the cell before it.
"""

import re
import unicodedata

ZERO, NARROW, WIDE = "0", "1", "2"

_REMEMBERED_CHARACTERS = 16_384
# These characters take one cell: Latin ones, and those that progress bars and spinners use.
_USUALLY_NARROW = re.compile(r"[\r -~\xa0-\u02ff\u2500-\u259f\u2800-\u28ff]*")


class _Widths(dict[int, str]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        if len(self) >= _REMEMBERED_CHARACTERS:
            self.clear()
        char = chr(code)
        if char in "\t\r":
            width = char
        elif unicodedata.category(char) in ("Mn", "Me", "Cf") and char != "\xad":
            width = ZERO
        else:
            width = WIDE if unicodedata.east_asian_width(char) in ("W", "F") else NARROW
        self[code] = width
        return width


_WIDTHS = _Widths()


def widths(text: str) -> str:
    """Replace each character by ZERO, NARROW or WIDE. Tabs and carriage returns stay."""
    return text.translate(_WIDTHS)


def is_plainly_narrow(text: str) -> bool:
    """Check quickly for text that has only carriage returns and the usual narrow characters."""
    return _USUALLY_NARROW.fullmatch(text) is not None


def replace_cells(row: list[str], start: int, end: int, new: str | list[str]) -> None:
    """Replace the cells from `start` to `end`, and blank a wide character that this cuts in two."""
    row.extend(" " * (start - len(row)))
    _split_wide(row, start)
    _split_wide(row, end)
    row[start:end] = new


def _split_wide(row: list[str], column: int) -> None:
    if column >= len(row) or row[column]:
        return
    start = end = column
    while not row[start]:
        start -= 1
    while end < len(row) and not row[end]:
        end += 1
    row[start:end] = " " * (end - start)
