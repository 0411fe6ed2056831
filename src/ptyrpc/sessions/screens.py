"""Getting a session's screen: from its keeper while it runs, and from a replay afterwards.

Drawing a large screen takes a quarter of a second and many megabytes. So a session has at most one
fetch in progress and one waiting, and all of its callers share those.
"""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen
from ptyrpc.sessions.keeper_client import expect
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.slots import Slots
from ptyrpc.tasks import uninterrupted

_REPLAYS, _REPLAYS_PER_PRINCIPAL = 16, 8
_LARGE_CELLS = 50_000
_LARGE_SCREENS, _LARGE_SCREENS_PER_PRINCIPAL = 4, 1
_ATTEMPTS = 3


@dataclass
class _Fetch:
    task: asyncio.Task[Screen]
    callers: int = 0
    # What the session was like when the work began. None while the fetch waits for its turn.
    version: tuple[int, ...] | None = None


class Screens:
    """Gets sessions' screens, and limits how much of that work goes on at once."""

    def __init__(self, launcher: LauncherClient) -> None:
        self._launcher = launcher
        self._replays = Slots(_REPLAYS, _REPLAYS_PER_PRINCIPAL)
        self._large_screens = Slots(_LARGE_SCREENS, _LARGE_SCREENS_PER_PRINCIPAL)
        self._latest: dict[Session, _Fetch] = {}
        self._locks: WeakKeyDictionary[Session, asyncio.Lock] = WeakKeyDictionary()

    async def get(self, session: Session) -> Screen:
        """Return a screen that has all output so far. Work that nobody waits for is dropped."""
        fetch = self._latest.get(session)
        if fetch is None or fetch.task.done() or fetch.version not in (None, _version(session)):
            fetch = self._latest[session] = _Fetch(asyncio.create_task(self._fetch(session)))
        fetch.callers += 1
        try:
            return await asyncio.shield(fetch.task)
        finally:
            fetch.callers -= 1
            if not fetch.callers:
                fetch.task.cancel()
                if self._latest.get(session) is fetch:
                    del self._latest[session]

    async def _fetch(self, session: Session) -> Screen:
        async with self._locks.setdefault(session, asyncio.Lock()), self._room_for(session):
            self._latest[session].version = _version(session)
            shown = None
            if not session.has_exited:
                # The keeper cannot drop a request, so the next one must wait for this answer.
                shown = await uninterrupted(session.call(messages.ShowScreen()))
                if isinstance(shown, messages.ScreenShown):
                    return shown.screen
            # The log of a keeper that does not answer can still be replayed.
            if shown is not messages.UNRESPONSIVE:
                await session.until_ended()
            async with self._replays.held_by(session):
                return await self._replay(session)

    def _room_for(self, session: Session) -> AbstractAsyncContextManager[None]:
        is_large = session.state.rows * session.state.columns > _LARGE_CELLS
        return self._large_screens.held_by(session) if is_large else nullcontext()

    async def _replay(self, session: Session) -> Screen:
        """Replay in another process, because output can be arbitrarily costly to emulate."""
        state = session.state
        job = messages.Replay(
            session.directory,
            session.record.segment_bytes,
            session.extent,
            state.rows,
            state.columns,
        )
        for _ in range(_ATTEMPTS):
            if answer := await self._launcher.run_job(job):
                return expect(answer, messages.ScreenShown).screen
        raise RuntimeError("no replay would run")


def _version(session: Session) -> tuple[int, ...]:
    return session.extent.total_bytes, session.state.rows, session.state.columns
