"""Small asyncio tools that the server and the front ends share."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Coroutine
from time import monotonic
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICKS_PER_HEARTBEAT = 30


class Notifier:
    """Wakes every task that is waiting on it.

    A notification is lost if nobody is waiting. So do not await anything between checking a
    condition and calling `wait`.
    """

    def __init__(self) -> None:
        self._waiters: set[asyncio.Future[None]] = set()

    def notify(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, seconds: float | None = None) -> None:
        """Return at the next `notify`, or when `seconds` have passed."""
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        # uvloop rounds timers to milliseconds. One that fired at once would make the caller spin.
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
    """Return when a stream is due a heartbeat if it stays quiet, on the monotonic clock.

    The time is rounded up to a tick that all streams share, because sending many heartbeats
    together costs far less than waking up for each.
    """
    tick = interval / _TICKS_PER_HEARTBEAT
    return math.ceil((monotonic() + interval) / tick) * tick


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await `work`. If the caller is cancelled, let the work finish and only then raise."""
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
            future.exception()  # Retrieving the exception stops asyncio from logging it.
        raise


async def first_of(*jobs: Coroutine[Any, Any, T]) -> T:
    """Run jobs until one returns or raises. If several end together, the earliest given counts.

    The others have stopped by the time this ends, so the caller may close what they were using.
    """
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))
    return next(task for task in tasks if task in done).result()


class BackgroundTasks:
    """Tasks that nobody awaits. asyncio holds a task only weakly, so these are kept alive here."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task, and log its failure if it has one."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._running.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background task failed", exc_info=error)
