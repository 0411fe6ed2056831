"""The owners that CloseOwner has closed, which may not spawn until `retention` has passed."""

import hashlib
import time
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from ptyrpc.errors import Reason, Refusal
from ptyrpc.json_store import JsonStore
from ptyrpc.limits import KEPT_PER_PRINCIPAL
from ptyrpc.names import DEFAULT_OWNER, Scope
from ptyrpc.text import quoted


class ClosedOwner(Struct):
    principal: str
    owner: str
    time_ns: int


def owner_closed(scope: Scope) -> Refusal:
    return Refusal(
        Reason.OWNER_CLOSED, f"the owner {quoted(scope.owner)} has been closed; use another owner"
    )


class ClosedOwners:
    def __init__(self, path: Path, retention: float) -> None:
        self._store = JsonStore(path, ClosedOwner)
        self._retention_ns = int(retention * 1e9)
        # This maps a principal and an owner to the time when it was closed, oldest first.
        self._closed: dict[str, dict[str, int]] = defaultdict(dict)
        # The owner `default` is closed only for the calls that were in progress at that time.
        self._default_closed_at: dict[str, float] = {}
        stored = self._store.load(lambda key, c: key == _key(Scope(c.principal, c.owner)))
        for closed in sorted((found for _, found in stored), key=lambda c: c.time_ns):
            self._closed[closed.principal][closed.owner] = closed.time_ns

    def close(self, scope: Scope) -> None:
        if scope.owner == DEFAULT_OWNER:
            self._default_closed_at[scope.principal] = time.monotonic()
            return
        closed = self._closed[scope.principal]
        closed.pop(scope.owner, None)
        closed[scope.owner] = now = time.time_ns()
        self._store.save_eventually(_key(scope), ClosedOwner(*scope, now))
        if len(closed) > KEPT_PER_PRINCIPAL:
            self._reopen(Scope(scope.principal, next(iter(closed))))

    def is_closed(self, scope: Scope) -> bool:
        closed_at = self._closed[scope.principal].get(scope.owner)
        return closed_at is not None and time.time_ns() - closed_at < self._retention_ns

    def require_open(self, scope: Scope, since: float) -> None:
        """Refuse a call that began at `since`, if the owner is closed or has been since then."""
        default_closed_at = self._default_closed_at.get(scope.principal, 0)
        if self.is_closed(scope) or (scope.owner == DEFAULT_OWNER and default_closed_at >= since):
            raise owner_closed(scope)

    def tidy(self) -> None:
        self._store.retry_saves()
        for principal, closed in self._closed.items():
            while closed and not self.is_closed(oldest := Scope(principal, next(iter(closed)))):
                self._reopen(oldest)

    def _reopen(self, scope: Scope) -> None:
        del self._closed[scope.principal][scope.owner]
        self._store.delete(_key(scope))


def _key(scope: Scope) -> str:
    return hashlib.sha256("\0".join(scope).encode()).hexdigest()[:32]
