"""Limiting how much of some costly work goes on at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from ptyrpc.sessions.session import Session


class Slots:
    """A session holds at most one, so however costly its work is, others still find a slot."""

    def __init__(self, total: int, per_principal: int) -> None:
        self._total = asyncio.Semaphore(total)
        self._per_principal = per_principal
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def held_by(self, session: Session) -> AsyncIterator[None]:
        turn = self._turns.setdefault(session.id, asyncio.Lock())
        principal = session.scope.principal
        share = self._shares.setdefault(principal, asyncio.Semaphore(self._per_principal))
        async with turn, share, self._total:
            yield
