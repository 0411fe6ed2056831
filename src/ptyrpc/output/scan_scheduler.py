"""Sharing the server's event loop between long scans of output and short calls.

A call needs about a dozen iterations of the loop. If every scan took a step in each of them, four
searches would delay a keystroke by tens of milliseconds. So scans take turns, one at a time, and
each turn is short. While calls are coming in, there is also a pause between turns.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.0004
# The first turn is long enough to read a prompt or a page, so that small jobs never queue.
_FIRST_TURN_SECONDS = 0.002
_PAUSE_SECONDS = 0.002
_PRIORITY_SECONDS = 0.05
_MAX_STEPS_ON_LOOP = 1_000_000


class ScanScheduler:
    """Decides when each scan may run. A server has one."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._priority_ends = 0.0
        self._threads = ThreadPoolExecutor(max_workers=32, thread_name_prefix="re2")

    def prioritize_calls(self) -> None:
        """Make scans pause between their turns for a while, because a short call has arrived."""
        self._priority_ends = monotonic() + _PRIORITY_SECONDS

    async def wait_for_turn(self) -> None:
        async with self._queue:
            await asyncio.sleep(0)
            if monotonic() < self._priority_ends:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def run_match(self, match: Callable[[], T], steps: int) -> T:
        """Run an RE2 match that takes at most `steps`. A costly one runs on another thread."""
        if steps <= _MAX_STEPS_ON_LOOP:
            return match()
        # RE2 releases the GIL while it matches.
        return await asyncio.get_running_loop().run_in_executor(self._threads, match)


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
