"""Making a wait's text: clean, or rendered by the cheapest way that gives the right result.

Plain output needs only clean text. The alternate screen comes from the keeper, which tracks it
anyway. Anything else is emulated in a process of its own, because that can be arbitrarily costly.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptyrpc.errors import Refusal
from ptyrpc.limits import KIB, SEARCH_SECONDS
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.budget import RenderedText, screen_text
from ptyrpc.output.rendering.plain import render_plain
from ptyrpc.output.rendering.switches import MODE_SWITCH, RESET, Span, span_at
from ptyrpc.output.scan_scheduler import ScanScheduler, Turn
from ptyrpc.output.text.excerpt import Excerpt, excerpt
from ptyrpc.output.text.scanner import SMALL_BYTES
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.slots import Slots

log = logging.getLogger(__name__)

_PROCESSES, _PROCESSES_PER_PRINCIPAL = 32, 8
# The keeper's screen may be this far ahead of the wait, if it has not been cleared or left since.
_SCREEN_LEAD_BYTES = 64 * KIB
_WIPE = re.compile(rb"\x1b\[2J|\x1b\[H\x1b\[J|" + RESET + b"|" + MODE_SWITCH)


class Rendering(NamedTuple):
    text: RenderedText
    alternate: bool = False


@dataclass
class _SessionState:
    # The latest output that is known to be all on one screen.
    span: Span = field(default_factory=Span)
    searching: asyncio.Lock = field(default_factory=asyncio.Lock)
    making_text: asyncio.Lock = field(default_factory=asyncio.Lock)


class Renderer:
    """Makes the text of all of a server's waits, and limits how much of that goes on at once."""

    def __init__(
        self, scheduler: ScanScheduler, launcher: LauncherClient, screens: Screens
    ) -> None:
        self._scheduler = scheduler
        self._launcher = launcher
        self._screens = screens
        self._processes = Slots(_PROCESSES, _PROCESSES_PER_PRINCIPAL)
        self._states: WeakKeyDictionary[Session, _SessionState] = WeakKeyDictionary()

    async def render(
        self,
        session: Session,
        view: LogView,
        start: int,
        end: int,
        budget: int,
        deadline: float,
        *,
        exact: bool,
    ) -> Rendering | None:
        """Return None if rendering fails, or is not done by `deadline` on the monotonic clock.

        With `exact`, lines that were simply printed keep their trailing spaces.
        """
        if end < view.first_position:
            return Rendering(RenderedText(""))
        span = await self._span_at(session, view, end, deadline)
        if span is None:
            return None
        if span.alternate:
            text = await self._alternate_screen(session, view, span, end, budget, deadline)
        elif start == end:
            text = RenderedText("")
        elif span.start <= start:
            text = await self._plain(session, view, start, end, budget, deadline, exact=exact)
        else:
            text = None
        if text:
            return Rendering(text, bool(span.alternate))
        try:
            async with asyncio.timeout(deadline - monotonic()), self._processes.held_by(session):
                job = _job(session, view, start, end, span, budget, deadline)
                answer = await self._launcher.run_job(job)
        except (TimeoutError, Refusal, OSError) as error:
            log.debug("cannot render: %r", error, extra={"session": session.id})
            return None
        if not isinstance(answer, messages.Rendered):
            return None
        view.first_position = max(view.first_position, answer.first_position)
        return Rendering(answer.text, answer.alternate)

    async def clean(
        self, session: Session, view: LogView, start: int, end: int, budget: int, deadline: float
    ) -> Excerpt:
        """Return clean text. If too many waits end at once, all of it may have to be omitted."""
        if start == end:
            return Excerpt("")
        async with self._room(session, end - start, deadline):
            seconds = min(SEARCH_SECONDS, max(deadline - monotonic(), 0.05)) / 2
            return await excerpt(self._scheduler, view, start, end, budget, seconds, deadline)

    async def _plain(
        self,
        session: Session,
        view: LogView,
        start: int,
        end: int,
        budget: int,
        deadline: float,
        *,
        exact: bool,
    ) -> RenderedText | None:
        async with self._room(session, end - start, deadline) as has_room:
            if not has_room:
                return None
            scheduler, seconds = self._scheduler.of(view.principal), (deadline - monotonic()) / 4
            return await render_plain(scheduler, view, start, end, budget, seconds, exact=exact)

    @asynccontextmanager
    async def _room(self, session: Session, size: int, deadline: float) -> AsyncIterator[bool]:
        """Wait for room to make the text of `size` bytes. The result is False if none came in time.

        A session's waits queue for it one at a time, so that they cannot take all that there is.
        """
        has_room = size <= SMALL_BYTES
        async with AsyncExitStack() as held:
            if not has_room:
                scan = self._scheduler.of(session.scope.principal).large_scan()
                with suppress(TimeoutError):
                    async with asyncio.timeout(deadline - monotonic()):
                        await held.enter_async_context(self._state_of(session).making_text)
                        has_room = await held.enter_async_context(scan)
            yield has_room

    def _state_of(self, session: Session) -> _SessionState:
        return self._states.get(session) or self._states.setdefault(session, _SessionState())

    async def _alternate_screen(
        self, session: Session, view: LogView, span: Span, end: int, budget: int, deadline: float
    ) -> RenderedText | None:
        """Return the keeper's screen, unless the program has moved on from the one at `end`."""
        screen = await self._screen(session, deadline)
        if not (screen and screen.alternate and 0 <= screen.position - end <= _SCREEN_LEAD_BYTES):
            return None
        if _WIPE.search(view.read(end, screen.position)):
            return None
        first = view.locate(max(span.start, view.first_position))[0]
        return screen_text(screen.lines, budget, first, view.total_lines)

    async def _span_at(
        self, session: Session, view: LogView, position: int, deadline: float
    ) -> Span | None:
        state = self._state_of(session)
        # Waits take turns here, so that the second can use what the first has found.
        async with state.searching:
            span = await self._search(view, position, state.span, deadline)
            if span and span.end >= state.span.end:
                state.span = span
        if span and span.alternate is None:
            # No switch is left in the log, so the screen is the same one as it is now.
            screen = await self._screen(session, deadline)
            span = await self._search(session.view(), position, span, deadline)
            if span and span.alternate is None and screen:
                span = span._replace(alternate=screen.alternate)
            if span and span.end >= state.span.end:
                state.span = span
        return span

    async def _search(
        self, view: LogView, position: int, known: Span, deadline: float
    ) -> Span | None:
        turn = Turn(self._scheduler.of(view.principal))
        for span in span_at(view, position, known):
            if span or monotonic() > deadline:
                return span
            await turn.give_way()
        return None

    async def _screen(self, session: Session, deadline: float) -> Screen | None:
        """Return the session's screen as it is now, unless that takes long or there is none."""
        if not session.record.pipes:
            with suppress(TimeoutError, Refusal, OSError, RuntimeError):
                async with asyncio.timeout((deadline - monotonic()) / 2):
                    return await self._screens.get(session)
        return None


def _job(
    session: Session, view: LogView, start: int, end: int, span: Span, budget: int, deadline: float
) -> messages.Render:
    first_size = view.size_at(view.first_position)
    return messages.Render(
        directory=session.directory,
        segment_bytes=session.record.segment_bytes,
        extent=session.extent._replace(first_position=view.first_position),
        sizes=[first_size, *view.resizes(view.first_position, end + 1)] if first_size else [],
        final=view.final and end == view.total_bytes,
        start=start,
        end=end,
        span=span,
        budget=budget,
        seconds=deadline - monotonic(),
    )
