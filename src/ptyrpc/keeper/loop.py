"""A small event loop for the launcher and the keepers. asyncio would cost each one a megabyte."""

import select
import time
from collections.abc import Callable

Callback = Callable[[], None]

READ, WRITE = select.POLLIN, select.POLLOUT


class Loop:
    """Each descriptor has one callback. Each callback has one timer, which `after` replaces."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._watchers: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}
        self._running = True

    def watch(self, descriptor: int, events: int, callback: Callback) -> None:
        self._poll.register(descriptor, events)
        self._watchers[descriptor] = callback

    def unwatch(self, descriptor: int) -> None:
        if self._watchers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def after(self, seconds: float, callback: Callback) -> None:
        self._timers[callback] = time.monotonic() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def stop(self) -> None:
        self._running = False

    def run(self) -> None:
        timers, watchers = self._timers, self._watchers
        while self._running:
            # poll's timeout overflows at 24 days, so wait for one day at most.
            wait = min(max(min(timers.values()) - time.monotonic(), 0), 86_400) if timers else -1
            for descriptor, _ in self._poll.poll(wait * 1000):
                if self._running and (watcher := watchers.get(descriptor)):
                    watcher()
            now = time.monotonic()
            if timers and min(timers.values()) <= now:
                for callback in list(timers):
                    if self._running and timers.get(callback, now + 1) <= now:
                        del timers[callback]
                        callback()
