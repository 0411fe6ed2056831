"""Quotas on sessions and streams. They are reserved in advance, so racing calls cannot overshoot.

A Spawn reserves a slot under its session's id before anything starts, and the session keeps that
slot until it ends. So every session is counted exactly once.
"""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from ptyrpc.errors import Reason, Refusal
from ptyrpc.limits import Limits
from ptyrpc.names import Scope

_RATE_WINDOW = 60.0


class Quotas:
    def __init__(self, limits: Limits, *, by_principal: bool) -> None:
        self.limits = limits
        # This is false while `running_per_principal` only follows `running_sessions`. It must not
        # be enforced then, because it also counts the spawns that wait for an approver.
        self.by_principal = by_principal
        self._slots: dict[str, Scope] = {}
        self._asking: set[str] = set()
        self._by_owner: Counter[Scope] = Counter()
        self._spawn_times: dict[str, deque[float]] = defaultdict(deque)
        self.running: Counter[str] = Counter()
        self.streams: Counter[str] = Counter()

    def reserve(self, session_id: str, scope: Scope) -> None:
        limits = self.limits
        if self._by_owner[scope] >= limits.sessions_per_owner:
            raise _full(Reason.OWNER_QUOTA, "this owner", "sessions_per_owner", limits)
        self._require_server_slot()
        if self.by_principal and self.running[scope.principal] >= limits.running_per_principal:
            raise _full(Reason.PRINCIPAL_QUOTA, "this principal", "running_per_principal", limits)
        self._count_spawn(scope.principal)
        self.hold(session_id, scope)

    def hold(self, session_id: str, scope: Scope) -> None:
        """Count a session even if that exceeds a limit. An earlier server may have started it."""
        if session_id not in self._slots:
            self._slots[session_id] = scope
            self._by_owner[scope] += 1
            self.running[scope.principal] += 1

    def release(self, session_id: str) -> None:
        if scope := self._slots.pop(session_id, None):
            self._asking.discard(session_id)
            self.running[scope.principal] -= 1
            self._by_owner[scope] -= 1
            if not self._by_owner[scope]:
                del self._by_owner[scope]

    @contextmanager
    def asking(self, session_id: str) -> Iterator[None]:
        """Free a Spawn's server-wide slot while it waits for an approver, and then reclaim it."""
        self._asking.add(session_id)
        yield
        self._require_server_slot()
        self._asking.remove(session_id)

    @contextmanager
    def stream(self, principal: str) -> Iterator[None]:
        if self.streams[principal] >= self.limits.streams_per_principal:
            raise Refusal(
                Reason.STREAM_QUOTA,
                f"this principal has {self.limits.streams_per_principal} open watches and waits, "
                "which is its limit (streams_per_principal); close one first",
            )
        self.streams[principal] += 1
        try:
            yield
        finally:
            self.streams[principal] -= 1

    def _require_server_slot(self) -> None:
        if len(self._slots) - len(self._asking) >= self.limits.running_sessions:
            raise _full(Reason.SERVER_QUOTA, "the server", "running_sessions", self.limits)

    def _count_spawn(self, principal: str) -> None:
        if not self.limits.spawns_per_minute:
            return
        times, now = self._spawn_times[principal], time.monotonic()
        while times and times[0] <= now - _RATE_WINDOW:
            times.popleft()
        if len(times) >= self.limits.spawns_per_minute:
            seconds = math.ceil(times[0] + _RATE_WINDOW - now)
            raise Refusal(
                Reason.RATE_LIMIT,
                f"this principal has reached its limit of {self.limits.spawns_per_minute} spawns "
                f"a minute (spawns_per_minute); try again in {seconds} s",
                retry_after_seconds=str(seconds),
            )
        times.append(now)


def _full(reason: Reason, holder: str, key: str, limits: Limits) -> Refusal:
    return Refusal(
        reason,
        f"{holder} has reached its limit of {getattr(limits, key)} running sessions ({key}); "
        "kill one, or wait for one to end",
    )
