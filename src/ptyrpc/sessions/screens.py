"""A session's screen: from its keeper while it runs, and from a replay afterwards."""

import asyncio

from ptyrpc.keeper import wire
from ptyrpc.keeper.state import Screen
from ptyrpc.sessions.launching import Launcher
from ptyrpc.sessions.link import KeeperLink
from ptyrpc.sessions.session import Session, expect

_REPLAYS_AT_ONCE = 8
_ATTEMPTS = 3


class Screens:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._replays = asyncio.Semaphore(_REPLAYS_AT_ONCE)

    async def get(self, session: Session) -> Screen:
        if not session.exiting and isinstance(shown := await session.call(wire.Show()), wire.Shown):
            return shown.screen
        while not session.ended:
            await session.changed.wait()
        async with self._replays:
            return await self._replay(session)

    async def _replay(self, session: Session) -> Screen:
        """In a process of its own, since output can be made as costly to emulate as one likes."""
        state = session.state
        job = wire.Replay(
            session.directory,
            session.record.segment_bytes,
            session.extent,
            state.rows,
            state.columns,
        )
        for _ in range(_ATTEMPTS):
            link = KeeperLink()
            try:
                await link.open(await self._launcher.fork())
                link.send(job)
                await asyncio.wait([link.lost])
            finally:
                link.abandon()  # If the caller has gone, this stops the replay.
            if answer := link.greeting.result():
                return expect(answer, wire.Shown).screen
        raise RuntimeError("no replay would run")
