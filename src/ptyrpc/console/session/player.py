"""Playing an ended session's output in the page's terminal."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from ptyrpc.client import AsyncClient
from ptyrpc.console.session.log import from_clean_start, read_range
from ptyrpc.console.session.terminal import ENTER_ALTERNATE, Part, Terminal
from ptyrpc.console.session.timeline import Moment, Timeline
from ptyrpc.limits import KIB

_FRAME_SECONDS = 0.04
_BLOCK_BYTES = 512 * KIB


class Player:
    """A clock, and a loop that makes the terminal show the output up to the clock's time."""

    def __init__(
        self, client: AsyncClient, session_id: str, timeline: Timeline, terminal: Terminal
    ) -> None:
        self._client, self._id, self._terminal = client, session_id, terminal
        self.timeline = timeline
        self.seconds = 0.0
        self.speed = 1.0
        self.playing = False
        self.skip_idle = True
        self._ticked_at = monotonic()
        self._shown: Moment | None = None
        self._block_start, self._block = 0, b""
        self._changed = asyncio.Event()

    @property
    def duration(self) -> float:
        return self.timeline.duration(self.skip_idle)

    def set_playing(self, playing: bool) -> None:
        self.playing = playing
        self.seek(0 if playing and self.seconds >= self.duration else self.seconds)

    def set_skip_idle(self, skip_idle: bool) -> None:
        if skip_idle != self.skip_idle:
            self.skip_idle = skip_idle
            self.seek(self.timeline.convert(self.seconds, skip_idle))

    def seek(self, seconds: float) -> None:
        self.seconds, self._ticked_at = min(max(seconds, 0), self.duration), monotonic()
        self._changed.set()

    async def run(self, on_frame: Callable[[], None]) -> None:
        """Draw until cancelled. Seeks that come during one drawing are merged into the next."""
        self._shown, self._ticked_at = None, monotonic()
        while True:
            self._changed.clear()
            if self.playing:
                now = monotonic()
                self.seconds += (now - self._ticked_at) * self.speed
                self.seconds, self._ticked_at = min(self.seconds, self.duration), now
                self.playing = self.seconds < self.duration
            await self._show(self.timeline.moment_at(self.seconds, self.skip_idle))
            on_frame()
            with suppress(TimeoutError):
                async with asyncio.timeout(_FRAME_SECONDS if self.playing else None):
                    await self._changed.wait()

    async def _show(self, target: Moment) -> None:
        restart, alternate = self.timeline.restart_for(target)
        shown = self._shown
        parts: list[Part] = []
        if reset := shown is None or not restart <= shown <= target:
            shown = restart
            if size := self.timeline.size_at(shown):
                parts.append(size)
            if alternate:
                parts.append(ENTER_ALTERNATE)
        assert shown is not None
        position = shown.position
        is_cut = reset and position > 0
        for end, size in [*self.timeline.resizes_between(shown, target), (target.position, None)]:
            while position < end:
                data = await self._read(position, end)
                position += len(data)
                parts.append(from_clean_start(data) if is_cut else data)
                is_cut = False
                if position < end:
                    await self._terminal.draw(parts, reset=reset)
                    parts, reset = [], False
            if size:
                parts.append(size)
        if parts or reset:
            await self._terminal.draw(parts, reset=reset)
        self._shown = target

    async def _read(self, start: int, end: int) -> bytes:
        """Return the first part of this range of output. One block is kept for the next call."""
        if not 0 <= start - self._block_start < len(self._block):
            stop = min(start + _BLOCK_BYTES, self.timeline.end)
            block = await read_range(self._client, self._id, start, stop)
            # A terminal ignores NUL, which stands in for output that is no longer kept.
            self._block_start, self._block = start, block.rjust(stop - start, b"\0")
        return self._block[start - self._block_start : end - self._block_start]
