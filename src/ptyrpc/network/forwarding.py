"""Forwarding the ports that a session listens on to the server's loopback."""

import asyncio
import errno
import socket
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ptyrpc import limits
from ptyrpc.json_store import write_atomically
from ptyrpc.linux.socket_diag import Listener
from ptyrpc.network.connections import Acceptor, Connections
from ptyrpc.network.destination import Destination
from ptyrpc.network.own_listeners import Namespace
from ptyrpc.network.sockets import closing_or_resetting, relay

# This file has the outside number of each port whose own number was taken. An address then stays
# the same when the program listens again, and under the next server.
_PORTS_FILE = "ports.json"
_HOST = "127.0.0.1"
_BACKLOG = 1024


class _Forward(NamedTuple):
    outside_port: int
    acceptors: list[Acceptor]


class Forwarder:
    def __init__(self, namespace: Namespace, connections: Connections, directory: str) -> None:
        self._namespace = namespace
        self._connections = connections
        self._file = Path(directory, _PORTS_FILE)
        self._forwards: dict[int, _Forward] = {}
        self._saved = _load_ports(self._file)

    def refresh(self) -> list[tuple[Listener, str]]:
        """Follow the session's listeners, and return each forwarded one with its address."""
        try:
            listeners = self._namespace.listeners()
        except OSError:  # The kernel is short of memory.
            return []
        ports = dict.fromkeys(listener.port for listener in listeners)
        for port in self._forwards.keys() - ports:
            self._stop(port)
        for port in ports:
            if port not in self._forwards and self._has_room():
                with suppress(OSError):  # After a shortage, the next refresh tries again.
                    self._start(port)
        return [
            (listener, f"{_HOST}:{self._forwards[listener.port].outside_port}")
            for listener in listeners
            if listener.port in self._forwards
        ]

    def close(self) -> None:
        for port in list(self._forwards):
            self._stop(port)

    def _has_room(self) -> bool:
        return (
            len(self._forwards) < limits.FORWARDED_PORTS and not self._connections.capacity.is_full
        )

    def _start(self, port: int) -> None:
        listeners = _listen_on_first_free(self._saved.get(port, port), port)
        serve = partial(self._serve, port)
        outside_port = listeners[0].getsockname()[1]
        acceptors = [Acceptor(listener, self._connections, serve) for listener in listeners]
        self._forwards[port] = _Forward(outside_port, acceptors)
        self._connections.capacity.used += 1
        self._remember(port, outside_port)

    def _remember(self, port: int, outside_port: int) -> None:
        if self._saved.get(port, port) == outside_port:
            return
        self._saved[port] = outside_port
        if len(self._saved) > limits.FORWARDED_PORTS:
            del self._saved[next(old for old in self._saved if old not in self._forwards)]
        with suppress(OSError):
            write_atomically(self._file, msgspec.json.encode(self._saved))

    def _stop(self, port: int) -> None:
        for acceptor in self._forwards.pop(port).acceptors:
            acceptor.close()
        self._connections.capacity.used -= 1

    async def _serve(self, port: int, client: socket.socket) -> None:
        listener = await self._namespace.find(Destination(client.getsockname()[0], port))
        if listener is None:
            raise ConnectionRefusedError
        async with asyncio.timeout(limits.CONNECT_SECONDS):
            inside = await self._namespace.connect(listener)
        with closing_or_resetting(inside):
            await relay(client, inside)


def _listen_on_first_free(*ports: int) -> list[socket.socket]:
    for port in ports:
        with suppress(OSError):
            return _listen(port)
    return _listen(0)


def _listen(port: int) -> list[socket.socket]:
    """Listen on both loopback addresses, so that `localhost` cannot lead to another program."""
    with ExitStack() as on_failure:
        ipv4 = on_failure.enter_context(socket.create_server((_HOST, port), backlog=_BACKLOG))
        listeners, address = [ipv4], ("::1", ipv4.getsockname()[1])
        try:
            listeners.append(
                socket.create_server(address, family=socket.AF_INET6, backlog=_BACKLOG)
            )
        except OSError as error:
            if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # There is no IPv6.
                raise
        on_failure.pop_all()
    return listeners


def _load_ports(file: Path) -> dict[int, int]:
    try:
        saved = msgspec.json.decode(file.read_bytes(), type=dict[int, int])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}
    return {port: outside for port, outside in saved.items() if 0 < outside < 65_536}
