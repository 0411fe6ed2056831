"""A keeper's connection to whichever server there is. It never blocks on one."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ptyrpc.keeper.loop import READ, WRITE, Loop
from ptyrpc.output.log.format import Extent
from ptyrpc.protocol import messages

_RETRY_SECONDS = 0.01


class ServerConnection:
    def __init__(
        self,
        loop: Loop,
        listener: socket.socket,
        on_request: Callable[[messages.Request, Callable[[messages.Report], None]], None],
        on_server: Callable[[bool], None],
    ) -> None:
        self._loop = loop
        self._listener = listener
        self._on_request = on_request
        self._on_server = on_server
        self._server: socket.socket | None = None
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._untold_extent: Extent | None = None
        self._unanswered_writes = 0
        self._dispatching = False
        listener.setblocking(False)
        loop.watch(listener.fileno(), READ, self._accept)

    def adopt(self, server: socket.socket, received: bytes = b"") -> None:
        server.setblocking(False)
        self._server = server
        self._incoming += received
        self._loop.watch(server.fileno(), READ, self._on_ready)
        self._on_server(True)
        self._dispatch()

    def tell(self, report: messages.Report, call: int = 0) -> None:
        if self._server:
            backlog = bool(self._outgoing)
            self._queue_extent()
            self._outgoing += messages.frame(call, report)
            if not backlog:
                self._send()

    def tell_extent(self, extent: Extent, *, later: bool = False) -> None:
        """Only the newest extent matters, so a stopped server makes nothing pile up here."""
        self._untold_extent = extent
        if not (later or self._outgoing or self._dispatching):
            self.send_extent()

    def send_extent(self) -> None:
        if self._server and not self._outgoing:
            self._queue_extent()
            self._send()

    def flush(self, seconds: float) -> None:
        if self._server and self._outgoing:
            with suppress(OSError):
                self._server.settimeout(seconds)
                self._server.sendall(self._outgoing)

    def _accept(self) -> None:
        # What the last server asked before it died comes first, so that Hello covers it. That
        # includes a write that still waits for the emulator, or its retry would be typed too.
        while self._server and self._receive():
            pass
        server = None
        if not self._unanswered_writes:
            with suppress(OSError):
                server, _ = self._listener.accept()
        if server:
            self._loop.cancel(self._accept)
            self._loop.watch(self._listener.fileno(), READ, self._accept)
            self._drop()
            self.adopt(server)
        else:
            self._loop.unwatch(self._listener.fileno())
            self._loop.after(_RETRY_SECONDS, self._accept)

    def _on_ready(self) -> None:
        self._receive()
        if self._server and self._outgoing:
            self._send()
            if not self._outgoing:
                self._loop.watch(self._server.fileno(), READ, self._on_ready)

    def _receive(self) -> bool:
        assert self._server
        try:
            data = self._server.recv(65_536)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            self._drop()
            return False
        self._incoming += data
        self._dispatch()
        return True

    def _dispatch(self) -> None:
        self._dispatching = True  # Output that comes meanwhile is told with the answers.
        for body in messages.take_frames(self._incoming):
            call, request = messages.REQUESTS.decode(body)
            is_write = isinstance(request, messages.Write)
            self._unanswered_writes += is_write
            self._on_request(request, partial(self._reply, self._server, call, is_write))
        self._dispatching = False
        self.send_extent()

    def _reply(
        self, asker: socket.socket | None, call: int, is_write: bool, report: messages.Report
    ) -> None:
        self._unanswered_writes -= is_write
        if asker is self._server:
            self.tell(report, call)

    def _queue_extent(self) -> None:
        if self._untold_extent:
            self._outgoing += messages.frame(0, messages.Grew(self._untold_extent))
            self._untold_extent = None

    def _send(self) -> None:
        assert self._server
        try:
            while self._outgoing:
                del self._outgoing[: self._server.send(self._outgoing)]
                if not self._outgoing:
                    self._queue_extent()
        except BlockingIOError:
            self._loop.watch(self._server.fileno(), READ | WRITE, self._on_ready)
        except ConnectionError:
            self._outgoing.clear()  # Reading finds the end, after any last requests.

    def _drop(self) -> None:
        if self._server:
            self._loop.unwatch(self._server.fileno())
            self._server.close()
            self._server = self._untold_extent = None
            self._incoming.clear()
            self._outgoing.clear()
            self._on_server(False)
