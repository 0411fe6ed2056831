"""Concurrent tasks, of which the first to produce a result ends `run` or `attach`."""

import asyncio
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from ptyrpc.client import (
    Session,
)

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)


class TaskRace:
    """Runs tasks concurrently. The first result or exception from any of them is the `outcome`.

    A task that returns None ends without deciding the outcome. The outcome is an ended session or
    an exit status.
    """

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Session | int] = asyncio.get_running_loop().create_future()
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Session | int | None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_task_done)

    def finish(self, outcome: Session | int) -> None:
        """Set the outcome, unless the race already has one."""
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self.tasks.remove(task)
        if task.cancelled():
            return
        if error := task.exception():
            if not self.outcome.done():
                self.outcome.set_exception(error)
        elif task.result() is not None:
            self.finish(task.result())


@asynccontextmanager
async def race_with_signals() -> AsyncIterator[TaskRace]:
    """Yield a race that a termination signal ends with the status 128 + the signal's number.

    Any tasks that are still running are cancelled when the block exits.
    """
    race, loop = TaskRace(), asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, race.finish, 128 + number)
    try:
        yield race
    finally:
        for task in race.tasks:
            task.cancel()
        await asyncio.gather(*race.tasks, return_exceptions=True)
