"""The server's connection to one keeper."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ptyrpc.errors import Reason, Refusal
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import SOCKET_FILE


class KeeperClient(asyncio.Protocol):
    """`greeting` is the keeper's first message, or None if it went without one."""

    def __init__(
        self,
        on_report: Callable[[messages.Report], None] = lambda report: None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_report = on_report
        self._on_lost = on_lost
        self._transport: asyncio.Transport | None = None
        self._incoming = bytearray()
        self._calls: dict[int, asyncio.Future[messages.Report]] = {}
        self._last_call = 0
        loop = asyncio.get_running_loop()
        self.greeting: asyncio.Future[messages.Report | None] = loop.create_future()
        self.lost: asyncio.Future[None] = loop.create_future()

    async def open(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=connection)

    def send(self, request: messages.Request, call: int = 0) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(messages.frame(call, request))

    def call(self, request: messages.Request) -> asyncio.Future[messages.Report]:
        """The keeper's answer, which is ENDED if it goes without giving one."""
        answer: asyncio.Future[messages.Report] = asyncio.get_running_loop().create_future()
        if self.lost.done():
            answer.set_result(messages.ENDED)
        else:
            self._last_call += 1
            self._calls[self._last_call] = answer
            self.send(request, self._last_call)
        return answer

    def abandon(self) -> None:
        """Leave the keeper to itself, or to the next server."""
        self._on_lost = lambda: None
        if self._transport:
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._incoming += data
        for body in messages.take_frames(self._incoming):
            call, report = messages.REPORTS.decode(body)
            if call:
                self._answer(call, report)
                continue
            self._on_report(report)
            if not self.greeting.done():
                self.greeting.set_result(report)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self.lost.set_result(None)
        for call in list(self._calls):
            self._answer(call, messages.ENDED)
        if not self.greeting.done():
            self.greeting.set_result(None)
        self._on_lost()

    def _answer(self, call: int, report: messages.Report) -> None:
        answer = self._calls.pop(call)
        if not answer.done():
            answer.set_result(report)


def refusal_of(failed: messages.Failed) -> Refusal:
    return Refusal(Reason(failed.reason), failed.message)


def listen_for_servers(directory: str) -> socket.socket:
    """The socket that a keeper will listen on.

    The server makes it, so that it can be connected to from before the keeper exists until
    exactly when the keeper is gone. No later server has to guess at a spawn in flight.
    """
    listener = socket.socket(socket.AF_UNIX)
    try:
        with _short_socket_path(directory) as path:
            listener.bind(path)
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


def connect_to_keeper(directory: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with _short_socket_path(directory) as path:
            connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            return None
        raise
    return connection


@contextmanager
def _short_socket_path(directory: str) -> Iterator[str]:
    """A socket's path holds 107 bytes, and state directories get longer than that."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_FILE}"
    finally:
        os.close(descriptor)
