"""Running one confined session's proxy and forwarded ports."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from time import monotonic

from ptyrpc.errors import shortage
from ptyrpc.network.connections import Acceptor, Capacity, Connections
from ptyrpc.network.forwarding import Forwarder
from ptyrpc.network.gateway import Checks, Gateway
from ptyrpc.network.http import error_response
from ptyrpc.network.keeper_link import KeeperLink
from ptyrpc.network.own_listeners import Namespace, SharedNetwork
from ptyrpc.network.proxy import serve_client
from ptyrpc.sessions.ports import Ports
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.session_files import SHORTAGE_RETRY_SECONDS

# The kernel sends no event when a process starts to listen, so the namespace is polled. That
# happens soon after any output, and then less and less often.
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.05, 1.0
# What a command sent just before it exited may still be on its way, and gets this long to arrive.
_DRAIN_SECONDS = 5.0


class SessionNetwork:
    def __init__(
        self,
        session: Session,
        checks: Checks,
        ports: Ports,
        capacity: Capacity,
        is_reserved: Callable[[int], bool],
    ) -> None:
        self._session = session
        self._checks = checks
        self._ports = ports
        self._is_reserved = is_reserved
        self._connections = Connections(capacity)
        # Closing this stops everything that takes new connections.
        self._accepting = ExitStack()
        self._gateway: Gateway | None = None
        self._ended = asyncio.Event()
        # This is set once connections are served, or once it is clear that none will be.
        self.started = asyncio.Event()
        # The proxy's port, if it is on the server's own loopback for want of a namespace.
        self.shared_proxy_port: int | None = None

    async def run(self, *, resumed: bool) -> None:
        """Serve until the session ends. `resumed` says that an earlier server started it."""
        try:
            while not self._session.has_exited:
                try:
                    await self._borrow_and_serve(resumed)
                    break
                except (FileNotFoundError, ConnectionError):
                    break  # The profile leaves the network open, or the keeper has gone.
                except OSError as error:
                    if not shortage(error):
                        raise
                await asyncio.sleep(SHORTAGE_RETRY_SECONDS)
        finally:
            self.started.set()
            self._session.refused.save()

    def on_session_ended(self) -> None:
        """Free the forwarded ports at once, because the caller's next command may want them."""
        self._accepting.close()
        if self._gateway:
            self._gateway.note_unanswered()
        self._ended.set()

    async def _borrow_and_serve(self, resumed: bool) -> None:
        with ExitStack() as borrowed:
            link = borrowed.enter_context(closing(KeeperLink()))
            sockets = [borrowed.enter_context(s) for s in await link.open(self._session.directory)]
            if self._ended.is_set():
                return
            by_family = {sock.family: sock for sock in sockets}
            diag, proxy = by_family.get(socket.AF_NETLINK), by_family.get(socket.AF_INET)
            namespace = Namespace(link, diag, proxy) if diag else None
            try:
                if proxy:
                    self._start_proxy(proxy, namespace, resumed)
                forwarder = self._start_forwarding(namespace) if namespace else None
                self.started.set()
                if forwarder:
                    await self._follow_ports(forwarder, link)
                await self._ended.wait()
                await self._connections.until_closed(_DRAIN_SECONDS)
            finally:
                self._accepting.close()
                self._connections.abort_all()
                await self._connections.until_closed()

    def _start_proxy(
        self, proxy: socket.socket, namespace: Namespace | None, resumed: bool
    ) -> None:
        session = self._session
        self.shared_proxy_port = None if namespace else proxy.getsockname()[1]
        own_listeners = namespace or SharedNetwork(session)
        gateway = Gateway(session, self._checks, own_listeners, self._is_reserved)
        acceptor = Acceptor(
            proxy,
            self._connections,
            partial(serve_client, gateway.open_route),
            partial(error_response, HTTPStatus.SERVICE_UNAVAILABLE),
            resumed=resumed,
        )
        self._accepting.callback(acceptor.close)
        self._gateway = gateway

    def _start_forwarding(self, namespace: Namespace) -> Forwarder:
        forwarder = Forwarder(namespace, self._connections, self._session.directory)
        self._accepting.callback(forwarder.close)
        self._ports.forwarded[self._session.id] = forwarder.refresh
        self._accepting.callback(self._ports.forwarded.pop, self._session.id)
        forwarder.refresh()
        return forwarder

    async def _follow_ports(self, forwarder: Forwarder, link: KeeperLink) -> None:
        session, began = self._session, monotonic()
        while True:
            await asyncio.sleep(_FIRST_POLL_SECONDS)
            if session.has_exited:
                return
            forwarder.refresh()
            if self._connections.are_idle:
                link.drop_spares()
            quiet = monotonic() - max(began, session.last_output_at)
            await session.changed.wait(min(quiet / 4, _LAST_POLL_SECONDS))
