"""Holding a confined session's network sockets, and lending them to each server in turn.

The keeper never accepts on the proxy's listener. While no server is up, the command's connections
therefore wait in the listener's queue, and the next server serves them.
"""

import os
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.linux.network_namespace import enter_network_of
from ptyrpc.linux.paths import short_path
from ptyrpc.protocol.network import BATCH, NETWORK_SOCKET_FILE

_ACCEPT_RETRY_SECONDS = 0.1


class NetworkHolder:
    """It needs no calls after it has been made, because the loop drives it."""

    def __init__(self, loop: Loop, directory: str, descriptors: list[int]) -> None:
        self._loop = loop
        self._descriptors = descriptors
        self._server: socket.socket | None = None
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        with short_path(directory, NETWORK_SOCKET_FILE) as path:
            self._listener.bind(path)
        self._listener.listen()
        self._await_server()

    def _await_server(self) -> None:
        if self._server:
            self._loop.unwatch(self._server.fileno())
            self._server.close()
            self._server = None
        self._loop.watch(self._listener.fileno(), READ, self._accept)

    def _accept(self) -> None:
        self._loop.unwatch(self._listener.fileno())
        try:
            self._server, _ = self._listener.accept()
            self._server.setblocking(False)
            socket.send_fds(self._server, [b"n"], self._descriptors)
        except OSError:
            self._loop.after(_ACCEPT_RETRY_SECONDS, self._await_server)
        else:
            self._loop.watch(self._server.fileno(), READ, self._on_request)

    def _on_request(self) -> None:
        assert self._server
        with suppress(OSError):
            if request := self._server.recv(1):
                if not self._send_new_sockets(self._server, family=request[0]):
                    self._server.send(b"e")
                return
        self._await_server()

    def _send_new_sockets(self, server: socket.socket, family: int) -> bool:
        """A process cannot leave a user namespace again, so a short-lived child enters it."""
        try:
            pid = os.fork()
        except OSError:
            return False
        if pid == 0:
            _make_sockets(server, family, self._descriptors[0])
        # Where the kernel lets the command signal this child, stopping it must not hang the keeper.
        _, status = os.waitpid(pid, os.WUNTRACED)
        if os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGKILL)
            _, status = os.waitpid(pid, 0)
        return status == 0


def _make_sockets(server: socket.socket, family: int, member: int) -> NoReturn:
    try:
        enter_network_of(member)
        sockets = [socket.socket(family).detach() for _ in range(BATCH)]
        socket.send_fds(server, [b"s"], sockets)
        os._exit(0)
    finally:
        os._exit(1)
