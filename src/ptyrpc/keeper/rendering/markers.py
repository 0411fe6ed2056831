"""Markers: characters that carry through the emulator what its cells would otherwise lose.

They stand for a tab, a link's URL, and a backslash that only says that a row goes on. A marker
takes no room of its own, so every cursor move still lands where the program expects. It scrolls
with its cell, and goes when that cell is overwritten.
"""

import re

from ptyrpc.keeper.terminal.emulator import Emulator, Grid
from ptyrpc.limits import LINE_CHARACTERS
from ptyrpc.text import visible

_MAX_LINKS = 100_000
_MAX_LINK_TEXT_BYTES = 8 * LINE_CHARACTERS
_TAB_STOP = 8

# These are variation selectors that no font uses. Each attaches to the cell before the cursor.
_DIGITS = "".join(map(chr, range(0xE01E0, 0xE01EA)))
_TAB_AT_MARGIN, _GOES_ON, _LINK = "\U000e01ed", "\U000e01ee", "\U000e01ef"
# This private character, plus a tab's width, is put in the first empty cell that the tab covers.
_TAB = 0x10FF00

_TO_DIGITS, _FROM_DIGITS = (
    str.maketrans("0123456789", _DIGITS),
    str.maketrans(_DIGITS, "0123456789"),
)
_MARKER = re.compile(
    f"{_LINK}[{_DIGITS}]{{1,6}}|[{_TAB_AT_MARGIN}{_GOES_ON}]|[{chr(_TAB + 1)}-{chr(_TAB + 8)}] *"
)
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*[mK]")


class Markers:
    """Puts markers into an emulator, and turns them back into text."""

    def __init__(self, emulator: Emulator, grid: Grid) -> None:
        self._emulator = emulator
        self._grid = grid
        self._urls: list[bytes] = []
        self._numbers: dict[bytes, int] = {}
        # The open link's URL, and the output since it was opened.
        self.url = b""
        self._link_text = b""

    def on_output(self, data: bytes) -> None:
        if self.url and len(self._link_text) < _MAX_LINK_TEXT_BYTES:
            self._link_text += data

    def set_link(self, url: bytes) -> None:
        """End the open link, and start one to `url` unless that is empty."""
        if url == self.url:
            return
        text = _COLOUR.sub(b"", self._link_text).strip()
        if text and text != self.url and len(self._urls) < _MAX_LINKS:
            number = self._numbers.setdefault(self.url, len(self._urls))
            if number == len(self._urls):
                self._urls.append(self.url)
            self._put(_LINK + str(number).translate(_TO_DIGITS))
        self.url, self._link_text = url, b""

    def tab(self) -> None:
        row, column = self._grid.cursor
        width = min(_TAB_STOP - column % _TAB_STOP, self._emulator.columns - 1 - column)
        if width <= 0:
            self._put(_TAB_AT_MARGIN + "\t")
        elif self._grid.has_text(row, column):
            self._put("\t")
        else:
            self._put(chr(_TAB + width) + "\b\t")

    def mark_going_on(self) -> None:
        """Say that the backslash before the cursor joins its row to the next."""
        self._put(_GOES_ON)

    def to_text(self, line: str) -> tuple[str, bool]:
        """Return a line with its markers replaced, and whether the next line continues it."""
        if line.isascii():
            return line, False
        text, goes_on, rest = line.rpartition("\\" + _GOES_ON)
        if not goes_on or rest.strip(" "):
            text, goes_on = line, ""
        return _MARKER.sub(self._replace, text), bool(goes_on)

    def _replace(self, marker: re.Match[str]) -> str:
        kind, rest = marker[0][0], marker[0][1:]
        if kind == _LINK:
            number = int(rest.translate(_FROM_DIGITS))
            url = self._urls[number] if number < len(self._urls) else b""
            return f" ({visible(url.decode(errors='replace'))})"
        if kind in (_TAB_AT_MARGIN, _GOES_ON):
            return "\t" if kind == _TAB_AT_MARGIN else ""
        covered = ord(kind) - _TAB - 1
        # Text that was later written into the tab's cells has made it an ordinary gap.
        is_whole = len(rest) >= covered or marker.end() == len(marker.string)
        return "\t" + rest[covered:] if is_whole else " " + rest

    def _put(self, text: str) -> None:
        self._emulator.feed(text.encode())
