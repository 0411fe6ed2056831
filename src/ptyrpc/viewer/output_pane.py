"""The pane that shows the selected session: its screen, or its output as numbered lines."""

import re
from typing import NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import ScrollableContainer
from textual.widgets import Static

from ptyrpc.client import (
    AsyncClient,
    FailedPreconditionError,
    InvalidArgumentError,
    Mode,
    NotFoundError,
    Session,
)
from ptyrpc.client.descriptions import escape_controls
from ptyrpc.client.long_lines import async_excerpts
from ptyrpc.text import visible
from ptyrpc.v1.pty_service_pb2 import GetScreenResponse

_OUTPUT_LINES = 500
# A match far along a line costs a call of its own, at every refresh.
_FAR_MATCHES = 20
# Matches one control sequence, one string such as a link, or any other escape sequence.
_SEQUENCE = re.compile(r"(\x1b\[[0-?]*[ -/]*[@-~]|\x1b\].*?(?:\x07|\x1b\\)|\x1b[ -/]*[0-~])", re.S)
_STYLE = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROLS_OF_A_REDRAW = dict.fromkeys(b"\r\x0e\x0f")


class _View(NamedTuple):
    session_id: str
    pattern: str
    as_screen: bool

    @property
    def title(self) -> str:
        lines = f"lines matching {self.pattern}" if self.pattern else "lines"
        return f"{self.session_id}, {'screen' if self.as_screen else lines}"


class OutputPane(ScrollableContainer):
    def __init__(self) -> None:
        super().__init__(id="output")
        self.pattern = ""
        self.prefers_lines = False
        self._content = Static()
        self._view: _View | None = None
        self._drawn: Session | None = None

    def compose(self) -> ComposeResult:
        yield self._content

    def show_message(self, message: str) -> None:
        self._view, self.border_title = None, "Output"
        self.remove_class("screen")
        self._content.update(Text(message))

    async def show(self, client: AsyncClient, session: Session) -> None:
        """Fetch and draw the session, unless nothing has changed since it was last drawn."""
        as_screen = not (self.pattern or self.prefers_lines or session.mode == Mode.MODE_PIPES)
        view = _View(session.id, self.pattern, as_screen)
        scrolled_up = view == self._view and not self.is_vertical_scroll_end
        if view == self._view and session == self._drawn:
            return
        if scrolled_up and not as_screen:
            return  # The user is reading, so do not move the text.
        full_screen = False
        try:
            if as_screen:
                screen = await client.screen(session.id)
                text, full_screen = screen_text(screen), screen.alternate
            else:
                text = await _numbered_lines(client, session.id, view.pattern)
        except (FailedPreconditionError, InvalidArgumentError, NotFoundError) as error:
            text = Text(visible(error.message), "red")
        is_new, self._view, self._drawn = view != self._view, view, session
        self.border_title = Text(visible(view.title))
        self.set_class(as_screen, "screen")
        self._content.update(text)
        if not (full_screen or scrolled_up):
            self.scroll_end(animate=False, x_axis=is_new)
        elif is_new:
            self.scroll_home(animate=False)


def screen_text(screen: GetScreenResponse) -> Text:
    """Return a screen's rows in their colours, without the blank rows at the bottom."""
    if screen.truncated:
        text = Text(escape_controls("\n".join(screen.lines)))
    else:
        # The redraw writes the rows in order. Its other sequences set modes and the cursor.
        parts = _SEQUENCE.split(screen.ansi.decode(errors="replace"))
        parts[::2] = (escape_controls(part.translate(_CONTROLS_OF_A_REDRAW)) for part in parts[::2])
        parts[1::2] = (part if _STYLE.fullmatch(part) else "" for part in parts[1::2])
        text = Text.from_ansi("".join(parts))
    if text := text[: len(text.plain.rstrip("\n"))]:
        return text
    return Text("The screen is blank." if screen.position else "No output yet.", "dim")


async def _numbered_lines(client: AsyncClient, session_id: str, pattern: str) -> Text:
    page = await client.read(
        session_id, tail=True, limit=_OUTPUT_LINES, pattern=pattern, ignore_case=pattern.islower()
    )
    if not page.lines:
        return Text("No line matches." if pattern else "No output yet.", "dim")
    width = len(str(page.lines[-1].number))
    lines = await async_excerpts(client, session_id, page.lines, most_reads=_FAR_MATCHES)
    return Text("\n").join(
        Text.assemble((f"{line.number:>{width}} ", "dim"), line.marked().expandtabs())
        for line in lines
    )
