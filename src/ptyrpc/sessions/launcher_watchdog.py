"""Noticing that the launcher is stopped or stuck, and resuming it where that is enough."""

import os
import signal
import socket
from contextlib import suppress
from time import monotonic

from ptyrpc.linux.process_tree import inspect_process, nearest_below, signal_group
from ptyrpc.linux.sockets import has_unread_data
from ptyrpc.sessions.keeper_client import SLOW_SECONDS
from ptyrpc.sessions.keeper_recovery import resume_keeper

_CHECKS_UNTIL_STUCK = 5


class LauncherWatchdog:
    """Watches one launcher, which must be a child of this process that has not been reaped."""

    def __init__(self, pid: int, connection: socket.socket) -> None:
        self._pid = pid
        self._connection = connection
        self._stopped_since: float | None = None
        self._next_check = 0.0
        self._failed_checks = 0

    def resume(self) -> None:
        """Resume the launcher, its keepers, and the children that they have forked in advance."""
        signal_group(self._pid, signal.SIGCONT)
        with suppress(OSError):
            for process in nearest_below(self._pid):
                if process.state == "T" and process.name in ("ptyrpc-spare", "ptyrpc-launcher"):
                    process.send(signal.SIGCONT)

    def resume_if_left_stopped(self) -> None:
        """A stopped launcher cannot look after its keepers, even when nobody is waiting for it."""
        if not os.waitid(os.P_PID, self._pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
            self._stopped_since = None
        elif self._stopped_since is None:
            self._stopped_since = monotonic()
        elif monotonic() - self._stopped_since >= SLOW_SECONDS:
            self._stopped_since = None
            self.resume()

    def on_progress(self) -> None:
        self._failed_checks = 0

    def on_slow(self) -> bool:
        """Resume whatever is stopped. Return True if the launcher is stuck, and must be replaced.

        It counts as stuck if, for some seconds, it has neither run nor read its requests.
        """
        if monotonic() >= self._next_check:
            self._next_check = monotonic() + 0.9 * SLOW_SECONDS
            with suppress(OSError):
                process = inspect_process(self._pid)
                is_idle = process is not None and process.state != "R"
                has_failed = is_idle and has_unread_data(self._connection)
                self._failed_checks = self._failed_checks + 1 if has_failed else 0
            # A new command may stop its keeper before that has been able to report.
            for process in nearest_below(self._pid):
                if process.parent == self._pid and process.state == "T":
                    resume_keeper(process.pid)
            self.resume()
        return self._failed_checks >= _CHECKS_UNTIL_STUCK
