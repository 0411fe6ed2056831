"""The owners that CloseOwner has closed, which may not spawn until `retention` has passed."""

import hashlib
import time
from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from ptyrpc.errors import Reason, Refusal
from ptyrpc.json_store import JsonStore
from ptyrpc.limits import KEPT_PER_PRINCIPAL
from ptyrpc.names import DEFAULT_OWNER, Scope
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.text import quoted


class ClosedOwner(Struct):
    principal: str
    owner: str
    time_ns: int


class Closure(NamedTuple):
    """When an owner's sessions were ended, and whether they stay readable."""

    time_ns: int
    keep_output: bool


class ClosedOwners:
    def __init__(self, state_dir: StateDir, retention: float) -> None:
        # There is one store for each value of `keep_output`. They are separate because a server of
        # the first release removes the sessions of every owner that it finds in `closed_owners`.
        self._stores = {
            False: JsonStore(state_dir.closed_owners, ClosedOwner),
            True: JsonStore(state_dir.kept_owners, ClosedOwner),
        }
        self._retention_ns = int(retention * 1e9)
        # Both of these map a principal and an owner to a closure, oldest first. An interruption
        # affects only the calls that were in progress, and its time is on the monotonic clock.
        self._closed: dict[str, dict[str, Closure]] = defaultdict(dict)
        self._interrupted: dict[str, dict[str, Closure]] = defaultdict(dict)
        stored = [
            (Closure(found.time_ns, keep_output), Scope(found.principal, found.owner))
            for keep_output, store in self._stores.items()
            for _, found in store.load(lambda key, c: key == file_key(Scope(c.principal, c.owner)))
        ]
        for closure, scope in sorted(stored):
            _put_last(self._closed[scope.principal], scope.owner, closure)

    def close(self, scope: Scope, *, keep_output: bool) -> None:
        """Close an owner. The owner `default` cannot be closed, so it is only interrupted."""
        if scope.owner == DEFAULT_OWNER:
            self.interrupt(scope, keep_output=keep_output)
            return
        if earlier := self.closure(scope):
            keep_output &= earlier.keep_output  # A removal that has begun is always completed.
        closed, now = self._closed[scope.principal], time.time_ns()
        _put_last(closed, scope.owner, Closure(now, keep_output))
        if self._stores[keep_output].save_eventually(file_key(scope), ClosedOwner(*scope, now)):
            self._stores[not keep_output].delete(file_key(scope))
        if len(closed) > KEPT_PER_PRINCIPAL:
            self._reopen(Scope(scope.principal, next(iter(closed))))

    def interrupt(self, scope: Scope, *, keep_output: bool) -> None:
        """Close an owner only for the calls that are in progress now."""
        interrupted = self._interrupted[scope.principal]
        _put_last(interrupted, scope.owner, Closure(time.monotonic_ns(), keep_output))
        if len(interrupted) > KEPT_PER_PRINCIPAL:
            del interrupted[next(iter(interrupted))]

    def closure(self, scope: Scope, since: float | None = None) -> Closure | None:
        """Return what has closed an owner or, failing that, interrupted it after `since`."""
        closed = self._closed[scope.principal].get(scope.owner)
        if closed and time.time_ns() - closed.time_ns < self._retention_ns:
            return closed
        interrupted = self._interrupted[scope.principal].get(scope.owner)
        if interrupted and since is not None and interrupted.time_ns >= since * 1e9:
            return interrupted
        return None

    def refusal(self, scope: Scope) -> Refusal:
        """Return the error for a call that a closure or an interruption has stopped."""
        if self.closure(scope):
            why = "has been closed; use another owner"
        else:
            why = "has been closed, or its lease has run out, during this call; try again"
        return Refusal(Reason.OWNER_CLOSED, f"the owner {quoted(scope.owner)} {why}")

    def tidy(self) -> None:
        for store in self._stores.values():
            store.retry_saves()
        for principal, closed in self._closed.items():
            while closed and not self.closure(oldest := Scope(principal, next(iter(closed)))):
                self._reopen(oldest)

    def _reopen(self, scope: Scope) -> None:
        del self._closed[scope.principal][scope.owner]
        for store in self._stores.values():
            store.delete(file_key(scope))


def file_key(scope: Scope) -> str:
    """Return the name under which a record about an owner is stored."""
    return hashlib.sha256("\0".join(scope).encode()).hexdigest()[:32]


def _put_last(closures: dict[str, Closure], owner: str, closure: Closure) -> None:
    closures.pop(owner, None)
    closures[owner] = closure
