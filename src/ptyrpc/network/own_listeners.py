"""A session's own TCP listeners, and connections from the server to them."""

import asyncio
import os
import socket
from ipaddress import ip_address

from ptyrpc.linux.listening import all_listeners, listeners_below
from ptyrpc.linux.socket_diag import Listener, discard_answers, tcp_listeners
from ptyrpc.network.destination import Destination
from ptyrpc.network.keeper_link import KeeperLink
from ptyrpc.network.sockets import connect, connect_to_any, family_of
from ptyrpc.sessions.session import Session


class Namespace:
    """The listeners of a session that has a network namespace."""

    def __init__(self, link: KeeperLink, diag: socket.socket, proxy: socket.socket | None) -> None:
        self._link = link
        self._diag = diag
        self._proxy_inode = os.fstat(proxy.fileno()).st_ino if proxy else None

    def listeners(self) -> list[Listener]:
        """Return the session's listeners, lowest port first. Only its processes can have any."""
        discard_answers(self._diag)
        found = (each for each in tcp_listeners(self._diag) if each.inode != self._proxy_inode)
        return sorted(found, key=lambda listener: listener.port)

    async def find(self, destination: Destination) -> Listener | None:
        """Return the session's own listener that a destination such as `localhost:3000` means."""
        return _choose(self.listeners(), destination) if destination.is_loopback else None

    async def connect(self, listener: Listener) -> socket.socket:
        address = ip_address(listener.local_host)
        sock = await self._link.new_socket(family_of(address))
        return await connect(sock, address, listener.port)


class SharedNetwork:
    """The listeners of a session that is on the server's network, among those of other programs."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # A search reads every descriptor of the session, on a thread that other work shares.
        self._turn = asyncio.Lock()

    async def find(self, destination: Destination) -> Listener | None:
        keeper_pid = self._session.state.keeper_pid
        if not (keeper_pid and destination.is_loopback and _choose(all_listeners(), destination)):
            return None
        async with self._turn:
            return _choose(await asyncio.to_thread(listeners_below, keeper_pid), destination)

    async def connect(self, listener: Listener) -> socket.socket:
        return await connect_to_any([ip_address(listener.local_host)], listener.port)


OwnListeners = Namespace | SharedNetwork


def _choose(listeners: list[Listener], destination: Destination) -> Listener | None:
    """Any listener on the port will do, because clients and servers disagree on `localhost`."""
    on_port = [each for each in listeners if each.port == destination.port]
    return max(on_port, key=lambda each: each.local_host == destination.host, default=None)
