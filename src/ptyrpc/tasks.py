"""Small asyncio tools that the server's parts share."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Coroutine
from time import monotonic
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICKS_PER_HEARTBEAT = 30

_background: set[asyncio.Task[Any]] = set()


class Notifier:
    """Wakes everyone who is waiting. It has no memory, so look and wait with no await between."""

    def __init__(self) -> None:
        self._waiters: set[asyncio.Future[None]] = set()

    def notify(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, seconds: float | None = None) -> None:
        """Return at the next ring, or when `seconds` have passed."""
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        # uvloop rounds to milliseconds, and a timer of none would spin until the time is up.
        timer = None if seconds is None else loop.call_later(max(seconds, 0.001), _wake, waiter)
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            self._waiters.remove(waiter)
            if timer:
                timer.cancel()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def next_heartbeat(interval: float) -> float:
    """When a stream that is quiet from now on is due a heartbeat, on the monotonic clock.

    It is rounded up to a shared tick, as many sent together cost far less than each alone.
    """
    tick = interval / _TICKS_PER_HEARTBEAT
    return math.ceil((monotonic() + interval) / tick) * tick


async def uninterrupted(work: Awaitable[T]) -> T:
    """Let `work` finish even if the caller is cancelled, and only then pass that on."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                continue
        if not future.cancelled():
            future.exception()  # Nobody is left to hear of it.
        raise


def in_background(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that is kept alive, and whose failure is logged."""
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _background.remove(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("background task failed", exc_info=error)
