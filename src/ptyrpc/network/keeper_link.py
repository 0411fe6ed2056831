"""Borrowing the sockets of a session's network from its keeper. See `protocol.network`."""

import asyncio
import errno
import socket

from ptyrpc.linux.paths import short_path
from ptyrpc.network.sockets import until_ready
from ptyrpc.protocol.network import BATCH, NETWORK_SOCKET_FILE


class KeeperLink:
    def __init__(self) -> None:
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._spare: list[socket.socket] = []
        self._turn = asyncio.Lock()
        self._answer_due = False

    async def open(self, directory: str) -> list[socket.socket]:
        """Connect, and return the sockets that the keeper holds."""
        with short_path(directory, NETWORK_SOCKET_FILE) as path:
            self._connection.connect(path)
        return await self._receive()

    async def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Return a TCP socket that is inside the session's network."""
        async with self._turn:
            while not (found := [sock for sock in self._spare if sock.family == family]):
                # The answer to a caller that has since been cancelled is read by the next one.
                if not self._answer_due:
                    self._connection.send(bytes([family]))
                    self._answer_due = True
                self._spare += await self._receive()
            self._spare.remove(found[0])
            return found[0]

    def drop_spares(self) -> None:
        while self._spare:
            self._spare.pop().close()

    def close(self) -> None:
        """No task may be waiting in `open` or `new_socket`."""
        self.drop_spares()
        self._connection.close()

    async def _receive(self) -> list[socket.socket]:
        await until_ready(self._connection)
        self._answer_due = False
        data, descriptors, flags, _ = socket.recv_fds(self._connection, 1, BATCH)
        sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        for sock in sockets:
            sock.set_inheritable(False)
        if flags & socket.MSG_CTRUNC:
            for sock in sockets:
                sock.close()
            raise OSError(errno.EMFILE, "the server is out of file descriptors")
        if not data:
            raise ConnectionResetError(errno.ECONNRESET, "the session has ended")
        if not sockets:
            raise OSError(errno.ENONET, "the keeper cannot make a socket in the session's network")
        return sockets
