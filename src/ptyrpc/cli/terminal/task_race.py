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
    """Tasks that work side by side. The first result or failure is the outcome for all."""

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Session | int] = asyncio.get_running_loop().create_future()
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Session | int | None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_task_done)

    def finish(self, outcome: Session | int) -> None:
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
    """A crew whose outcome is an exit status if a signal tells us to stop."""
    race, loop = TaskRace(), asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup
            loop.add_signal_handler(number, race.finish, 128 + number)
    try:
        yield race
    finally:
        for task in race.tasks:
            task.cancel()
        await asyncio.gather(*race.tasks, return_exceptions=True)
