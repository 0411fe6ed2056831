"""Deciding when ended sessions are removed."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from ptyrpc.limits import KEPT_PER_PRINCIPAL, Limits
from ptyrpc.names import Scope
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session


class Sweeper:
    """Removes overdue sessions. It skips the search while nothing can have become overdue."""

    def __init__(self, registry: Registry, limits: Limits) -> None:
        self._registry = registry
        self._limits = limits
        self._due_ns = 0.0
        self._output_seen = 0
        registry.on_added.append(self._on_change)
        registry.on_ended.append(self._on_change)

    def sweep(self) -> None:
        registry = self._registry
        if time.time_ns() < self._due_ns and registry.totals.output_bytes == self._output_seen:
            return
        for session in list(_overdue(registry.all(), self._limits)):
            registry.remove(session)
        ends = (session.state.exit.time_ns for session in registry.all() if session.state.exit)
        self._due_ns = min(ends, default=math.inf) + self._limits.retention * 1e9
        self._output_seen = registry.totals.output_bytes

    def _on_change(self, session: Session) -> None:
        self._due_ns = 0


def over_owner_limit(sessions: Collection[Session], limit: int, sparing: str) -> list[Session]:
    """Return the oldest ended sessions that must go to bring one owner down to `limit`."""
    excess = len(sessions) - limit
    if excess <= 0:
        return []
    return _oldest_first([s for s in sessions if s.ended and s.id != sparing])[:excess]


def _overdue(sessions: Collection[Session], limits: Limits) -> Iterator[Session]:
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
    held: Counter[str] = Counter()
    ended: dict[str, list[Session]] = defaultdict(list)
    for session in _oldest_first(sessions):
        if session in replaced or (session.state.exit and session.state.exit.time_ns < cutoff_ns):
            yield session
            continue
        held[session.scope.principal] += session.kept_bytes
        if session.ended:
            ended[session.scope.principal].append(session)

    def take_oldest(principal: str) -> Session:
        held[principal] -= ended[principal][0].kept_bytes
        return ended[principal].pop(0)

    for principal, theirs in ended.items():
        while len(theirs) > KEPT_PER_PRINCIPAL:
            yield take_oldest(principal)

    while held.total() > limits.total_output_bytes:
        holders = [principal for principal, _ in held.most_common()]
        # The principal with the most output loses its oldest ended session. Running sessions are
        # never removed. If that principal has only those, other principals lose sessions only
        # while the ended sessions alone exceed the limit.
        if not ended[holders[0]]:
            ended_bytes = sum(s.kept_bytes for theirs in ended.values() for s in theirs)
            if ended_bytes <= limits.total_output_bytes:
                return
        yield take_oldest(next(principal for principal in holders if ended[principal]))


def _oldest_first(sessions: Collection[Session]) -> list[Session]:
    return sorted(sessions, key=lambda session: session.record.create_time_ns)
