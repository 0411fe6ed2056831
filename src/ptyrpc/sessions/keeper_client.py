"""The server's connection to one keeper."""

import asyncio
import socket
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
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
# A keeper that has owed an answer for this long is resumed, in case a signal has stopped it.
SLOW_SECONDS = 1.0
ANSWER_SECONDS = 10.0
_OPEN_CALLS = 1024


@dataclass(slots=True)
class _Call:
    kind: type[messages.Request]
    answer: asyncio.Future[messages.Report]
    on_answer: Callable[[messages.Report], None] | None
    began: float


class KeeperClient(asyncio.Protocol):
    """Sends requests to a keeper, but only those that the keeper's protocol version knows.

    `greeting` resolves to the keeper's first report, or to None if it went without sending one.
    `lost` resolves when the connection has closed.
    """

    def __init__(
        self,
        on_report: Callable[[messages.Report], None] = lambda report: None,
        on_lost: Callable[[], None] = lambda: None,
        on_slow: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_report` gets each report that is not the answer to a call.

        `on_slow` is called again and again while an answer is late.
        """
        self._on_slow = on_slow
        self._watchdog: asyncio.TimerHandle | None = None
        # The kinds of request of which one has passed its deadline, and is still unanswered.
        self.overdue: set[type[messages.Request]] = set()
        self._on_report = on_report
        self._on_lost = on_lost
        self._transport: asyncio.Transport | None = None
        self._reports = report_reader()
        self._version = messages.OLDEST_VERSION
        self._calls: dict[int, _Call] = {}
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

    def send_job(self, job: messages.Start | messages.Replay | messages.Render) -> None:
        """Send a new process its job. If its release does not know the job, it answers Failed."""
        self._write(job, NO_CALL)

    def call(
        self, request: messages.Request, on_answer: Callable[[messages.Report], None] | None = None
    ) -> asyncio.Future[messages.Report]:
        """Send a request, and return its future answer.

        That is TOO_OLD if the keeper does not know the request, ENDED if it has gone, and
        UNRESPONSIVE if it does not answer in time. `on_answer` gets the real answer, however late
        it comes. Until then, no other request of that kind is sent.
        """
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[messages.Report] = loop.create_future()
        if type(request) in self.overdue or len(self._calls) >= _OPEN_CALLS:
            answer.set_result(messages.UNRESPONSIVE)
            return answer
        self._last_call = call = self._last_call + 1
        self._calls[call] = _Call(type(request), answer, on_answer, monotonic())
        # One timer serves all calls, so that a quick one costs none.
        self._watchdog = self._watchdog or loop.call_later(SLOW_SECONDS / 4, self._check_calls)
        if request.since <= self._version or self.greeting.done():
            self._start_call(call, request)
        else:
            # The keeper's version is not known until its Hello arrives.
            self.greeting.add_done_callback(lambda _: self._start_call(call, request))
        return answer

    def abandon(self) -> None:
        """Treat the keeper as gone, without waiting for it to read what has been sent."""
        if self._transport:
            self._transport.abort()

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
        if answered := self._calls.pop(call, None):
            self.overdue.discard(answered.kind)
            if answered.on_answer:
                answered.on_answer(report)
            if not answered.answer.done():
                answered.answer.set_result(report)

    def _check_calls(self) -> None:
        self._watchdog = None
        if not self._calls:
            return
        now = monotonic()
        for call in self._calls.values():
            if now - call.began >= ANSWER_SECONDS:
                self.overdue.add(call.kind)
                if not call.answer.done():
                    call.answer.set_result(messages.UNRESPONSIVE)
        if now - next(iter(self._calls.values())).began >= SLOW_SECONDS:
            self._on_slow()
        self._watchdog = asyncio.get_running_loop().call_later(SLOW_SECONDS / 4, self._check_calls)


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
