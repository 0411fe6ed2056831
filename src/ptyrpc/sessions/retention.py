"""Deciding when ended sessions are removed."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from ptyrpc.limits import KEPT_PER_PRINCIPAL, KIB, Limits
from ptyrpc.names import Scope
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session

# Every session has a state file of this fixed size. The limits on the number of sessions already
# bound those, so the limit on total size allows for them.
_ALLOWANCE_BYTES = 4 * KIB
# A session is small if it takes less than this, or than this share of the limit on total size.
_SMALL_BYTES, _SMALL_SHARE = 64 * KIB, 0.01


class Sweeper:
    """Removes overdue sessions. It skips the search while nothing can have become overdue."""

    def __init__(self, registry: Registry, limits: Limits) -> None:
        self._registry = registry
        self._limits = limits
        self._due_ns = 0.0
        self._sizes_seen = (0, 0)
        registry.on_added.append(self._on_change)
        registry.on_ended.append(self._on_change)

    def sweep(self) -> None:
        registry = self._registry
        registry.disk_usage.refresh()
        sizes = registry.totals.output_bytes, registry.disk_usage.changes
        if time.time_ns() < self._due_ns and sizes == self._sizes_seen:
            return
        for session in list(_overdue(registry.all(), self._limits, registry.disk_usage.of)):
            registry.remove(session)
        ends = (session.state.exit.time_ns for session in registry.all() if session.state.exit)
        self._due_ns = min(ends, default=math.inf) + self._limits.retention * 1e9
        self._sizes_seen = sizes

    def _on_change(self, session: Session) -> None:
        self._due_ns = 0


def over_owner_limit(sessions: Collection[Session], limit: int, sparing: str) -> list[Session]:
    """Return the oldest ended sessions that must go to bring one owner down to `limit`."""
    excess = len(sessions) - limit
    if excess <= 0:
        return []
    return _oldest_first([s for s in sessions if s.ended and s.id != sparing])[:excess]


def _overdue(
    sessions: Collection[Session], limits: Limits, size_of: Callable[[Session], int]
) -> Iterator[Session]:
    """Yield the ended sessions that are too old, too many, or over the limit on total size."""
    # A server that dies just after a Spawn has not yet removed the session that it replaces.
    by_owner: dict[Scope, list[Session]] = defaultdict(list)
    for session in sessions:
        by_owner[session.scope].append(session)
    replaced = {
        session
        for owned in by_owner.values()
        for session in over_owner_limit(owned, limits.sessions_per_owner, sparing="")
    }
    cutoff_ns = time.time_ns() - limits.retention * 1e9
    sizes: dict[Session, int] = {}
    ended: dict[str, list[Session]] = defaultdict(list)
    for session in _oldest_first(sessions):
        if session in replaced or (session.state.exit and session.state.exit.time_ns < cutoff_ns):
            yield session
            continue
        sizes[session] = max(size_of(session) - _ALLOWANCE_BYTES, 0)
        if session.ended:
            ended[session.scope.principal].append(session)
    for theirs in ended.values():
        for session in theirs[:-KEPT_PER_PRINCIPAL]:
            del sizes[session]
            yield session
    if sum(sizes.values()) > limits.total_output_bytes:
        yield from _over_total(sizes, limits.total_output_bytes)


def _over_total(sizes: dict[Session, int], limit: int) -> Iterator[Session]:
    """Yield the ended sessions that must go for the sake of the total. `sizes` is oldest first.

    The principal that holds most loses its oldest one. Two kinds of session are spared, unless the
    ended sessions alone exceed the limit: those of the other principals, and small ones while the
    running sessions alone exceed it. Removing those would cost a result and gain nothing.
    """
    held: Counter[str] = Counter()
    for each, size in sizes.items():
        held[each.scope.principal] += size
    ended = [session for session in sizes if session.ended]
    ended_bytes = sum(sizes[session] for session in ended)
    attainable = held.total() - ended_bytes <= limit
    worthwhile = 0 if attainable else max(_SMALL_BYTES, limit * _SMALL_SHARE)
    while held.total() > limit:
        holders = [principal for principal, _ in held.most_common()]
        candidates = (s for principal in holders for s in ended if s.scope.principal == principal)
        if ended_bytes <= limit:
            candidates = (
                s for s in ended if s.scope.principal == holders[0] and sizes[s] >= worthwhile
            )
        if (session := next(candidates, None)) is None:
            return
        ended.remove(session)
        ended_bytes -= sizes[session]
        held[session.scope.principal] -= sizes[session]
        yield session


def _oldest_first(sessions: Collection[Session]) -> list[Session]:
    return sorted(sessions, key=lambda session: session.record.create_time_ns)
