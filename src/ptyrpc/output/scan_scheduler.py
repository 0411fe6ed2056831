"""Sharing the event loop between long scans and short calls.

A call needs a dozen turns of the loop. Were every scan to take a step in each of them, four
searches would hold a keystroke for tens of milliseconds. So scans work in short shifts, one at a
time, and while calls are coming in they also rest between shifts.
"""

import asyncio
from time import monotonic

_SHIFT_SECONDS = 0.0004
# Long enough for a prompt's or a page's worth of work
_FIRST_SHIFT_SECONDS = 0.002
_REST_SECONDS = 0.002
_FAVOUR_SECONDS = 0.05


class Pace:
    """One for each piece of work, which awaits `give_way` between its steps."""

    _queue = asyncio.Lock()
    _favour_ends = 0.0

    def __init__(self) -> None:
        self._shift_ends = monotonic() + _FIRST_SHIFT_SECONDS

    @classmethod
    def favour_call(cls) -> None:
        """A call has come that should not wait for scans."""
        cls._favour_ends = monotonic() + _FAVOUR_SECONDS

    async def give_way(self) -> None:
        if monotonic() < self._shift_ends:
            return
        async with self._queue:
            await asyncio.sleep(0)
            if monotonic() < self._favour_ends:
                await asyncio.sleep(_REST_SECONDS)
        self._shift_ends = monotonic() + _SHIFT_SECONDS
