"""Reserving what a call needs before it runs, and giving it back however the call ends."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from ptyrpc.access.quotas import Quotas
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests.output import Read
from ptyrpc.server.requests.spawn import NewSpawn, Spawn
from ptyrpc.server.requests.write import Write
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.retention import over_owner_limit
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord


class Demand(NamedTuple):
    """What a call must reserve. The functions below fill the table's `quota` column."""

    # One of the principal's open watches and waits.
    stream: bool = False
    # One of the searches that may run at once. The call queues for it, and is not refused.
    search: bool = False
    # A slot for this new session.
    session: SessionRecord | None = None


def nothing(request: object) -> Demand:
    return Demand()


def stream(request: object) -> Demand:
    return Demand(stream=True)


def stream_if_waiting(request: Write) -> Demand:
    return Demand(stream=request.wait is not None)


def for_spawn(request: Spawn) -> Demand:
    record = request.plan.record if isinstance(request, NewSpawn) else None
    return Demand(stream=request.wait is not None, session=record)


def for_read(request: Read) -> Demand:
    return Demand(search=request.query.is_search)


class QuotaInterceptor(Interceptor):
    def __init__(self, quotas: Quotas, registry: Registry, scheduler: ScanScheduler) -> None:
        super().__init__()
        self._quotas = quotas
        self._registry = registry
        self._scheduler = scheduler
        self._searches = asyncio.Semaphore(quotas.limits.searches)
        self._spawning: set[str] = set()
        registry.on_added.append(self._make_room)

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        # Anyone can send a health check, so gRPC's standard methods slow nobody down.
        if call.method.prioritized and call.method.is_ours:
            self._scheduler.prioritize_calls(call.principal.name)
        if call.session and not call.session.ended:
            # A Write or a Resize, for example, makes the keeper add to the session's files.
            self._registry.disk_usage.touch(call.session)
        demand = call.method.quota(request)
        if not any(demand):
            return await proceed(request, call)
        async with AsyncExitStack() as whole_call:
            if demand.search:
                await whole_call.enter_async_context(self._searches)
            if demand.stream:
                whole_call.enter_context(self._quotas.stream(call.principal.name))
            if demand.session:
                self._quotas.reserve(demand.session.id, call.scope)
                self._spawning.add(demand.session.id)
                call.until_acted.callback(self._after_spawn, demand.session)
            return await proceed(request, call)

    def _after_spawn(self, record: SessionRecord) -> None:
        """Release the slot if the session did not start. Otherwise it is kept until the end."""
        self._spawning.remove(record.id)
        if self._registry.get(record.id) is None:
            self._quotas.release(record.id)

    def _make_room(self, session: Session) -> None:
        """Remove the oldest ended sessions of an owner that a Spawn has taken over its limit.

        This is done as the session is added. Any later, the sweeper could remove them first, and
        the caller would not be told.
        """
        if session.id in self._spawning:
            owned, limit = self._registry.of(session.scope), self._quotas.limits.sessions_per_owner
            self._registry.evict(over_owner_limit(owned, limit, sparing=session.id), session)
