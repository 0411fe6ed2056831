"""Naming the processes that are ended because their session's command has exited.

The keeper ends most of them itself. But when a command on a terminal exits, the kernel at once
sends SIGHUP to the foreground process group, and an interactive shell may signal its jobs as it
leaves. Those processes can be dead before the keeper wakes, so it judges by how they died.
"""

import os
import re
import signal
import time
from collections import deque
from collections.abc import Iterable

from ptyrpc.linux.process_tree import MAX_NAMES, Process, descendants, printable_names

# The signals are sent just before the command's exit can be seen. An orphan that they end may
# therefore be reaped first, by up to this long on a busy machine.
_EARLY_SECONDS = 0.1
# A shell, and many a program with a handler, reports a fatal signal with this exit code.
_HUNG_UP_CODE = 128 + signal.SIGHUP
_LEAVES_A_SHELL = re.compile(rb"\s*(?:exit|logout)\b|\x04")


class Leftovers:
    """Collects the first `MAX_NAMES` of them. A session that is killed has none."""

    def __init__(self, command: int, *, on_terminal: bool) -> None:
        """`command` is the command's pid, which also names its process group and its session."""
        self._command = command
        self._on_terminal = on_terminal
        self._command_has_exited = False
        self._early: deque[tuple[float, Process]] = deque(maxlen=MAX_NAMES)
        self._stopped_jobs: list[Process] = []
        self._found: dict[int, Process] = {}

    def names(self) -> list[str]:
        return printable_names(self._found.values())

    def add(self, processes: Iterable[Process]) -> None:
        """Note processes that the keeper is about to end."""
        self._note(process for process in processes if process.alive)

    def on_input(self, line: bytes) -> None:
        """Look at a line that is about to be typed, in case it makes a shell exit.

        bash ends its stopped jobs as it leaves, and often reaps them too. So this is the last
        moment at which they are sure to be seen.
        """
        processes = descendants() if _LEAVES_A_SHELL.match(line) else []
        self._stopped_jobs = [process for process in processes if process.state == "T"]

    def on_command_exit(self, *, children_remain: bool) -> None:
        """Note that the command has exited by itself."""
        self._command_has_exited = True
        since = time.monotonic() - _EARLY_SECONDS
        self._note(process for when, process in self._early if when >= since)
        self._note(self._stopped_jobs)
        if children_remain and self._on_terminal:
            # These are dying now. The keeper will not see them exit if their own parents reap them.
            group = (process for process in descendants() if process.group == self._command)
            self.add(process for process in group if not process.ignores(signal.SIGHUP))

    def on_orphan_exit(self, process: Process, wait_status: int) -> None:
        if not self._was_hung_up(process, os.waitstatus_to_exitcode(wait_status)):
            return
        if self._command_has_exited:
            self._note([process])
        else:
            self._early.append((time.monotonic(), process))

    def _was_hung_up(self, process: Process, code: int) -> bool:
        if not self._on_terminal or process.session != self._command:
            return False
        has_handled_it = process.group == self._command and process.catches(signal.SIGHUP)
        return code in (-signal.SIGHUP, _HUNG_UP_CODE) or (code >= 0 and has_handled_it)

    def _note(self, processes: Iterable[Process]) -> None:
        # A later sighting replaces an earlier one, because an exec may have changed the name.
        for process in processes if self._command_has_exited else ():
            if process.pid in self._found or len(self._found) < MAX_NAMES:
                self._found[process.pid] = process
