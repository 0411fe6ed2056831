"""Looking up host names for one session."""

import asyncio
import errno
import socket
import threading
from concurrent.futures import Future
from ipaddress import ip_address

from ptyrpc.network.destination import Address, Destination, unmapped

_LOOKUPS_AT_ONCE = 8


class HostResolver:
    """A lookup cannot be interrupted, and takes many seconds if a name server does not answer.

    So each has a daemon thread of its own. In a shared pool, one session's lookups could hold up
    every other session's, and the server's exit too.
    """

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def addresses(self, destination: Destination) -> list[Address]:
        """Return at least one address, or raise OSError."""
        if known := destination.known_addresses:
            return known
        await self._turns.acquire()
        result: Future[list[Address]] = Future()
        try:
            threading.Thread(target=_look_up, args=(destination, result), daemon=True).start()
        except RuntimeError:
            self._turns.release()
            raise OSError(errno.EAGAIN, "the server cannot start a thread") from None
        lookup = asyncio.wrap_future(result)
        lookup.add_done_callback(self._on_done)
        return await asyncio.shield(lookup)

    def _on_done(self, lookup: asyncio.Future[list[Address]]) -> None:
        self._turns.release()
        lookup.exception()  # If the caller has gone, this stops asyncio from logging the failure.


def _look_up(destination: Destination, result: Future[list[Address]]) -> None:
    try:
        found = socket.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
        addresses = dict.fromkeys(unmapped(ip_address(entry[4][0])) for entry in found)
    except Exception as error:
        result.set_exception(error)
    else:
        result.set_result(list(addresses))
