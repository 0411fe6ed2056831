"""Leases: how long an owner may go without a notices stream before its sessions are ended."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from ptyrpc.errors import Reason, Refusal
from ptyrpc.json_store import JsonStore
from ptyrpc.limits import KEPT_PER_PRINCIPAL, LEASE_SECONDS
from ptyrpc.names import Scope
from ptyrpc.sessions.store.closed_owners import file_key

log = logging.getLogger(__name__)


class Lease(Struct):
    """Only a lease's length is stored, so each server starts its clock from the beginning."""

    principal: str
    owner: str
    seconds: float


class Leases:
    def __init__(self, path: Path) -> None:
        self._store = JsonStore(path, Lease)
        # This maps a principal and an owner to the length of its lease.
        self._seconds: dict[str, dict[str, float]] = defaultdict(dict)
        for _, lease in self._store.load(_is_valid):
            self._seconds[lease.principal][lease.owner] = lease.seconds

    def __iter__(self) -> Iterator[Scope]:
        return (Scope(name, owner) for name, owners in self._seconds.items() for owner in owners)

    def seconds(self, scope: Scope) -> float | None:
        return self._seconds[scope.principal].get(scope.owner)

    def set(self, scope: Scope, seconds: float, in_use: Callable[[Scope], bool]) -> Scope | None:
        """Give an owner a lease, in place of any that it has.

        At the limit, the oldest lease that is not `in_use` is deleted, and its owner is returned.
        """
        leases, displaced = self._seconds[scope.principal], None
        if scope.owner not in leases and len(leases) >= KEPT_PER_PRINCIPAL:
            holders = (Scope(scope.principal, owner) for owner in leases)
            displaced = next((holder for holder in holders if not in_use(holder)), None)
            if displaced is None:
                raise Refusal(
                    Reason.PRINCIPAL_QUOTA,
                    f"this principal has {KEPT_PER_PRINCIPAL} leases in use, which is its limit; "
                    "close an owner first",
                )
            self.delete(displaced)
        if leases.get(scope.owner) != seconds:
            leases[scope.owner] = seconds
            self._store.save_eventually(file_key(scope), Lease(*scope, seconds))
        return displaced

    def delete(self, scope: Scope) -> None:
        if self._seconds[scope.principal].pop(scope.owner, None):
            try:
                self._store.delete(file_key(scope))
            except OSError as error:
                log.error("cannot delete a lease", extra={"error": str(error)})

    def retry_saves(self) -> None:
        self._store.retry_saves()


def _is_valid(key: str, lease: Lease) -> bool:
    named_right = key == file_key(Scope(lease.principal, lease.owner))
    return named_right and 1 <= lease.seconds <= LEASE_SECONDS
