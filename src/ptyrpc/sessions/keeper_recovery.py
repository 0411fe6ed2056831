"""What the server does about a keeper that does not answer.

A keeper runs as the same user as its command, so the command can stop it with a signal. It can also
be stuck, for example on a disk that has hung. A bare pid is signalled only while the keeper's
connection is open. The keeper is alive then, so the pid cannot have been reused.
"""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Literal

from ptyrpc.linux.process_tree import Process, inspect_process, nearest_below
from ptyrpc.protocol import messages
from ptyrpc.sessions.keeper_client import KeeperClient

_CHECK_SECONDS = 0.1
# A keeper that is still there this long after it was told to end its session is killed.
_END_SECONDS = 15.0
_KILLED_SECONDS = 1.0


class WriteLock(asyncio.Lock):
    """A lock whose holder knows all that has been typed, so that it can check a new write."""

    def __init__(self, keeper: Callable[[], KeeperClient | None]) -> None:
        super().__init__()
        self._keeper = keeper

    async def acquire(self) -> Literal[True]:
        """Raise a refusal if the keeper has not said in time what has been typed."""
        keeper = self._keeper()
        if keeper and not keeper.greeting.done():
            # Only its greeting has the unfinished line. Any answer comes after that.
            await keeper.call(messages.Probe(deep=False))
        await super().acquire()
        if keeper and (messages.Write in keeper.overdue or not keeper.greeting.done()):
            self.release()
            raise messages.UNRESPONSIVE.refusal()
        return True


def resume_keeper(pid: int) -> None:
    """Resume a keeper if it is stopped. If its command stops it again, pause that for a moment."""
    _send(pid, signal.SIGCONT)
    with suppress(OSError):
        if keeper := inspect_process(pid):
            asyncio.get_running_loop().call_later(_CHECK_SECONDS / 2, _pause_command, keeper)


async def see_keeper_off(keeper: KeeperClient, pid: Callable[[], int]) -> None:
    """Return once a keeper that has been told to end its session has gone, or is given up on."""
    deadline = monotonic() + _END_SECONDS
    while monotonic() < deadline:
        await asyncio.wait([keeper.lost], timeout=_CHECK_SECONDS)
        if keeper.lost.done():
            return
        resume_keeper(pid())
    _send(pid(), signal.SIGKILL)
    await asyncio.wait([keeper.lost], timeout=_KILLED_SECONDS)
    keeper.abandon()
    await asyncio.wait([keeper.lost])


def _pause_command(keeper: Process) -> None:
    with suppress(OSError):
        now = inspect_process(keeper.pid)
        if now and now.started == keeper.started and now.state == "T":
            running = [process for process in nearest_below(keeper.pid) if process.state != "T"]
            asyncio.get_running_loop().call_later(
                _CHECK_SECONDS, _send_all, running, signal.SIGCONT
            )
            _send_all(running, signal.SIGSTOP)
            keeper.send(signal.SIGCONT)


def _send_all(processes: list[Process], signum: int) -> None:
    with suppress(OSError):
        for process in processes:
            process.send(signum)


def _send(pid: int, signum: int) -> None:
    if pid:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signum)
