"""Waiting on several sessions at once, for the first in which a condition holds."""

import asyncio
from collections.abc import Sequence
from typing import Any

from ptyrpc.sessions.wait_outcome import Stop, StopReason
from ptyrpc.sessions.waiting import Waiter


async def first_to_stop(waiters: Sequence[Waiter]) -> tuple[Waiter, Stop]:
    """Return the first waiter that stops. If all of them expire, return the first in the list."""
    tasks = [asyncio.create_task(waiter.until_stopped()) for waiter in waiters]
    try:
        pending = set(tasks)
        while pending and not any(map(_has_succeeded, tasks)):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        # The condition may have held from the start in a session that takes longer to search. The
        # list's order then decides, so each waiter gets to finish its first look.
        for waiter, task in zip(waiters, tasks, strict=True):
            either: list[asyncio.Future[Any]] = [task, waiter.has_looked]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if _has_succeeded(task):
                return waiter, task.result()
        return waiters[0], tasks[0].result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _has_succeeded(task: asyncio.Task[Stop]) -> bool:
    return task.done() and task.result().reason is not StopReason.WAIT_EXPIRED
