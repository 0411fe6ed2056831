"""Ending all of an owner's work, because of a CloseOwner or because its lease has run out."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ptyrpc.access.asks import Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.names import Scope
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.closed_owners import ClosedOwners
from ptyrpc.sessions.store.leases import Leases
from ptyrpc.tasks import BackgroundTasks, uninterrupted


class Owners:
    """Closes owners, and runs the clock of each lease while no notices stream holds it."""

    def __init__(
        self,
        registry: Registry,
        spawner: Spawner,
        closed: ClosedOwners,
        leases: Leases,
        asks: Asks,
        audit: AuditLog,
    ) -> None:
        self._registry = registry
        self._spawner = spawner
        self._closed = closed
        self._leases = leases
        self._asks = asks
        self._audit = audit
        self._streams: Counter[Scope] = Counter()
        self._clocks: dict[Scope, asyncio.TimerHandle] = {}
        # The task that is ending the sessions of each owner whose lease has just run out.
        self._expiring: dict[Scope, asyncio.Task[None]] = {}
        self._serving = False
        self._tasks = BackgroundTasks()

    async def close(self, scope: Scope, *, keep_output: bool) -> None:
        self._audit.record(**scope._asdict(), action="CloseOwner", decision="allow", by="role")
        self._closed.close(scope, keep_output=keep_output)
        self._withdraw_asks(scope, by="owner closed")
        await uninterrupted(self._clear(scope, keep_output=keep_output))

    def resume_closing(self) -> None:
        """Complete any CloseOwner that an earlier server died in the middle of."""
        registry = self._registry
        for scope in {session.scope for session in registry.all()} | registry.notices.scopes():
            if closure := self._closed.closure(scope):
                self._tasks.start(self._clear(scope, keep_output=closure.keep_output))

    def start_clocks(self) -> None:
        """Call this once clients can connect."""
        self._serving = True
        for scope in list(self._leases):
            self._start_clock(scope)

    def stop_clocks(self) -> None:
        """Call this once clients can no longer connect. The leases stay for the next server."""
        self._serving = False
        for scope in list(self._clocks):
            self._stop_clock(scope)

    @contextmanager
    def present(self, scope: Scope, lease: float | None) -> Iterator[None]:
        """Hold the owner's lease for as long as a notices stream is open, and set it if asked."""
        if lease:
            if displaced := self._leases.set(scope, lease, self._needs_lease):
                self._stop_clock(displaced)
            self._expiring.pop(scope, None)
        self._stop_clock(scope)
        self._streams[scope] += 1
        try:
            yield
        finally:
            self._streams[scope] -= 1
            if not self._streams[scope]:
                del self._streams[scope]
                self._start_clock(scope)

    async def _clear(self, scope: Scope, *, keep_output: bool) -> None:
        await self._spawner.clear_owner(scope, keep_output=keep_output)
        # The owner `default` can be used again at once, and its lease may cover new sessions.
        if not self._needs_lease(scope):
            self._drop_lease(scope)

    def _needs_lease(self, scope: Scope) -> bool:
        return scope in self._streams or any(not s.ended for s in self._registry.of(scope))

    def _start_clock(self, scope: Scope) -> None:
        seconds = self._leases.seconds(scope)
        if seconds and self._serving and scope not in self._streams and scope not in self._expiring:
            self._stop_clock(scope)
            self._clocks[scope] = asyncio.get_running_loop().call_later(
                seconds, self._on_expiry, scope
            )

    def _stop_clock(self, scope: Scope) -> None:
        if clock := self._clocks.pop(scope, None):
            clock.cancel()

    def _drop_lease(self, scope: Scope) -> None:
        self._stop_clock(scope)
        self._leases.delete(scope)

    def _on_expiry(self, scope: Scope) -> None:
        del self._clocks[scope]
        if self._closed.closure(scope):
            self._drop_lease(scope)
            return
        running = [session.id for session in self._registry.of(scope) if not session.ended]
        self._audit.record(
            **scope._asdict(),
            action="LeaseExpired",
            resources=running,
            decision="allow",
            by="lease",
        )
        # A Spawn that is in progress would otherwise start a session that no lease covers.
        self._closed.interrupt(scope, keep_output=True)
        self._withdraw_asks(scope, by="lease")
        self._expiring[scope] = self._tasks.start(self._expire(scope))

    async def _expire(self, scope: Scope) -> None:
        # The lease is deleted last, so that the next server ends the sessions if this one dies.
        await self._spawner.end_sessions(scope)
        # A new stream may have set a new lease meanwhile, and that one stays.
        if self._expiring.get(scope) is asyncio.current_task():
            del self._expiring[scope]
            self._drop_lease(scope)

    def _withdraw_asks(self, scope: Scope, by: str) -> None:
        self._asks.withdraw(lambda check: check.scope == scope, self._closed.refusal(scope), by)
