"""Getting a wait's rendered text, by the cheapest way that gives the right result.

Plain output needs only clean text. The alternate screen comes from the keeper, which tracks it
anyway. Anything else is emulated in a process of its own, because that can be arbitrarily costly.
"""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptyrpc.errors import Refusal
from ptyrpc.limits import KIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.budget import RenderedText, screen_text
from ptyrpc.output.rendering.plain import render_plain
from ptyrpc.output.rendering.switches import MODE_SWITCH, RESET, Span, span_at
from ptyrpc.output.scan_scheduler import ScanScheduler, Turn
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session

log = logging.getLogger(__name__)

# A session has only one of these at a time, so its costly output cannot hold up other sessions.
_PROCESSES_AT_ONCE = 32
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
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)


class Renderer:
    """Renders output for all of a server's waits."""

    def __init__(self, scheduler: ScanScheduler, launcher: LauncherClient) -> None:
        self._scheduler = scheduler
        self._launcher = launcher
        self._screens = Screens(launcher)
        self._processes = asyncio.Semaphore(_PROCESSES_AT_ONCE)
        self._states: WeakKeyDictionary[Session, _SessionState] = WeakKeyDictionary()

    async def render(
        self, session: Session, view: LogView, start: int, end: int, budget: int, deadline: float
    ) -> Rendering | None:
        """Return None if rendering fails, or is not done by `deadline` on the monotonic clock."""
        if end < view.first_position:
            return Rendering(RenderedText(""))
        state = self._states.get(session) or self._states.setdefault(session, _SessionState())
        span = await self._span_at(session, state, view, end, deadline)
        if span is None:
            return None
        if not span.alternate:
            if start == end:
                return Rendering(RenderedText(""))
            seconds = (deadline - monotonic()) / 4
            if span.start <= start and (
                text := await render_plain(self._scheduler, view, start, end, budget, seconds)
            ):
                return Rendering(text)
        elif screen := await self._screen(session, state, deadline):
            lead = screen.position - end
            is_near = screen.alternate and 0 <= lead <= _SCREEN_LEAD_BYTES
            if is_near and not _WIPE.search(view.read(end, screen.position)):
                first = view.locate(max(span.start, view.first_position))[0]
                text = screen_text(screen.lines, budget, first, view.total_lines)
                return Rendering(text, alternate=True)
        try:
            async with asyncio.timeout(deadline - monotonic()), state.busy, self._processes:
                job = _job(session, view, start, end, span, budget, deadline)
                answer = await self._launcher.run_job(job)
        except (TimeoutError, Refusal, OSError) as error:
            log.debug("cannot render: %r", error, extra={"session": session.id})
            return None
        if not isinstance(answer, messages.Rendered):
            return None
        view.first_position = max(view.first_position, answer.first_position)
        return Rendering(answer.text, answer.alternate)

    async def _span_at(
        self, session: Session, state: _SessionState, view: LogView, position: int, deadline: float
    ) -> Span | None:
        span = await self._search(view, position, state.span, deadline)
        if span and span.alternate is None:
            # No switch is left in the log, so the screen is the same one as it is now.
            screen = await self._screen(session, state, deadline)
            span = await self._search(session.view(), position, span, deadline)
            if span and span.alternate is None and screen:
                span = span._replace(alternate=screen.alternate)
        if span and span.end >= state.span.end:
            state.span = span
        return span

    async def _search(
        self, view: LogView, position: int, known: Span, deadline: float
    ) -> Span | None:
        turn = Turn(self._scheduler)
        for span in span_at(view, position, known):
            if span or monotonic() > deadline:
                return span
            await turn.give_way()
        return None

    async def _screen(
        self, session: Session, state: _SessionState, deadline: float
    ) -> Screen | None:
        """Return the session's screen as it is now, unless that takes long or there is none."""
        if not session.record.pipes:
            seconds = (deadline - monotonic()) / 2
            with suppress(TimeoutError, Refusal, OSError, RuntimeError):
                async with asyncio.timeout(seconds), state.busy:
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
