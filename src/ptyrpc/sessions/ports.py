"""The TCP ports that a session listens on, and the addresses that reach them."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic, thread_time
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptyrpc import limits
from ptyrpc.linux.listening import listeners_below
from ptyrpc.linux.socket_diag import Listener
from ptyrpc.sessions.session import Session

# A search that takes longer than this is repeated only after `_REST_FACTOR` times as long.
_CHEAP_SECONDS = 0.02
_REST_FACTOR = 4
# A keeper that is slow to lend its network delays the result of a wait by this much at most.
_NETWORK_START_SECONDS = 3.0

# A listener, and the `HOST:PORT` that reaches it from the server's machine.
Reachable = tuple[Listener, str]


class Port(NamedTuple):
    port: int
    address: str


class Ports:
    def __init__(self) -> None:
        # For each session that has a network of its own, a function that returns its listeners.
        self.forwarded: dict[str, Callable[[], list[Reachable]]] = {}
        # For each confined session, an event that is set once its network has started.
        self.network_started: WeakKeyDictionary[Session, asyncio.Event] = WeakKeyDictionary()
        self._searches: WeakKeyDictionary[Session, asyncio.Task[list[Listener]]]
        self._searches = WeakKeyDictionary()
        self._rest_until: WeakKeyDictionary[Session, float] = WeakKeyDictionary()

    async def until_known(self, session: Session) -> None:
        """Wait for a confined session's network to start, since it has no addresses before."""
        if self._is_starting(session):
            with suppress(TimeoutError):
                async with asyncio.timeout(_NETWORK_START_SECONDS):
                    await self.network_started[session].wait()

    async def of(self, session: Session, ignoring: Collection[int] = ()) -> list[Port]:
        """Return the session's ports, lowest first, without the sockets that have these inodes."""
        if session.has_exited or not session.state.keeper_pid or self._is_starting(session):
            return []
        if list_forwarded := self.forwarded.get(session.id):
            found = list_forwarded()
        else:
            found = [(listener, _address(listener)) for listener in await self._search(session)]
        # A port may have several sockets. IPv4 is preferred, because every client can use it.
        addresses: dict[int, str] = {}
        for listener, address in sorted(found, key=lambda pair: (pair[0].port, pair[1])):
            if listener.inode not in ignoring:
                addresses.setdefault(listener.port, address)
        return [Port(*item) for item in addresses.items()][: limits.PORTS]

    def _is_starting(self, session: Session) -> bool:
        started = self.network_started.get(session)
        return started is not None and not started.is_set() and not session.has_exited

    async def _search(self, session: Session) -> list[Listener]:
        """Search the session's processes in a thread. Waits on one session share a search."""
        search = self._searches.get(session)
        if search is None or (search.done() and monotonic() >= self._rest_until.get(session, 0)):
            search = self._searches[session] = asyncio.create_task(self._timed_search(session))
        return await asyncio.shield(search)

    async def _timed_search(self, session: Session) -> list[Listener]:
        listeners, cost = await asyncio.to_thread(_with_cost, session.state.keeper_pid)
        if cost > _CHEAP_SECONDS:
            self._rest_until[session] = monotonic() + _REST_FACTOR * cost
        return listeners


def _with_cost(keeper_pid: int) -> tuple[list[Listener], float]:
    began = thread_time()
    return listeners_below(keeper_pid), thread_time() - began


def _address(listener: Listener) -> str:
    host = listener.local_host
    return f"[{host}]:{listener.port}" if ":" in host else f"{host}:{listener.port}"
