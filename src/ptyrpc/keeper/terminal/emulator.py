"""The terminal emulator. This is the only module that uses pyghostty.

It calls pyghostty's C layer directly, and so that package's version is pinned.
"""

import re
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import union_fn
from pyghostty.core import init_sized, read_buf

from ptyrpc.limits import KIB, MIB
from ptyrpc.protocol.state import Screen

# At least this many rows that have scrolled off are kept. A terminal that grows shows them again.
SCROLLBACK_ROWS = 200
# Ghostty drops old rows a page at a time, and a page has at most this many cells.
_PAGE_CELLS = 48_000
# A snapshot can hold an unfinished escape sequence of up to this size.
_UNFINISHED_BYTES = MIB

# The emulator answers colour queries only if it has been given default colours.
_FOREGROUND, _BACKGROUND = (229, 229, 229), (0, 0, 0)
_CELL_WIDTH, _CELL_HEIGHT = 8, 16
_APPLICATION_CURSOR, _SIDE_MARGIN_MODE, _BRACKETED_PASTE = 1, 69, 2004
_REVERSE_WRAP_MODES = (45, 1045)
_BLANK_SCREEN = b"\x1b[0m\x1b[r\x1b[H\x1b[2J"
# Keys are sent as xterm sends them. The reply that offers the kitty keyboard protocol is dropped.
_KITTY_KEYBOARD_REPLY = re.compile(rb"\x1b\[\?[0-9]+u")
# This matches every sequence that sets, resets or restores column mode, and a few others.
_COLUMN_MODE = re.compile(rb"\x1b\[\?[^\x1b@-~3]*+3[^\x1b@-~]*+[hlr]")
_SCROLL_REGION = re.compile(rb"\x1b\[[0-9]+;([0-9]+)r")
_SIDE_MARGINS = re.compile(rb"\x1b\[[0-9]+;[0-9]+s")

# One byte can make the emulator move every cell, and each character that REP repeats can make it
# move every row. `feed_briefly` allows this many such moves, which take about 50 ms at worst.
_BRIEF_CELL_MOVES, _BRIEF_ROW_MOVES = 16_000_000, 1_000_000
_BRIEF_BYTES = 2 * KIB
_MAX_REPEATS = 65_535
_NOT_A_COLOUR = re.compile(rb"\x1b(?!\[[0-9;:]*+m)|\Z")
# These match up to the last byte of every REP, from its start or from somewhere inside it.
_REST_OF_REPEAT = re.compile(rb"[^\x1b@-Z\\-~]*+(?=b)")
_REPEAT = re.compile(rb"\x1b" + _REST_OF_REPEAT.pattern)
_REPEAT_COUNT = re.compile(rb"\x1b\[0*+([0-9]{1,6})[0-9]*")


class Emulator:
    """A screen whose size only `resize` changes, so that it always agrees with the terminal's."""

    def __init__(self, rows: int, columns: int, on_reply: Callable[[bytes], None]) -> None:
        self.rows, self.columns = rows, columns
        self._on_reply = on_reply
        self._limits_scrollback = True
        self._terminal = Terminal(columns, rows, fg=_FOREGROUND, bg=_BACKGROUND)
        self._size_callback = ffi.callback("GhosttyTerminalSizeFn", self._report_size)
        self._configure()

    def feed(self, data: bytes) -> None:
        """Emulate output.

        Column mode (DECCOLM) clears the screen and makes it 80 or 132 columns wide. The width is
        put back straight after that sequence, so the result is the same however output is split.
        """
        start = 0
        if self._in_sequence():
            finished_at = self._terminal.feed_until_ground(data)
            start = len(data) if finished_at is None else finished_at
            self._keep_width()
        for end in [*(found.end() for found in _COLUMN_MODE.finditer(data, start)), len(data)]:
            self._terminal.feed(data[start:end])
            self._keep_width()
            start = end

    def feed_briefly(self, data: bytes, start: int) -> int:
        """Feed as much of `data[start:]` as is sure to be quick, and return where that ended."""
        piece = data[start : start + _BRIEF_BYTES]
        size = _BRIEF_CELL_MOVES // (self.rows * self.columns)
        if size < len(piece):
            # Text and colours are cheap on any screen, unless they scroll between side margins.
            is_cheap = not (self._in_sequence() or self._terminal.mode(_SIDE_MARGIN_MODE))
            other = _NOT_A_COLOUR.search(piece) if is_cheap else None
            piece = piece[: max(size, other.start() if other else 0)]
        repeat = (self._in_sequence() and _REST_OF_REPEAT.match(piece)) or _REPEAT.search(piece)
        if not repeat:
            self.feed(piece)
            return start + len(piece)
        self.feed(piece[: repeat.end()])
        most = _BRIEF_ROW_MOVES // self.rows
        given = _REPEAT_COUNT.fullmatch(
            _take(lib.ghostty_terminal_continuation_alloc, self._handle)
        )
        if given and (count := min(int(given[1]), _MAX_REPEATS)) > most:
            # Do a part, and leave a REP for the rest unfinished. It gets the original's last byte.
            self.feed(b"\x1b[%db\x1b[%d" % (most, count - most))
            return start + repeat.end()
        self.feed(b"b")
        return start + repeat.end() + 1

    def resize(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self._terminal.resize(columns, rows, _CELL_WIDTH, _CELL_HEIGHT)
        self._limit_scrollback()

    @property
    def application_cursor(self) -> bool:
        return bool(self._terminal.mode(_APPLICATION_CURSOR))

    @property
    def bracketed_paste(self) -> bool:
        return bool(self._terminal.mode(_BRACKETED_PASTE))

    def scrolls_text_away(self) -> bool:
        """Return whether lines of text would now leave no trace once enough others had followed.

        That needs the cursor to be on the last row of the scroll region and to stay there. Text
        never scrolls if it is below the region or beside the margins, and in the reverse-wrap modes
        a backspace can take the cursor up and out of the region. Text that is marked as part of
        a prompt (OSC 133) does not count either: a resize may erase it, back to the prompt's start.
        """
        if self._terminal.get("cursor_at_prompt", "bool"):
            return False
        if self._in_sequence() or any(map(self._terminal.mode, _REVERSE_WRAP_MODES)):
            return False
        options = self._format_options(lib.GHOSTTY_FORMATTER_FORMAT_VT, 1, 1)
        options.extra.scrolling_region = True
        described = self._format(options)
        region = _SCROLL_REGION.search(described)
        last_row = (int(region[1]) if region else self.rows) - 1
        return self._terminal.get("cursor_y") == last_row and not _SIDE_MARGINS.search(described)

    def screen(self, position: int) -> Screen:
        cursor_column, cursor_row = self._terminal.cursor
        # Ghostty's own trimming would drop a combining mark that is on a space.
        options = self._format_options(lib.GHOSTTY_FORMATTER_FORMAT_PLAIN, self.rows, self.columns)
        lines = [line.rstrip(" ") for line in self._format(options).decode().split("\n")]
        return Screen(
            rows=self.rows,
            columns=self.columns,
            position=position,
            lines=lines + [""] * (self.rows - len(lines)),
            cursor_row=cursor_row,
            cursor_column=cursor_column,
            alternate=bool(self._terminal.get("active_screen", "int")),
            ansi=_BLANK_SCREEN + self._redraw(options),
        )

    def snapshot(self) -> bytes:
        """Return the whole state for `restore`, or no bytes if it cannot be saved."""
        return _take(lib.ghostty_snapshot_encode_alloc, self._handle)

    def restore(self, snapshot: bytes) -> bool:
        """Take on a saved state. Return False if it is damaged, or is in another format."""
        decoder, restored = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
        if lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, snapshot, len(snapshot)):
            return False
        failed = lib.ghostty_snapshot_decoder_decode(decoder[0], restored)
        lib.ghostty_snapshot_decoder_free(decoder[0])
        if failed:
            return False
        # pyghostty cannot wrap an existing terminal, so its own is swapped for the restored one.
        terminal = self._terminal
        terminal.close()
        terminal._t = restored
        terminal._free = weakref.finalize(terminal, lib.ghostty_terminal_free, restored[0])
        self.columns, self.rows = terminal.size
        self._configure()
        return True

    def _configure(self) -> None:
        self._handle = self._terminal._t[0]
        self._terminal.on_reply(self._forward_reply)
        self._set(lib.GHOSTTY_TERMINAL_OPT_SIZE, self._size_callback)
        self._set(lib.GHOSTTY_TERMINAL_OPT_KITTY_IMAGE_STORAGE_LIMIT, ffi.new("uint64_t*", 0))
        unfinished = ffi.new("size_t*", _UNFINISHED_BYTES)
        self._set(lib.GHOSTTY_TERMINAL_OPT_CONTINUATION_MAX_BYTES, unfinished)
        self._set(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_BYTES, ffi.NULL)
        self._limit_scrollback()

    def _limit_scrollback(self) -> None:
        if self._limits_scrollback:
            rows = SCROLLBACK_ROWS + _PAGE_CELLS // self.columns
            self._set(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_LINES, ffi.new("size_t*", rows))

    def _in_sequence(self) -> bool:
        return not self._terminal.get("vt_ground", "bool")

    def _keep_width(self) -> None:
        if self._terminal.get("cols") != self.columns:
            self.resize(self.rows, self.columns)

    def _redraw(self, options: Any) -> bytes:
        """Return the escape sequences and text that draw this screen on a blank terminal."""
        options.emit, options.trim = lib.GHOSTTY_FORMATTER_FORMAT_VT, True
        options.extra.modes = options.extra.scrolling_region = True
        extra = options.extra.screen
        extra.cursor = extra.style = extra.charsets = True
        # Column mode is left out, because it would resize the terminal that the screen is drawn on.
        return self._format(options).replace(b"\x1b[?3h", b"").replace(b"\x1b[?40h", b"")

    def _format_options(self, emit: int, rows: int, columns: int) -> Any:
        """Return options that format this much of the screen. They hold until the next call."""
        self._selection = selection = init_sized("GhosttySelection")
        selection.start = self._terminal.ref(0, 0)[0]
        selection.end = self._terminal.ref(columns - 1, rows - 1)[0]
        options = init_sized("GhosttyFormatterTerminalOptions")
        options.emit, options.selection = emit, selection
        return options

    def _format(self, options: Any) -> bytes:
        formatter = ffi.new("GhosttyFormatter*")
        if lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0]):
            raise MemoryError("cannot make a screen formatter")
        try:
            return _take(lib.ghostty_formatter_format_alloc, formatter[0])
        finally:
            lib.ghostty_formatter_free(formatter[0])

    def _set(self, option: int, value: Any) -> None:
        lib.ghostty_terminal_set(self._handle, option, value)

    def _forward_reply(self, reply: bytes) -> None:
        if not _KITTY_KEYBOARD_REPLY.fullmatch(reply):
            self._on_reply(reply)

    def _report_size(self, terminal: Any, userdata: Any, size: Any) -> bool:
        size.rows, size.columns = self.rows, self.columns
        size.cell_width, size.cell_height = _CELL_WIDTH, _CELL_HEIGHT
        return True


def _take(function: Any, source: Any) -> bytes:
    """Return the bytes that one of Ghostty's `_alloc` functions makes, or none if it fails."""
    data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
    if function(source, ffi.NULL, data, size) or not size[0]:
        return b""
    try:
        return bytes(ffi.buffer(data[0], size[0]))
    finally:
        lib.ghostty_free(ffi.NULL, data[0], size[0])


class Grid:
    """Reads an emulator's rows, and has it keep those that scroll off the screen.

    Rows are numbered from the top of the scrollback. `ESC [ 3 J` empties the scrollback, which has
    no other limit.
    """

    def __init__(self, emulator: Emulator) -> None:
        self._terminal = emulator._terminal
        emulator._limits_scrollback = False
        emulator._set(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_LINES, ffi.NULL)
        # These are made once, because `Terminal.ref` spends 70 microseconds on making its own.
        self._find = union_fn(
            "ghostty_terminal_grid_ref",
            "GhosttyResult(*)(GhosttyTerminal, GhosttyPointS, GhosttyGridRef*)",
        )
        self._point = ffi.new("GhosttyPointS*", {"tag": lib.GHOSTTY_POINT_TAG_SCREEN})
        self._ref = init_sized("GhosttyGridRef")
        self._selection = init_sized("GhosttySelection")
        self._options = init_sized("GhosttyTerminalSelectionFormatOptions")
        self._options.emit = lib.GHOSTTY_FORMATTER_FORMAT_PLAIN
        self._options.selection = self._selection
        self._cell, self._flag = ffi.new("uint64_t*"), ffi.new("bool*")
        self._width = ffi.new("GhosttyCellWide*")

    @property
    def scrollback_rows(self) -> int:
        return int(self._terminal.get("scrollback_rows", "size_t"))

    @property
    def cursor(self) -> tuple[int, int]:
        """The cursor's row and column. After a row has been filled, the column is its width."""
        column, row = self._terminal.cursor
        is_full = self._terminal.get("cursor_pending_wrap", "bool")
        return self.scrollback_rows + row, column + is_full

    @property
    def in_sequence(self) -> bool:
        """Whether the output so far ends inside an escape sequence or a character."""
        return not self._terminal.get("vt_ground", "bool")

    def text_from(self, row: int, *, join_wrapped: bool = True) -> str:
        """Return the text from this row to the last one that has any. No space is trimmed."""
        columns, rows = self._terminal.size
        self._selection.start = self._locate(row, 0)[0]
        self._selection.end = self._locate(self.scrollback_rows + rows - 1, columns - 1)[0]
        self._options.unwrap = join_wrapped
        write = partial(lib.ghostty_terminal_selection_format_buf, self._terminal._t[0])
        return str(read_buf(partial(write, self._options[0])))

    def has_text(self, row: int, column: int) -> bool:
        lib.ghostty_grid_ref_cell(self._locate(row, column), self._cell)
        lib.ghostty_cell_get(self._cell[0], lib.GHOSTTY_CELL_DATA_HAS_TEXT, self._flag)
        lib.ghostty_cell_get(self._cell[0], lib.GHOSTTY_CELL_DATA_WIDE, self._width)
        return bool(self._flag[0] or self._width[0] == lib.GHOSTTY_CELL_WIDE_SPACER_TAIL)

    def _locate(self, row: int, column: int) -> Any:
        self._point.value.x, self._point.value.y = column, row
        if self._find(self._terminal._t[0], self._point[0], self._ref):
            raise IndexError(f"there is no cell at row {row}, column {column}")
        return self._ref
