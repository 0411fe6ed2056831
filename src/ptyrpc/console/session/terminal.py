"""The terminal in the page. It draws what it is given, and reports keys only while `typing`."""

import codecs
from collections.abc import Iterable

from nicegui import ui

from ptyrpc.limits import MIB
from ptyrpc.v1.pty_service_pb2 import GetScreenResponse
from ptyrpc.v1.session_pb2 import Size

SCROLLBACK_ROWS = 5000
PASTE_BYTES = MIB
# Ends any unfinished sequence, and resets the screen, the modes and the colours. Leaving the
# alternate screen makes xterm.js draw its cursor, even if it has never had the focus.
RESET = "\x18\x1bc\x1b[?1049l\x1b[!p\x1b]104\a\x1b]110\a\x1b]111\a\x1b]112\a"
ENTER_ALTERNATE, LEAVE_ALTERNATE = b"\x1b[?1049h", b"\x1b[?1049l"

# A tab in the background may not run for hours. It gets nothing more until it has answered.
_DRAW_SECONDS = 7 * 24 * 3600
# The keeper tells programs that the terminal is light on dark, so it is dark in both themes.
_THEME = {
    "background": "#11151c",
    "foreground": "#e5e5e5",
    "cursor": "#e5e5e5",
    "selectionBackground": "#3b5b8c",
    "black": "#2a303b",
    "red": "#f2726f",
    "green": "#6fcf8a",
    "yellow": "#e6c265",
    "blue": "#6ea8fe",
    "magenta": "#cf94ee",
    "cyan": "#5ccfd8",
    "white": "#d3d7de",
    "brightBlack": "#7d8696",
}
_OPTIONS = {
    "fontFamily": 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
    "lineHeight": 1.1,  # At 1, some fonts lose their underscores.
    "scrollback": SCROLLBACK_ROWS,
    "theme": _THEME,
    # xterm.js would otherwise log each sequence that it cannot parse.
    "logLevel": "off",
}

Part = bytes | str | Size
"""A session's output, text of the console's own, or a new size."""


class Terminal(ui.xterm, component="terminal.js"):
    """Its events are `keys`, `fit`, `leave`, `hidden` and `overflow`."""

    def __init__(self, *, pipes: bool) -> None:
        super().__init__(_OPTIONS)
        self.props.update({"pipes": pipes, "typing": False, "paste-limit": PASTE_BYTES})
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def set_typing(self, typing: bool) -> None:
        self.props["typing"] = typing
        self.update()

    async def shows(self, screen: GetScreenResponse) -> bool:
        """Return whether the terminal has this screen's text and cursor."""
        shown = await self.run_method("describe", timeout=_DRAW_SECONDS)
        return bool(shown == [list(screen.lines), screen.cursor.row, screen.cursor.column])

    async def draw(self, parts: Iterable[Part], *, reset: bool = False) -> None:
        """Draw these parts in order, and wait until the browser has done so."""
        message: list[str | dict[str, int]] = []
        # The reset goes with the first text, so that the browser shows no blank screen in between.
        opening = RESET if reset else ""
        if reset:
            self._decoder.reset()
        texts: list[str] = []
        for part in parts:
            if isinstance(part, Size):
                message += "".join(texts), {"rows": part.rows, "columns": part.columns}
                texts.clear()
            else:
                texts += opening, part if isinstance(part, str) else self._decoder.decode(part)
                opening = ""
        message.append("".join(texts) + opening)
        await self.run_method("draw", list(filter(None, message)), timeout=_DRAW_SECONDS)
