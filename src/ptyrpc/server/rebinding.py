"""Binding a Unix socket again after it has been removed or replaced, as happens at a logout.

A gRPC server cannot add a port once it has started. So each new socket gets a gRPC server of its
own, in this process and with the same interceptors and servicers. Connections that were made
through the lost socket go on working.
"""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from ptyrpc.addresses import SOCKET_NAME, UNIX_PATH_BYTES, default_address, unix_path
from ptyrpc.errors import StartupError
from ptyrpc.linux.beacon import open_beacon
from ptyrpc.server.announce import record_address
from ptyrpc.server.listeners import add_private_port, claim_path
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.tasks import BackgroundTasks, Notifier

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
# The calls on a gRPC server whose socket has been replaced get this long to end. Clients reopen a
# stream that is cut off after that.
_RETIREMENT_SECONDS = 24 * 3600.0
_TEMPORARY_NAME_BYTES = 16


@dataclass
class _Socket:
    """A path that the server should be listening on."""

    path: Path
    # The users who may own its directory. Any other could replace the socket with their own.
    directory_owners: set[int]
    # The device and inode of the socket that was last bound there.
    identity: tuple[int, int] | None = None
    # The gRPC server behind it, unless that is the first one, which `App` owns.
    server: grpc.aio.Server | None = None
    # Why the last attempt to bind it failed, or "" if it did not.
    problem: str = ""

    def is_in_place(self) -> bool:
        return self.identity is not None and _identity(self.path) == self.identity


class Rebinder:
    """Checks a server's Unix sockets every second, and at once when a client finds one missing."""

    def __init__(
        self,
        new_server: Callable[[], grpc.aio.Server],
        addresses: Iterable[str],
        state_dir: StateDir,
    ) -> None:
        """Call this just after binding `addresses`."""
        self._new_server = new_server
        self._state_dir = state_dir
        self._sockets = [
            _Socket(path, {os.getuid(), path.parent.stat().st_uid}, _identity(path))
            for path in filter(None, map(unix_path, addresses))
        ]
        self._beacons = [beacon for each in self._sockets if (beacon := open_beacon(each.path))]
        self._servers: set[grpc.aio.Server] = set()
        self._tasks = BackgroundTasks()
        self._wanted = Notifier()
        self._checking: asyncio.Task[None] | None = None
        self._stopping = False

    def start(self) -> None:
        if self._sockets:
            self._checking = self._tasks.start(self._keep_checking())

    async def stop(self, grace: float) -> None:
        """Stop the gRPC servers that were added, and remove their sockets."""
        self._stopping = True
        self._wanted.notify()
        if self._checking:
            await self._checking
        for beacon in self._beacons:
            asyncio.get_running_loop().remove_reader(beacon)
            beacon.close()
        for each in self._sockets:
            if each.server and each.is_in_place():
                with suppress(OSError):
                    each.path.unlink()
        await asyncio.gather(*(server.stop(grace) for server in self._servers))

    async def _keep_checking(self) -> None:
        loop = asyncio.get_running_loop()
        while not self._stopping:
            for beacon in self._beacons:
                loop.add_reader(beacon, self._on_beacon, beacon)
            await self._wanted.wait(_CHECK_SECONDS)
            for each in self._sockets:
                if not (self._stopping or each.is_in_place()):
                    await self._restore(each)

    def _on_beacon(self, beacon: socket.socket) -> None:
        try:
            beacon.accept()[0].close()
        except OSError:
            # With no descriptor to spare, the beacon would stay readable and the loop would spin.
            asyncio.get_running_loop().remove_reader(beacon)
        else:
            self._wanted.notify()

    async def _restore(self, lost: _Socket) -> None:
        """Bind a lost socket again. A failure is logged once, and the next check tries again."""
        address = f"unix:{lost.path}"
        try:
            self._state_dir.claim()  # The socket may have been removed together with it.
            await self._bind(lost)
        except (OSError, RuntimeError, StartupError) as error:
            problem = (isinstance(error, OSError) and error.strerror) or str(error)
            if problem != lost.problem:
                log.warning(
                    "the socket is gone, and cannot be bound again yet",
                    extra={"address": address, "error": problem},
                )
            lost.problem = problem
            if address == default_address():
                self._add_fallback()
        else:
            lost.problem = ""
            record_address(self._state_dir.path, address)
            log.info("the socket was gone, and is bound again", extra={"address": address})

    async def _bind(self, lost: _Socket) -> None:
        # When a gRPC server stops, it removes whichever socket is then at the path that it bound.
        # Binding another name and renaming it keeps a retired server from removing its successor's.
        room = min(UNIX_PATH_BYTES - len(bytes(lost.path.parent)) - 1, _TEMPORARY_NAME_BYTES)
        temporary = lost.path.with_name(secrets.token_hex(_TEMPORARY_NAME_BYTES)[: max(room, 1)])
        with claim_path(lost.path, lost.directory_owners):
            server = self._new_server()
            add_private_port(server, temporary)
            await server.start()
            self._servers.add(server)
            retired, lost.server = lost.server, server
            if retired:
                self._tasks.start(self._retire(retired))
            lost.identity = _identity(temporary)
            temporary.rename(lost.path)

    async def _retire(self, server: grpc.aio.Server) -> None:
        await server.stop(_RETIREMENT_SECONDS)
        self._servers.discard(server)

    def _add_fallback(self) -> None:
        """Also listen in the state directory, where commands look if the default socket is missing.

        After a logout, only root can create the runtime directory again.
        """
        path = self._state_dir.path / SOCKET_NAME
        if all(each.path != path for each in self._sockets):
            self._sockets.append(_Socket(path, {os.getuid()}))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
