"""The server's connection to one keeper."""

import asyncio
import socket
from collections.abc import Callable
from typing import TypeVar

from ptyrpc.errors import Reason
from ptyrpc.linux.paths import short_path
from ptyrpc.protocol import messages
from ptyrpc.protocol.frames import NO_CALL, encode_frame, report_reader
from ptyrpc.protocol.state import SOCKET_FILE

R = TypeVar("R", bound=messages.Report)

_UNKNOWN_ANSWER = messages.Failed(
    Reason.INTERNAL, "this server cannot read the answer of the session's keeper; upgrade ptyrpc"
)


class KeeperClient(asyncio.Protocol):
    """Sends requests to a keeper, but only those that the keeper's protocol version knows.

    `greeting` resolves to the keeper's first report, or to None if it went without sending one.
    `lost` resolves when the connection has closed.
    """

    def __init__(
        self,
        on_report: Callable[[messages.Report], None] = lambda report: None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_report` gets each report that is not the answer to a call."""
        self._on_report = on_report
        self._on_lost = on_lost
        self._transport: asyncio.Transport | None = None
        self._reports = report_reader()
        self._version = messages.OLDEST_VERSION
        self._calls: dict[int, asyncio.Future[messages.Report]] = {}
        self._last_call = 0
        loop = asyncio.get_running_loop()
        self.greeting: asyncio.Future[messages.Report | None] = loop.create_future()
        self.lost: asyncio.Future[None] = loop.create_future()

    async def open(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=connection)

    def send(self, request: messages.Request) -> None:
        """Send a request that needs no answer. It is dropped if the keeper may not know it."""
        if request.since <= self._version:
            self._write(request, NO_CALL)

    def send_job(self, job: messages.Replay | messages.Render) -> None:
        """Send a new process its job. If its release does not know the job, it answers Failed."""
        self._write(job, NO_CALL)

    def call(self, request: messages.Request) -> asyncio.Future[messages.Report]:
        """Send a request, and return its future answer.

        That is TOO_OLD if the keeper does not know the request, and ENDED if it has gone.
        """
        answer: asyncio.Future[messages.Report] = asyncio.get_running_loop().create_future()
        self._last_call = call = self._last_call + 1
        self._calls[call] = answer
        if request.since <= self._version or self.greeting.done():
            self._start_call(call, request)
        else:
            # The keeper's version is not known until its Hello arrives.
            self.greeting.add_done_callback(lambda _: self._start_call(call, request))
        return answer

    def close(self) -> None:
        """Close the connection without calling `on_lost`. A keeper with a session goes on."""
        self._on_lost = lambda: None
        if self._transport:
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._reports.feed(data)
        for call, report in self._reports:
            if call != NO_CALL:
                self._answer(call, report or _UNKNOWN_ANSWER)
            elif report:
                if isinstance(report, messages.Hello):
                    self._version = report.version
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

    def _start_call(self, call: int, request: messages.Request) -> None:
        if self.lost.done():
            self._answer(call, messages.ENDED)
        elif request.since > self._version:
            self._answer(call, messages.TOO_OLD)
        else:
            self._write(request, call)

    def _write(self, request: messages.Request, call: int) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(encode_frame(request, call))

    def _answer(self, call: int, report: messages.Report) -> None:
        answer = self._calls.pop(call, None)
        if answer and not answer.done():
            answer.set_result(report)


def expect(report: messages.Report, answer_type: type[R]) -> R:
    """Return a keeper's answer, or raise the refusal that it holds."""
    if isinstance(report, messages.Failed):
        raise report.refusal()
    assert isinstance(report, answer_type)
    return report


def make_keeper_socket(directory: str) -> socket.socket:
    """Make the socket on which a new keeper will listen for later servers.

    The server makes it, and not the keeper, so that connecting succeeds from before the keeper is
    forked until exactly when it is gone. If the server dies during a spawn, the next one therefore
    knows whether the session has a keeper.
    """
    listener = socket.socket(socket.AF_UNIX)
    try:
        with short_path(directory, SOCKET_FILE) as path:
            listener.bind(path)
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


def connect_to_keeper(directory: str) -> socket.socket | None:
    """Return a connection to the keeper of a session's directory, or None if there is no keeper."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with short_path(directory, SOCKET_FILE) as path:
            connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            return None
        raise
    return connection
