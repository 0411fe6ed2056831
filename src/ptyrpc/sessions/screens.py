"""Getting a session's screen: from its keeper while it runs, and from a replay afterwards."""

import asyncio

from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen
from ptyrpc.sessions.keeper_client import expect
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.session import Session

_REPLAYS_AT_ONCE = 8
_ATTEMPTS = 3


class Screens:
    """Gets sessions' screens, and limits how many replays run at once."""

    def __init__(self, launcher: LauncherClient) -> None:
        self._launcher = launcher
        self._replays = asyncio.Semaphore(_REPLAYS_AT_ONCE)

    async def get(self, session: Session) -> Screen:
        if not session.has_exited:
            shown = await session.call(messages.ShowScreen())
            if isinstance(shown, messages.ScreenShown):
                return shown.screen
        await session.until_ended()
        async with self._replays:
            return await self._replay(session)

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
