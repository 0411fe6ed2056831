"""One side of an HTTP exchange. h11 reads and writes the heads, and any chunked body."""

import socket
from http import HTTPStatus
from typing import TypeVar

import h11

from ptyrpc import limits
from ptyrpc.network.sockets import copy, receive, send_all
from ptyrpc.text import head_bytes, visible

Headers = list[tuple[bytes, bytes]]
Head = h11.Request | h11.InformationalResponse | h11.Response
ResponseHead = TypeVar("ResponseHead", h11.InformationalResponse, h11.Response)

_BODY_READ_BYTES = 256 * limits.KIB
_STATUS_BYTES = 400
# These describe one connection and not the message, so a proxy does not pass them on.
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te upgrade"
    b" transfer-encoding content-length host".split()
)


class ProxyError(Exception):
    """The proxy answers a request itself, with this status and cause."""

    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status
        self.cause = cause


class Peer:
    """A client or a server, for the time of one request and its response."""

    def __init__(
        self, sock: socket.socket, role: type[h11.CLIENT | h11.SERVER], unread: bytes = b""
    ) -> None:
        """`role` is the proxy's own. `unread` was received during the previous exchange."""
        self.sock = sock
        self.parser = h11.Connection(role, max_incomplete_event_size=limits.PROXY_HEADER_BYTES - 1)
        if unread:
            self.parser.receive_data(unread)
        # How much of what the parser holds was a body, which has been passed on without it.
        self._bypassed = 0

    @property
    def unread(self) -> bytes:
        """What has been received beyond the last message."""
        return self.parser.trailing_data[0][self._bypassed :]

    async def receive_head(self) -> Head | None:
        """Return the next head, or None if the peer has closed the connection instead."""
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            room = limits.PROXY_HEADER_BYTES - len(self.unread)
            self.parser.receive_data(await receive(self.sock, room))
        return event if isinstance(event, Head) else None

    async def send(self, event: h11.Event) -> None:
        await send_all(self.sock, self.parser.send(event) or b"")

    async def pass_body(self, receiver: "Peer", length: int | None) -> None:
        """Pass on a body of `length` bytes or, if that is None, one that marks its own end."""
        if length is not None:
            # Such a body needs no parsing, and copying it through h11 would halve its speed.
            start = self.unread[:length]
            self._bypassed = len(start)
            await send_all(receiver.sock, start)
            if len(start) + await copy(self.sock, receiver.sock, length - len(start)) < length:
                raise h11.RemoteProtocolError("the connection closed in the middle of a body")
            return
        while not isinstance(event := self.parser.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                await receiver.send(event)
            else:
                self.parser.receive_data(await receive(self.sock, _BODY_READ_BYTES))
        # Only a chunked body can have trailers, and HTTP/1.0 has no chunks.
        is_old = receiver.parser.their_http_version == b"1.0"
        await receiver.send(h11.EndOfMessage() if is_old else event)


def header(head: Head, name: bytes) -> bytes | None:
    return next((value for found, value in head.headers if found == name), None)


def connection_options(head: Head) -> set[bytes]:
    values = (value for name, value in head.headers if name == b"connection")
    return {option.strip() for value in values for option in value.lower().split(b",")}


def declared_length(head: Head) -> int | None:
    """Return a message's Content-Length. Chunks take precedence over it."""
    length = header(head, b"content-length")
    return None if length is None or header(head, b"transfer-encoding") else int(length)


def headers_to_pass_on(head: Head) -> Headers:
    """Return a message's own headers, and exactly one that says how long its body is, if any does.

    With only one such header, the receiver cannot find another end to the body than the proxy did.
    """
    dropped = _HOP_BY_HOP | connection_options(head)
    headers = [pair for pair in head.headers.raw_items() if pair[0].lower() not in dropped]
    if header(head, b"transfer-encoding"):
        headers.append((b"Transfer-Encoding", b"chunked"))
    elif length := header(head, b"content-length"):
        headers.append((b"Content-Length", length))
    return headers


def upgrade_headers(head: Head) -> Headers:
    """Return the headers that ask for or agree to another protocol, such as WebSocket."""
    protocol = header(head, b"upgrade")
    return [(b"Connection", b"Upgrade"), (b"Upgrade", protocol)] if protocol else []


def with_headers(head: ResponseHead, headers: Headers) -> ResponseHead:
    """Return a response's status with other headers, in the proxy's own version of HTTP."""
    return type(head)(status_code=head.status_code, reason=head.reason, headers=headers)


def unframed(head: h11.Response) -> bytes:
    """Return a head whose body ends with the connection. h11 would add chunks for a known peer."""
    return h11.Connection(h11.SERVER).send(head)


def error_response(status: HTTPStatus, cause: str) -> bytes:
    """Return a whole response. Most clients show only the status line of a failed CONNECT."""
    text = f"ptyrpc sandbox: {visible(cause)}"
    body = f"{text}\n".encode()
    head = (
        f"HTTP/1.1 {status.value} {status.phrase} ({head_bytes(text, _STATUS_BYTES)})\r\n"
        "Content-Type: text/plain; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\n"
        "Connection: close\r\n\r\n"
    )
    return head.encode("ascii", errors="replace") + body
