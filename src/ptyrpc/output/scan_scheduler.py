"""Sharing the server's event loop and memory between long scans of output and short calls.

A call needs about a dozen iterations of the loop. If every scan took a step in each of them, four
searches would delay a keystroke by tens of milliseconds. So scans take turns, one at a time, and
each turn is short. Principals alternate, however many scans each has.

While a principal's calls are coming in, its own scans also pause between turns. Other principals'
scans pause for at most a twentieth of their time, which is enough for a person's typing.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from ptyrpc.limits import MIB

T = TypeVar("T")

_TURN_SECONDS = 0.0004
# The first turn is long enough to read a prompt or a page, so that small jobs never queue.
_FIRST_TURN_SECONDS = 0.002
_PAUSE_SECONDS = 0.002
_PRIORITY_SECONDS = 0.05
_COURTESY_EVERY_SECONDS = 20 * _PAUSE_SECONDS
_MAX_STEPS_ON_LOOP = 1_000_000
_THREADS, _THREADS_EACH = 32, 8

# For each principal: how many scans may hold megabytes of text at once, and how much its idle waits
# may keep of long unfinished lines.
_LARGE_SCANS = 3
_KEPT_BYTES = 16 * MIB


@dataclass
class _Shared:
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_THREADS, "re2"))
    by_principal: "WeakValueDictionary[str, ScanScheduler]" = field(
        default_factory=WeakValueDictionary
    )
    # When all scans were last asked to pause.
    courtesy_at: float = -inf


class ScanScheduler:
    """Decides when each scan may run. A server has one, and `of` gives a principal's part of it."""

    def __init__(self, shared: _Shared | None = None) -> None:
        self._shared = shared or _Shared()
        self._queue = asyncio.Lock()
        self._priority_ends = 0.0
        self._threads = asyncio.Semaphore(_THREADS_EACH)
        self._room = asyncio.Semaphore(_LARGE_SCANS)
        self._large_scans: set[asyncio.Task[Any] | None] = set()
        self._kept: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self.bytes_in_flight = 0

    def of(self, principal: str) -> "ScanScheduler":
        """Return the scheduler for a principal's output. It lasts for as long as it is in use."""
        if (scheduler := self._shared.by_principal.get(principal)) is None:
            scheduler = self._shared.by_principal[principal] = ScanScheduler(self._shared)
        return scheduler

    def prioritize_calls(self, principal: str = "") -> None:
        """Make scans pause between their turns, because a principal's short call has arrived."""
        shared, now = self._shared, monotonic()
        if scheduler := shared.by_principal.get(principal):
            scheduler._priority_ends = now + _PRIORITY_SECONDS
        if now >= shared.courtesy_at + _COURTESY_EVERY_SECONDS:
            shared.courtesy_at = now

    async def wait_for_turn(self) -> None:
        async with self._queue:
            async with self._shared.queue:
                await asyncio.sleep(0)
                if (seconds := self._shared.courtesy_at + _PAUSE_SECONDS - monotonic()) > 0:
                    await asyncio.sleep(seconds)
            if seconds <= 0 and monotonic() < self._priority_ends:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def run_match(self, match: Callable[[], T], steps: int) -> T:
        """Run an RE2 match that takes at most `steps`. A costly one runs on another thread."""
        if steps <= _MAX_STEPS_ON_LOOP:
            return match()
        # RE2 releases the GIL while it matches.
        async with self._threads:
            return await asyncio.get_running_loop().run_in_executor(self._shared.threads, match)

    @property
    def has_room(self) -> bool:
        """Whether the current task is inside `large_scan`."""
        return asyncio.current_task() in self._large_scans

    @asynccontextmanager
    async def large_scan(self, deadline: float = inf) -> AsyncIterator[bool]:
        """Wait for room to hold megabytes of text. The result is False if `deadline` came first.

        A task that has room already gets it again at once.
        """
        if self.has_room or not await self._acquire_room(deadline):
            yield self.has_room
            return
        self._large_scans.add(task := asyncio.current_task())
        try:
            yield True
        finally:
            self._large_scans.remove(task)
            self._room.release()

    async def _acquire_room(self, deadline: float) -> bool:
        try:
            async with asyncio.timeout(None if deadline == inf else deadline - monotonic()):
                return await self._room.acquire()
        except TimeoutError:
            return False

    def may_keep(self, holder: object, size: int) -> bool:
        """Ask to keep `size` bytes while idle, until the holder asks again or is collected."""
        self._kept.pop(holder, None)
        fits = not size or sum(self._kept.values()) + size <= _KEPT_BYTES
        if fits and size:
            self._kept[holder] = size
        return fits

    @contextmanager
    def sending(self, count: int) -> Iterator[None]:
        """Count bytes in `bytes_in_flight` while they are on their way to a watcher."""
        self.bytes_in_flight += count
        try:
            yield
        finally:
            self.bytes_in_flight -= count


class Turn:
    """One scan's current turn on the event loop. The scan awaits `give_way` between its steps."""

    def __init__(self, scheduler: ScanScheduler) -> None:
        self._scheduler = scheduler
        self._ends = monotonic() + _FIRST_TURN_SECONDS

    async def give_way(self) -> None:
        """Return at once if the turn has time left. Otherwise wait for the next turn."""
        if monotonic() >= self._ends:
            await self._scheduler.wait_for_turn()
            self._ends = monotonic() + _TURN_SECONDS


class TimeBudget:
    """The time that a scan may take in all, and its turn on the event loop."""

    def __init__(self, scheduler: ScanScheduler, seconds: float) -> None:
        self._deadline = monotonic() + seconds
        self.scheduler = scheduler
        self.turn = Turn(scheduler)
        self.advanced = False

    @property
    def late(self) -> bool:
        return monotonic() > self._deadline

    @property
    def spent(self) -> bool:
        """Whether the scan must stop. It may always advance once, or paging would never end."""
        return self.advanced and self.late
