"""A keeper's connection to the current server, if there is one. It never blocks on the server."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ptyrpc.keeper.loop import READ, WRITE, Loop
from ptyrpc.output.log.format import Extent
from ptyrpc.protocol import messages
from ptyrpc.protocol.frames import NO_CALL, FrameReader, encode_frame, request_reader

# Sends the answer to one request.
Reply = Callable[[messages.Report], None]

_ACCEPT_RETRY_SECONDS = 0.01


class ServerConnection:
    """Passes on the server's requests, sends reports, and accepts the next server's connection."""

    def __init__(
        self,
        loop: Loop,
        listener: socket.socket,
        on_request: Callable[[messages.Request | None, Reply], None],
        on_connected: Callable[[], None],
        on_disconnected: Callable[[], None],
    ) -> None:
        """`on_request` gets None for a request that this keeper cannot decode."""
        self._loop = loop
        self._listener = listener
        self._on_request = on_request
        self._on_connected = on_connected
        self._on_disconnected = on_disconnected
        self._server: socket.socket | None = None
        self._requests = request_reader()
        self._outgoing = bytearray()
        self._unsent_extent: Extent | None = None
        self._unanswered_writes = 0
        self._dispatching = False
        listener.setblocking(False)
        loop.watch(listener.fileno(), READ, self._accept)

    def adopt(self, server: socket.socket, requests: FrameReader[messages.Request]) -> None:
        """Start to use a connection. `requests` holds whatever has been read from it so far."""
        server.setblocking(False)
        self._server, self._requests = server, requests
        self._loop.watch(server.fileno(), READ, self._on_ready)
        self._on_connected()
        self._dispatch()

    def report(self, report: messages.Report, call: int = NO_CALL) -> None:
        """Send a report. With no server it is dropped, because Hello informs the next one."""
        if self._server:
            backlog = bool(self._outgoing)
            self._queue_extent()
            self._outgoing += encode_frame(report, call)
            if not backlog:
                self._send()

    def report_extent(self, extent: Extent) -> None:
        """Report that the log has grown.

        Each extent replaces any unsent one, so nothing piles up while the server is not reading.
        """
        self._unsent_extent = extent
        if not self._dispatching:
            self._send_extent()

    def flush(self, seconds: float) -> None:
        """Wait up to `seconds` for the server to take the unsent reports, before exiting."""
        if self._server and self._outgoing:
            with suppress(OSError):
                self._server.settimeout(seconds)
                self._server.sendall(self._outgoing)

    def _accept(self) -> None:
        # The previous server may have sent requests just before it died. They are carried out
        # first, so that Hello tells the new server about them. A write may still be waiting for the
        # emulator, and then the new server waits too: it would not know of that write, and so would
        # type the client's retry a second time.
        while self._server and self._receive():
            pass
        server = None
        if not self._unanswered_writes:
            with suppress(OSError):
                server, _ = self._listener.accept()
        if server:
            self._loop.cancel(self._accept)
            self._loop.watch(self._listener.fileno(), READ, self._accept)
            self._disconnect()
            self.adopt(server, request_reader())
        else:
            self._loop.unwatch(self._listener.fileno())
            self._loop.after(_ACCEPT_RETRY_SECONDS, self._accept)

    def _on_ready(self) -> None:
        self._receive()
        if self._server and self._outgoing:
            self._send()
            if not self._outgoing:
                self._loop.watch(self._server.fileno(), READ, self._on_ready)

    def _receive(self) -> bool:
        """Read and carry out requests. Return False if there was nothing to read."""
        assert self._server
        try:
            data = self._server.recv(65_536)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            self._disconnect()
            return False
        self._requests.feed(data)
        self._dispatch()
        return True

    def _dispatch(self) -> None:
        # Output that is stored meanwhile is reported with the answers, so the server wakes once.
        self._dispatching = True
        for call, request in self._requests:
            is_write = isinstance(request, messages.Write | messages.Run)
            self._unanswered_writes += is_write
            self._on_request(request, partial(self._reply, self._server, call, is_write))
        self._dispatching = False
        self._send_extent()

    def _reply(
        self, sender: socket.socket | None, call: int, is_write: bool, report: messages.Report
    ) -> None:
        self._unanswered_writes -= is_write
        if sender is self._server and call != NO_CALL:
            self.report(report, call)

    def _send_extent(self) -> None:
        if self._server and not self._outgoing:
            self._queue_extent()
            self._send()

    def _queue_extent(self) -> None:
        if self._unsent_extent:
            self._outgoing += encode_frame(messages.OutputGrew(self._unsent_extent))
            self._unsent_extent = None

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
            # The server has gone. `_receive` disconnects once it has read the last requests.
            self._outgoing.clear()

    def _disconnect(self) -> None:
        if self._server:
            self._loop.unwatch(self._server.fileno())
            self._server.close()
            self._server = self._unsent_extent = None
            self._outgoing.clear()
            self._on_disconnected()
