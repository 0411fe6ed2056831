"""Keeping the page's terminal up to date with a session.

The terminal is first painted with the session's present screen, and then gets the output that
follows. Only one message is on its way to the browser at a time, and output collects meanwhile. If
too much collects, it is dropped and the terminal is painted again.
"""

import asyncio
import re
from contextlib import aclosing

from ptyrpc.client import AsyncClient, Mode, Session
from ptyrpc.client.descriptions import escape_controls
from ptyrpc.console.session.log import from_clean_start, read_range
from ptyrpc.console.session.terminal import ENTER_ALTERNATE, LEAVE_ALTERNATE, Part, Terminal
from ptyrpc.limits import KIB, MIB
from ptyrpc.v1.pty_service_pb2 import GetScreenResponse, ResizeEvent
from ptyrpc.v1.session_pb2 import Size

# How much earlier output a painting puts into the scrollback, normally and during a flood.
_HISTORY_BYTES, _FLOOD_HISTORY_BYTES = 256 * KIB, 16 * KIB
_BACKLOG_BYTES, _BACKLOG_PARTS = MIB, 10_000
_FLOOD_PAUSE_SECONDS = 0.2
_UNFINISHED_SEQUENCE = re.compile(
    rb"\x1b(?:\[[ -?]*|\][^\a\x1b]*|[ -/]*)\Z|[\xc2-\xf4][\x80-\xbf]*\Z"
)
# Ends any unfinished sequence, and resets the modes that would misplace a redraw.
_SOFT_RESET = b"\x18\x1b[!p"


async def follow(client: AsyncClient, session_id: str, terminal: Terminal) -> None:
    """Show a session until the terminal has its last screen."""
    history_bytes = _HISTORY_BYTES
    while True:
        session = await client.get(session_id)
        if session.HasField("exit"):
            history_bytes = _HISTORY_BYTES
        painting = _Painting(client, session, history_bytes)
        await painting.draw(terminal)
        if await _Backlog(painting).relay(client, terminal):
            return
        history_bytes = _FLOOD_HISTORY_BYTES
        await asyncio.sleep(_FLOOD_PAUSE_SECONDS)


class _Painting:
    """What it takes to bring a blank terminal up to date, as far as `position`."""

    def __init__(self, client: AsyncClient, session: Session, history_bytes: int) -> None:
        self._client, self._history_bytes = client, history_bytes
        self.session = session
        self.position = session.total_bytes
        # A full-screen program is showing, and what it has covered is not known.
        self.lacks_main_screen = False
        self._size: Size | None = None
        self._screen: list[Part] = []

    async def draw(self, terminal: Terminal) -> None:
        if self.session.mode == Mode.MODE_PIPES:
            await terminal.draw([await self._history()], reset=True)
            return
        screen = await self._client.screen(self.session.id)
        self.position = screen.position
        history = await self._history()
        self.lacks_main_screen = screen.alternate and ENTER_ALTERNATE not in history
        switch = ENTER_ALTERNATE if screen.alternate else LEAVE_ALTERNATE
        self._size = screen.size
        self._screen = [_SOFT_RESET + switch, _redraw(screen), _unfinished(history)]
        if len(history) < self.position:
            await terminal.draw([screen.size, history, *self._screen], reset=True)
            return
        # A redraw has no links, so it is left out if all of the output gives the same screen.
        await terminal.draw([screen.size, history], reset=True)
        if not await terminal.shows(screen):
            await terminal.draw(self._screen)

    def parts_for(self, resize: ResizeEvent) -> list[Part]:
        """Return what to draw for a resize that a watch from `position` has reported.

        The watch repeats any resizes since the last output, which the painting already reflects.
        They can crop it, so it is drawn again when they arrive back at its size.
        """
        is_painted = (resize.position, resize.size) == (self.position, self._size)
        return [resize.size, *(self._screen if is_painted else ())]

    async def _history(self) -> bytes:
        start = max(self.position - self._history_bytes, 0)
        data = await read_range(self._client, self.session.id, start, self.position)
        return data if len(data) == self.position else from_clean_start(data)


def _redraw(screen: GetScreenResponse) -> Part:
    if not screen.truncated:
        return screen.ansi
    text = "\r\n".join(map(escape_controls, screen.lines))
    return f"\x1b[H\x1b[2J{text}\x1b[{screen.cursor.row + 1};{screen.cursor.column + 1}H"


def _unfinished(output: bytes) -> bytes:
    """Return the start of the sequence or character in which `output` ends, if it ends in one."""
    found = _UNFINISHED_SEQUENCE.search(output[-4 * KIB :])
    if not found or (found[0][0] != 0x1B and found[0].decode(errors="ignore")):
        return b""
    return found[0]


class _Backlog:
    """The output and resizes that the browser has not been sent yet."""

    def __init__(self, painting: _Painting) -> None:
        self._painting = painting
        self._parts: list[Part] = []
        self._bytes = 0
        self._changed = asyncio.Event()

    async def relay(self, client: AsyncClient, terminal: Terminal) -> bool:
        """Return True at the session's end, or False if the terminal has to be painted again."""
        filling = asyncio.create_task(self._fill(client))
        filling.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                await self._changed.wait()
                self._changed.clear()
                is_last = filling.done()
                if is_last and not filling.result():
                    return False
                parts, self._parts, self._bytes = self._parts, [], 0
                if parts:
                    await terminal.draw(parts)
                if is_last:
                    return True
        finally:
            filling.cancel()
            await asyncio.gather(filling, return_exceptions=True)

    async def _fill(self, client: AsyncClient) -> bool:
        painting = self._painting
        events = client.watch(painting.session.id, position=painting.position, timed=True)
        async with aclosing(events):
            async for event in events:
                data = event.output.data
                if event.HasField("resize"):
                    self._parts += painting.parts_for(event.resize)
                elif data:
                    self._parts.append(data)
                    self._bytes += len(data)
                if (
                    event.HasField("gap")
                    or self._bytes > _BACKLOG_BYTES
                    or len(self._parts) > _BACKLOG_PARTS
                    or (painting.lacks_main_screen and LEAVE_ALTERNATE in data)
                ):
                    return False
                self._changed.set()
        return True
