"""The HTTP proxy's conversation with one client: CONNECT tunnels, and plain HTTP requests."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import h11

from ptyrpc import limits
from ptyrpc.network import http
from ptyrpc.network.destination import Destination, parse_destination
from ptyrpc.network.http import Peer, ProxyError
from ptyrpc.network.sockets import (
    closing_or_resetting,
    copy,
    describe,
    pass_on_end,
    receive,
    relay,
    send_all,
    until_ready,
)
from ptyrpc.network.upstream import Upstream
from ptyrpc.tasks import first_of
from ptyrpc.text import quoted

_URL = re.compile(r"(?i:http)://(?:[^/?#\\]*@)?([^/?#]*)([^#]*)")
# A client may send its whole body before it reads an early response. Closing the connection at
# once would fail that send, and the client would never see the response.
_LINGER_SECONDS = 5.0


class Route(NamedTuple):
    """A connection to a destination, or else to the upstream proxy that leads there."""

    sock: socket.socket
    upstream: Upstream | None = None


# Checks a destination for a client, and connects to it or raises ProxyError. The flag says whether
# the connection is for a tunnel.
OpenRoute = Callable[[socket.socket, Destination, bool], Awaitable[Route]]


async def serve_client(open_route: OpenRoute, sock: socket.socket) -> None:
    unread = b""
    while True:
        client = Peer(sock, h11.SERVER, unread)
        try:
            if not (request := await _receive_request(client)):
                return
            if request.method == b"CONNECT":
                await _tunnel(open_route, client, request)
                return
            if not await _Exchange(client, request).run(open_route):
                break
        except ProxyError as error:
            await send_all(sock, http.error_response(error.status, error.cause))
            break
        unread = client.unread
    sock.shutdown(socket.SHUT_WR)
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await receive(sock, limits.PROXY_HEADER_BYTES):
                pass


async def _receive_request(client: Peer) -> h11.Request | None:
    try:
        async with asyncio.timeout(limits.PROXY_IDLE_SECONDS):
            request = await client.receive_head()
    except TimeoutError:
        if not client.unread:
            return None
        why = f"the request's headers took over {limits.PROXY_IDLE_SECONDS:g} s to arrive"
        raise ProxyError(HTTPStatus.REQUEST_TIMEOUT, why) from None
    except h11.RemoteProtocolError as error:
        status, why = HTTPStatus(error.error_status_hint), f"the request is not valid HTTP: {error}"
        if status == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
            why = f"the request's headers are over the limit of {limits.PROXY_HEADER_BYTES} bytes"
        raise ProxyError(status, why) from None
    return request if isinstance(request, h11.Request) else None


def _destination(authority: str, default_port: int | None = None) -> Destination:
    try:
        return parse_destination(authority, default_port)
    except ValueError as error:
        raise ProxyError(HTTPStatus.BAD_REQUEST, str(error)) from None


async def _tunnel(open_route: OpenRoute, client: Peer, request: h11.Request) -> None:
    destination = _destination(request.target.decode())
    route = await open_route(client.sock, destination, True)
    with closing_or_resetting(route.sock):
        server = Peer(route.sock, h11.CLIENT)
        if route.upstream:
            await _extend_tunnel(server, destination, route.upstream)
        await send_all(client.sock, b"HTTP/1.1 200 Connection established\r\n\r\n")
        await _join(client, server)


async def _extend_tunnel(server: Peer, destination: Destination, upstream: Upstream) -> None:
    target = str(destination).encode()
    headers = [(b"Host", target), *upstream.headers]
    try:
        async with asyncio.timeout(limits.CONNECT_SECONDS):
            await server.send(h11.Request(method="CONNECT", target=target, headers=headers))
            while isinstance(response := await server.receive_head(), h11.InformationalResponse):
                pass
    except (OSError, h11.ProtocolError):
        response = None
    if not (isinstance(response, h11.Response) and response.status_code < 300):
        raise _upstream_failed(destination, response)


def _upstream_failed(destination: Destination, response: http.Head | None) -> ProxyError:
    """Only the status is passed on, because an error page may quote the server's credentials."""
    answer = f"status {response.status_code}" if isinstance(response, h11.Response) else "no answer"
    why = f"the server's own proxy gave {answer} for {destination}"
    return ProxyError(HTTPStatus.BAD_GATEWAY, why)


async def _join(client: Peer, server: Peer) -> None:
    """Stop speaking HTTP, and pass on whatever the two send."""
    await send_all(server.sock, client.unread)
    await send_all(client.sock, server.unread)
    await relay(client.sock, server.sock)


class _Exchange:
    """One plain HTTP request and its response. Each gets its own check, and its own connection."""

    def __init__(self, client: Peer, request: h11.Request) -> None:
        self._client = client
        self._request = request
        target = request.target.decode()
        if not (url := _URL.match(target)):
            why = (
                f"{quoted(target)} is not an http:// URL; this is a proxy, and HTTPS needs CONNECT"
            )
            raise ProxyError(HTTPStatus.BAD_REQUEST, why)
        self._destination = _destination(url[1], 80)
        self._path = url[2] if url[2].startswith("/") else f"/{url[2]}"
        self._uploaded = self._responding = self._switched = self._keep_alive = False

    async def run(self, open_route: OpenRoute) -> bool:
        """Return whether the client's connection can take another request."""
        route = await open_route(self._client.sock, self._destination, False)
        with closing_or_resetting(route.sock):
            server = Peer(route.sock, h11.CLIENT)
            try:
                await server.send(self._outgoing_request(route.upstream))
                # The response may begin before the request's body has ended.
                await first_of(self._download(server, route.upstream), self._upload(server))
            except (OSError, h11.ProtocolError) as error:
                if self._responding:
                    raise ConnectionAbortedError from error
                why = f"the exchange with {self._destination} failed: {describe(error)}"
                raise ProxyError(HTTPStatus.BAD_GATEWAY, why) from None
            if self._switched:
                await _join(self._client, server)
        return self._keep_alive

    def _outgoing_request(self, upstream: Upstream | None) -> h11.Request:
        request, target = self._request, self._path
        # The Host header is made from the URL, so that it cannot name a site that was not checked.
        host = str(self._destination).removesuffix(":80")
        headers = [(b"Host", host.encode()), *http.headers_to_pass_on(request)]
        headers += http.upgrade_headers(request) or [(b"Connection", b"close")]
        if upstream:
            if request.method.upper() == b"TRACE":
                why = "TRACE is not passed to the server's own proxy, which would echo credentials"
                raise ProxyError(HTTPStatus.METHOD_NOT_ALLOWED, why)
            target, headers = f"http://{host}{target}", headers + upstream.headers
        return h11.Request(method=request.method, target=target, headers=headers)

    async def _upload(self, server: Peer) -> None:
        """Pass on the request's body. Return only if the client has gone."""
        client, request = self._client, self._request
        is_chunked = http.header(request, b"transfer-encoding")
        try:
            await client.pass_body(
                server, None if is_chunked else http.declared_length(request) or 0
            )
        except ConnectionError:
            pass  # A server that has stopped reading may still have sent a response.
        except h11.RemoteProtocolError as error:
            if self._responding:
                raise
            raise ProxyError(HTTPStatus.BAD_REQUEST, f"the body is not valid: {error}") from None
        else:
            self._uploaded = True
            await until_ready(client.sock)
            if client.unread or client.sock.recv(1, socket.MSG_PEEK):
                await asyncio.Event().wait()  # That is the next request, which must wait its turn.
        await pass_on_end(client.sock, server.sock)

    async def _download(self, server: Peer, upstream: Upstream | None) -> None:
        client, request = self._client, self._request
        while isinstance(head := await server.receive_head(), h11.InformationalResponse):
            self._switched = head.status_code == HTTPStatus.SWITCHING_PROTOCOLS
            if request.http_version != b"1.0":
                headers = http.headers_to_pass_on(head) + http.upgrade_headers(head)
                await client.send(http.with_headers(head, headers))
            if self._switched:
                return
        if not isinstance(head, h11.Response):
            raise h11.RemoteProtocolError("the connection closed before a response")
        if upstream and head.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise _upstream_failed(self._destination, head)
        await self._respond(server, head)

    async def _respond(self, server: Peer, head: h11.Response) -> None:
        client, request = self._client, self._request
        is_empty = request.method == b"HEAD" or head.status_code in (204, 304)
        length = 0 if is_empty else http.declared_length(head)
        is_chunked = http.header(head, b"transfer-encoding")
        is_old = request.http_version == b"1.0"
        keep_alive = (
            self._uploaded
            and length is not None
            and not is_old
            and b"close" not in http.connection_options(request)
        )
        headers = http.headers_to_pass_on(head)
        headers += [] if keep_alive else [(b"Connection", b"close")]
        head = http.with_headers(head, headers)
        self._responding = True
        if length is not None or is_chunked:
            await client.send(head)
        else:
            await send_all(client.sock, http.unframed(head))
        if length is not None or (is_chunked and is_old):
            await server.pass_body(client, length)
        else:
            # Both connections end with this body, so the proxy need not look for its end.
            await send_all(client.sock, server.unread)
            await copy(server.sock, client.sock)
        self._keep_alive = keep_alive
