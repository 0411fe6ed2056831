"""The launcher: a small process without threads or gRPC, whose job is to fork keepers.

The server sends it one end of a connection. The launcher forks, and the new process reads its job
from that connection. Everything that a keeper needs is imported before the fork, so keepers share
that memory and are not affected when the package is upgraded.

If a keeper dies or gives up, its descendants become the launcher's children, and the launcher kills
them. So it stays until its last keeper has gone, even when its server has stopped.
"""

import gc
import os
import resource
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from ptyrpc.keeper.heap import fill_gaps
from ptyrpc.keeper.job import refuse, run_job
from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.warmup import warm_up
from ptyrpc.limits import MIB
from ptyrpc.linux import prctl
from ptyrpc.linux.malloc import keep_freed_memory
from ptyrpc.linux.process_tree import Killer, reap
from ptyrpc.linux.signals import catch_signals, reset_signals, signal_pipe

# A dead keeper's processes are killed in quick rounds at first, and in slow ones if any survive.
_QUICK_SWEEP_SECONDS, _SLOW_SWEEP_SECONDS = 0.005, 1.0
_QUICK_PHASE_SECONDS = 2.0
# A command can stop its own keeper. It is resumed after this long, so that timeouts still fire.
_RESUME_SECONDS = 1.0


class Launcher:
    def __init__(self, server: socket.socket) -> None:
        self._server = server
        self._server_gone = False
        self._loop = Loop()
        self._keepers: set[int] = set()
        self._stopped: set[int] = set()
        self._killer = Killer()
        self._quick_until = 0.0
        self._signals = signal_pipe()

    def run(self) -> None:
        with suppress(ConnectionError):
            self._server.send(b"ready")
        self._loop.watch(self._server.fileno(), READ, self._on_request)
        self._loop.watch(self._signals[0], READ, self._on_signal)
        self._loop.run()

    def _on_request(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._server, 1, 1)
        except ConnectionError:
            data, descriptors = b"", []
        if not data:
            self._loop.unwatch(self._server.fileno())
            self._server_gone = True
            self._stop_if_done()
        for descriptor in descriptors:
            self._fork(descriptor)
            os.close(descriptor)

    def _fork(self, descriptor: int) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            connection = socket.socket(fileno=descriptor)
            refuse(connection, error)
            connection.detach()
            return
        if pid == 0:
            self._become_keeper(descriptor)
        self._keepers.add(pid)

    def _become_keeper(self, descriptor: int) -> NoReturn:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            for inherited in (self._server.detach(), *self._signals):
                os.close(inherited)
            self._killer.close()
            run_job(socket.socket(fileno=descriptor))
            status = 0
        finally:
            os._exit(status)

    def _on_signal(self) -> None:
        os.read(self._signals[0], 4096)
        statuses, _ = reap()
        if any(statuses[pid] for pid in self._keepers & statuses.keys()):
            self._quick_until = time.monotonic() + _QUICK_PHASE_SECONDS
            self._loop.after(0, self._sweep)
        self._keepers -= statuses.keys()
        with suppress(ChildProcessError):
            while stopped := os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WNOHANG):
                # Setting the timer again would put it off, for as long as keepers keep stopping.
                if not self._stopped:
                    self._loop.after(_RESUME_SECONDS, self._resume_keepers)
                self._stopped.add(stopped.si_pid)
        self._stop_if_done()

    def _resume_keepers(self) -> None:
        for pid in self._stopped & self._keepers:
            os.kill(pid, signal.SIGCONT)
        self._stopped.clear()

    def _sweep(self) -> None:
        """Kill the processes that a dead keeper has left, and repeat until there are none."""
        is_quick = time.monotonic() < self._quick_until
        if any(self._killer.kill(sparing=self._keepers)):
            self._loop.after(_QUICK_SWEEP_SECONDS if is_quick else _SLOW_SWEEP_SECONDS, self._sweep)
        else:
            self._quick_until = 0.0
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self._server_gone and not self._keepers and time.monotonic() >= self._quick_until:
            self._loop.stop()


def main(server: int, descriptor_limit: int, scratch: str) -> None:
    os.set_inheritable(server, False)
    reset_signals()
    catch_signals(signal.SIGCHLD, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)
    prctl.become_subreaper()
    keep_freed_memory(2 * MIB)
    warm_up(scratch, keeping=server)
    prctl.set_name(b"ptyrpc-launcher")
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(descriptor_limit, hard_limit), hard_limit))
    # Replace the server's stderr with /dev/null, so that its reader sees it close with the server.
    os.dup2(sys.stdin.fileno(), sys.stderr.fileno())
    fill_gaps()
    # A garbage collection in a keeper would write to every object, and so copy the shared pages.
    gc.freeze()
    Launcher(socket.socket(fileno=server)).run()
