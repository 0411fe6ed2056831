"""A session's screen: from its keeper while it runs, and from a replay afterwards."""

import asyncio

from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Screen
from ptyrpc.sessions.keeper_client import KeeperClient
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.session import Session, expect

_REPLAYS_AT_ONCE = 8
_ATTEMPTS = 3


class Screens:
    def __init__(self, launcher: LauncherClient) -> None:
        self._launcher = launcher
        self._replays = asyncio.Semaphore(_REPLAYS_AT_ONCE)

    async def get(self, session: Session) -> Screen:
        if not session.exiting and isinstance(
            shown := await session.call(messages.ShowScreen()), messages.ScreenShown
        ):
            return shown.screen
        while not session.ended:
            await session.changed.wait()
        async with self._replays:
            return await self._replay(session)

    async def _replay(self, session: Session) -> Screen:
        """In a process of its own, since output can be made as costly to emulate as one likes."""
        state = session.state
        job = messages.Replay(
            session.directory,
            session.record.segment_bytes,
            session.extent,
            state.rows,
            state.columns,
        )
        for _ in range(_ATTEMPTS):
            link = KeeperClient()
            try:
                await link.open(await self._launcher.fork())
                link.send(job)
                await asyncio.wait([link.lost])
            finally:
                link.close()  # If the caller has gone, this stops the replay.
            if answer := link.greeting.result():
                return expect(answer, messages.ScreenShown).screen
        raise RuntimeError("no replay would run")
