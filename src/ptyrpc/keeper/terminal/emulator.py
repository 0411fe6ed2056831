"""The terminal emulator. This is the only module that uses pyghostty.

It calls pyghostty's C layer directly, and so that package's version is pinned.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import union_fn
from pyghostty.core import init_sized, read_buf

from ptyrpc.protocol.state import Screen

# The emulator answers colour queries only if it has been given default colours.
_FOREGROUND, _BACKGROUND = (229, 229, 229), (0, 0, 0)
_CELL_WIDTH, _CELL_HEIGHT = 8, 16
_APPLICATION_CURSOR, _BRACKETED_PASTE = 1, 2004
_BLANK_SCREEN = b"\x1b[0m\x1b[r\x1b[H\x1b[2J"
# Keys are sent as xterm sends them. The reply that offers the kitty keyboard protocol is dropped.
_KITTY_KEYBOARD_REPLY = re.compile(rb"\x1b\[\?[0-9]+u")


class Emulator:
    def __init__(self, rows: int, columns: int, on_reply: Callable[[bytes], None]) -> None:
        self._terminal = Terminal(columns, rows, scrollback=0, fg=_FOREGROUND, bg=_BACKGROUND)
        self._handle = self._terminal._t[0]
        self._terminal.on_reply(
            lambda reply: None if _KITTY_KEYBOARD_REPLY.fullmatch(reply) else on_reply(reply)
        )
        self._size_callback = ffi.callback("GhosttyTerminalSizeFn", self._report_size)
        self._set(lib.GHOSTTY_TERMINAL_OPT_SIZE, self._size_callback)
        self._set(lib.GHOSTTY_TERMINAL_OPT_KITTY_IMAGE_STORAGE_LIMIT, ffi.new("uint64_t*", 0))

    def feed(self, data: bytes) -> None:
        self._terminal.feed(data)

    def resize(self, rows: int, columns: int) -> None:
        self._terminal.resize(columns, rows, _CELL_WIDTH, _CELL_HEIGHT)

    @property
    def application_cursor(self) -> bool:
        return bool(self._terminal.mode(_APPLICATION_CURSOR))

    @property
    def bracketed_paste(self) -> bool:
        return bool(self._terminal.mode(_BRACKETED_PASTE))

    def screen(self, position: int) -> Screen:
        columns, rows = self._terminal.size
        cursor_column, cursor_row = self._terminal.cursor
        lines = [line.rstrip(" ") for line in self._terminal.text().split("\n")]
        return Screen(
            rows=rows,
            columns=columns,
            position=position,
            lines=lines + [""] * (rows - len(lines)),
            cursor_row=cursor_row,
            cursor_column=cursor_column,
            alternate=bool(self._terminal.get("active_screen", "int")),
            ansi=_BLANK_SCREEN + self._redraw(rows, columns),
        )

    def _redraw(self, rows: int, columns: int) -> bytes:
        """Return the escape sequences and text that draw this screen on a blank terminal."""
        visible = init_sized("GhosttySelection")
        visible.start = self._terminal.ref(0, 0)[0]
        visible.end = self._terminal.ref(columns - 1, rows - 1)[0]
        options = init_sized("GhosttyFormatterTerminalOptions")
        options.emit, options.trim, options.selection = (
            lib.GHOSTTY_FORMATTER_FORMAT_VT,
            True,
            visible,
        )
        options.extra.modes = options.extra.scrolling_region = True
        extra = options.extra.screen
        extra.cursor = extra.style = extra.charsets = True
        formatter = ffi.new("GhosttyFormatter*")
        if lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0]):
            raise MemoryError("cannot make a screen formatter")
        try:
            text: str = read_buf(lambda *out: lib.ghostty_formatter_format_buf(formatter[0], *out))
        finally:
            lib.ghostty_formatter_free(formatter[0])
        return text.encode()

    def _set(self, option: int, value: Any) -> None:
        lib.ghostty_terminal_set(self._handle, option, value)

    def _report_size(self, terminal: Any, userdata: Any, size: Any) -> bool:
        size.columns, size.rows = self._terminal.size
        size.cell_width, size.cell_height = _CELL_WIDTH, _CELL_HEIGHT
        return True


class Grid:
    """Reads an emulator's rows, and has it keep those that scroll off the screen.

    Rows are numbered from the top of the scrollback. `ESC [ 3 J` empties the scrollback, which has
    no other limit.
    """

    def __init__(self, emulator: Emulator) -> None:
        self._terminal = emulator._terminal
        emulator._set(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_LINES, ffi.NULL)
        emulator._set(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_BYTES, ffi.NULL)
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
        return bool(self._flag[0])

    def _locate(self, row: int, column: int) -> Any:
        self._point.value.x, self._point.value.y = column, row
        if self._find(self._terminal._t[0], self._point[0], self._ref):
            raise IndexError(f"there is no cell at row {row}, column {column}")
        return self._ref
