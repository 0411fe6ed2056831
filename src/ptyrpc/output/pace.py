"""Sharing the event loop between long scans and short calls.

A call needs a dozen turns of the loop. Were every scan to take a step in each of them, four
searches would hold a keystroke for tens of milliseconds. So scans work in short shifts, one at a
time, and while calls are coming in they also rest between shifts.
"""

import asyncio
from time import monotonic

_SHIFT_SECONDS = 0.0004
_REST_SECONDS = 0.001
_FAVOUR_SECONDS = 0.01


class Pace:
    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._shift_ends = self._favour_ends = 0.0

    def favour_call(self) -> None:
        """A call has come that should not wait for scans."""
        self._favour_ends = monotonic() + _FAVOUR_SECONDS

    async def give_way(self) -> None:
        """For a scan to await between its steps."""
        if monotonic() < self._shift_ends:
            return
        async with self._queue:
            await asyncio.sleep(0)
            if monotonic() < self._favour_ends:
                await asyncio.sleep(_REST_SECONDS)
        self._shift_ends = monotonic() + _SHIFT_SECONDS


pace = Pace()
