"""Ending every process of a session."""

import signal
import time
from collections.abc import Callable

from ptyrpc.keeper.leftovers import Leftovers
from ptyrpc.keeper.loop import Loop
from ptyrpc.linux.process_tree import Killer, Process, descendants, signal_group

# How long processes get to exit after SIGTERM, and then again after SIGKILL.
_GRACE_SECONDS = 1.0
# How long the command's own process group gets to exit before the other descendants are looked for.
_HEAD_START_SECONDS = 0.02
_RETRY_SECONDS = 0.005
# SIGKILL is repeated for this long if new processes keep appearing.
_LONGEST_CHASE_SECONDS = 5.0
_MAX_REPORTED = 64


class Terminator:
    """Sends SIGTERM to every descendant, then SIGKILL, and finally gives up on any that remain.

    `survivors` has the pids of the processes that outlived SIGKILL.
    """

    def __init__(self, loop: Loop, leftovers: Leftovers, on_give_up: Callable[[], None]) -> None:
        self._loop = loop
        self._leftovers = leftovers
        self._on_give_up = on_give_up
        self._signalled_group = 0
        self._killer = Killer()
        # When SIGKILL was first sent, and the pids that it was last sent to.
        self._killing_since = 0.0
        self._last_killed: set[int] = set()
        self.started = False
        self.survivors: list[int] = []

    def end_command(self, group: int) -> None:
        """End a running command and its descendants.

        Its process group is signalled first. That is usually everything, and then the session ends
        before the process tree has to be scanned.
        """
        self._begin()
        self._signalled_group = group
        signal_group(group, signal.SIGTERM, signal.SIGCONT)
        self._loop.after(_HEAD_START_SECONDS, self._ask_others_to_exit)

    def end_leftovers(self) -> None:
        """End the descendants of a command that has exited by itself."""
        self._begin()
        processes = descendants()
        self._leftovers.add(processes)
        self._ask_to_exit(processes)

    def cancel(self) -> None:
        self._loop.cancel(self._ask_others_to_exit)
        self._loop.cancel(self._kill)

    def _begin(self) -> None:
        self.started = True
        self._loop.after(_GRACE_SECONDS, self._kill)

    def _ask_others_to_exit(self) -> None:
        self._ask_to_exit(descendants())

    def _ask_to_exit(self, processes: list[Process]) -> None:
        for process in processes:
            signums = [] if process.group == self._signalled_group else [signal.SIGTERM]
            # Interactive shells ignore SIGTERM and exit on SIGHUP. But a program that handles only
            # SIGTERM is not sent SIGHUP, which would kill it in the middle of its clean-up.
            if process.catches(signal.SIGHUP) or not process.catches(signal.SIGTERM):
                signums.append(signal.SIGHUP)
            process.send(*signums, signal.SIGCONT)

    def _kill(self) -> None:
        children, processes = self._killer.kill()
        self._leftovers.add(processes)
        self._killing_since = self._killing_since or time.monotonic()
        seconds = time.monotonic() - self._killing_since
        alive = [process.pid for process in processes if process.alive] or children
        is_stuck = seconds > _GRACE_SECONDS and set(alive) == self._last_killed
        self._last_killed = set(alive)
        if alive and (is_stuck or seconds > _LONGEST_CHASE_SECONDS):
            self.survivors = alive[:_MAX_REPORTED]
            self._on_give_up()
        else:
            self._loop.after(_RETRY_SECONDS, self._kill)
