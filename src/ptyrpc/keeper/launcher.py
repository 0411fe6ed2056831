"""The launcher: a small process without threads or gRPC, whose only work is to fork keepers.

The server sends it a connection, and nothing else; a keeper learns its job from that.
Everything that a keeper will need is imported here, so keepers share that memory, and
outlive an upgrade of the package. The launcher stays until its last keeper has gone, to end
whatever one of them orphans by dying.
"""

import gc
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from ptyrpc.keeper.job import refuse, run_job
from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.warmup import warm_up
from ptyrpc.limits import MIB
from ptyrpc.linux import syscalls
from ptyrpc.linux.process_tree import descendants, kill_all, reap

_SWEEP_SECONDS = 0.05
_MOST_SWEEPS = 40


class Launcher:
    def __init__(self, server: socket.socket) -> None:
        self._server = server
        self._server_gone = False
        self._loop = Loop()
        self._keepers: set[int] = set()
        self._sweeps_left = 0
        self._signals = syscalls.signal_pipe()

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
            run_job(socket.socket(fileno=descriptor))
            status = 0
        finally:
            os._exit(status)

    def _on_signal(self) -> None:
        os.read(self._signals[0], 4096)
        statuses, _ = reap()
        if any(statuses[pid] for pid in self._keepers & statuses.keys()):
            self._sweeps_left = _MOST_SWEEPS
            self._loop.after(0, self._sweep)
        self._keepers -= statuses.keys()
        self._stop_if_done()

    def _sweep(self) -> None:
        orphans = descendants(sparing=self._keepers)
        kill_all(orphans)
        self._sweeps_left = self._sweeps_left - 1 if orphans else 0
        if self._sweeps_left:
            self._loop.after(_SWEEP_SECONDS, self._sweep)
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self._server_gone and not self._keepers and not self._sweeps_left:
            self._loop.stop()


def main(server: int, descriptor_limit: int, scratch: str) -> None:
    syscalls.reset_signals()
    syscalls.catch(signal.SIGCHLD, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)
    syscalls.become_subreaper()
    syscalls.keep_freed_memory(2 * MIB)
    warm_up(scratch, keeping=server)
    syscalls.set_name(b"ptyrpc-launcher")
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(descriptor_limit, hard_limit), hard_limit))
    # Whoever reads the server's stderr should see it end with the server.
    os.dup2(sys.stdin.fileno(), sys.stderr.fileno())
    gc.freeze()  # A collection in a keeper would otherwise copy every page of the heap.
    Launcher(socket.socket(fileno=server)).run()
