"""Deciding where each of a session's connections may go, and opening it."""

import asyncio
import os
import select
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import NamedTuple, NoReturn, Protocol

from ptyrpc import limits
from ptyrpc.errors import Refusal
from ptyrpc.linux.listening import all_listeners
from ptyrpc.linux.socket_diag import Listener
from ptyrpc.network.destination import Address, Destination, is_public
from ptyrpc.network.http import ProxyError
from ptyrpc.network.own_listeners import OwnListeners
from ptyrpc.network.proxy import Route
from ptyrpc.network.resolver import HostResolver
from ptyrpc.network.sockets import (
    connect_to_any,
    describe,
    is_local,
    until_event,
    until_ready,
)
from ptyrpc.network.upstream import Upstream, upstream_for
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.tasks import first_of

# How often a connection that waits for an approver looks whether it still has to.
_HELD_POLL_SECONDS = 0.2
# How long a request to `localhost` waits for a server that the session may be starting.
_STARTING_SECONDS = 3.0
# Behind an upstream proxy the server often has no name server, so it does not wait long for one.
_OPTIONAL_LOOKUP_SECONDS = 2.0

_UNANSWERED = (
    "no rule allows it, and the command gave up before an approver answered; "
    "`ptyrpc approve` shows asks"
)
_NO_LISTENER = (
    "nothing listened on that port, in the session or outside, before the command gave up"
)


class _Allowed(NamedTuple):
    by_approver: bool


class Checks(Protocol):
    """The permission checks for the action `network`. Each takes a `HOST:PORT`."""

    async def authorize(
        self, record: SessionRecord, destination: str, before_asking: Callable[[], None]
    ) -> bool:
        """Return once the destination is allowed, or raise a Refusal, as `before_asking` may.

        The result says whether an approver has allowed this very destination.
        """

    def names_host(self, record: SessionRecord, destination: str) -> bool:
        """Return whether a rule names the host without a wildcard."""

    def refuse(self, record: SessionRecord, destination: str, why: str) -> Refusal:
        """Audit a refusal that is due to the host's address, and return it."""


class Gateway:
    def __init__(
        self,
        session: Session,
        checks: Checks,
        own_listeners: OwnListeners,
        is_reserved: Callable[[int], bool],
    ) -> None:
        """`is_reserved` says whether a port of this machine is closed, whatever the rules say."""
        self._session = session
        self._checks = checks
        self._own = own_listeners
        self._is_reserved = is_reserved
        self._resolver = HostResolver()
        # The clients whose check is not decided yet.
        self._held: dict[socket.socket, Destination] = {}

    async def open_route(
        self, client: socket.socket, destination: Destination, tunnel: bool
    ) -> Route:
        try:
            listener = await self._own.find(destination)
            allowed = listener or await self._authorize(client, destination)
            async with asyncio.timeout(limits.CONNECT_SECONDS):
                if isinstance(allowed, Listener):
                    return Route(await self._own.connect(allowed))
                # A name is looked up only once it is allowed, because a lookup can carry data out.
                return await self._open_outside(destination, tunnel, allowed.by_approver)
        except Refusal as refusal:
            self._session.refused.add(str(destination), refusal.message)
            raise ProxyError(HTTPStatus.FORBIDDEN, refusal.message) from None
        except OSError as error:
            late = isinstance(error, TimeoutError)
            status = HTTPStatus.GATEWAY_TIMEOUT if late else HTTPStatus.BAD_GATEWAY
            raise ProxyError(status, f"cannot reach {destination}: {describe(error)}") from None

    def note_unanswered(self) -> None:
        """Record the connections that still wait for a decision, because the session has ended."""
        for destination in self._held.values():
            why = _NO_LISTENER if self._may_be_starting(destination) else _UNANSWERED
            self._session.refused.add(str(destination), why)

    async def _authorize(
        self, client: socket.socket, destination: Destination
    ) -> Listener | _Allowed:
        """Return once the destination is allowed, or with the session's own new listener there.

        A script often polls for a server that it has just started. Its first request must not be
        refused at once, nor left waiting for an approver once that server listens.
        """
        record, name = self._session.record, str(destination)

        async def decision() -> _Allowed:
            if self._may_be_starting(destination):
                await asyncio.sleep(_STARTING_SECONDS)
            # Nobody is asked about an address that would be refused whatever the answer.
            check = partial(
                self._check_addresses, destination, destination.known_addresses, by_approver=True
            )
            return _Allowed(await self._checks.authorize(record, name, before_asking=check))

        async def own_listener() -> Listener:
            while True:
                await asyncio.sleep(_HELD_POLL_SECONDS)
                if listener := await self._own.find(destination):
                    return listener

        async def given_up() -> NoReturn:
            await _until_gone(client)
            if self._may_be_starting(destination):
                raise self._checks.refuse(record, name, _NO_LISTENER)
            self._session.refused.add(name, _UNANSWERED)
            raise ProxyError(HTTPStatus.FORBIDDEN, _UNANSWERED)

        self._held[client] = destination
        try:
            return await first_of(decision(), own_listener(), given_up())
        finally:
            del self._held[client]

    def _may_be_starting(self, destination: Destination) -> bool:
        """Return whether a destination can only mean a server that the session has yet to start."""
        return (
            destination.is_loopback
            and self._needs_rule(destination, destination.known_addresses)
            and all(listener.port != destination.port for listener in all_listeners())
        )

    async def _open_outside(
        self, destination: Destination, tunnel: bool, by_approver: bool
    ) -> Route:
        try:
            upstream = upstream_for(destination, os.environ, tunnel=tunnel)
        except ValueError as error:
            raise ProxyError(HTTPStatus.BAD_GATEWAY, str(error)) from None
        if upstream:
            return await self._open_upstream(destination, upstream)
        addresses = await self._resolver.addresses(destination)
        self._check_addresses(destination, addresses, by_approver=by_approver)
        # A second lookup could give another answer, so these very addresses are used.
        return Route(await connect_to_any(addresses, destination.port))

    async def _open_upstream(self, destination: Destination, upstream: Upstream) -> Route:
        """The upstream proxy looks the name up for itself. What is known of it here is checked."""
        with suppress(OSError):
            async with asyncio.timeout(_OPTIONAL_LOOKUP_SECONDS):
                self._check_addresses(destination, await self._resolver.addresses(destination))
        try:
            addresses = await self._resolver.addresses(upstream.destination)
            return Route(await connect_to_any(addresses, upstream.destination.port), upstream)
        except OSError as error:
            why = f"cannot reach the server's own proxy: {describe(error)}"
            raise ProxyError(HTTPStatus.BAD_GATEWAY, why) from None

    def _check_addresses(
        self, destination: Destination, addresses: Sequence[Address], *, by_approver: bool = False
    ) -> None:
        record, name = self._session.record, str(destination)
        if self._is_reserved(destination.port) and any(map(is_local, addresses)):
            why = f"{name} belongs to this ptyrpc server, which no sandboxed command may reach"
            raise self._checks.refuse(record, name, why)
        # An approver who is shown `localhost` knows where it leads, which a name could disguise.
        if by_approver and destination.is_loopback:
            return
        if self._needs_rule(destination, addresses):
            raise self._checks.refuse(record, name, _rule_needed(destination))

    def _needs_rule(self, destination: Destination, addresses: Sequence[Address]) -> bool:
        return not (
            all(map(is_public, addresses))
            or self._checks.names_host(self._session.record, str(destination))
        )


def _rule_needed(destination: Destination) -> str:
    """The host's address is left out, because the command has no other way to learn it."""
    return (
        "a loopback, private or link-local address needs a rule that names its host without a "
        f'wildcard, such as {{ action = "network", resource = "{destination}", effect = "allow" }}'
    )


async def _until_gone(client: socket.socket) -> None:
    """Return once a client that waits for a decision has closed its connection.

    A client that has only finished sending looks the same, so a quick decision is not disturbed.
    """
    await asyncio.sleep(_HELD_POLL_SECONDS)
    await until_ready(client)
    # An unread body keeps the socket readable, and then only polling shows the end behind it.
    await until_event(client, select.POLLRDHUP, _HELD_POLL_SECONDS)
