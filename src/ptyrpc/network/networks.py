"""The networks of all confined sessions, from a session's start or recovery to its end."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from ptyrpc.addresses import split_host_port, unix_path
from ptyrpc.network.connections import Capacity
from ptyrpc.network.gateway import Checks
from ptyrpc.network.session_network import SessionNetwork
from ptyrpc.sessions.ports import Ports
from ptyrpc.sessions.session import Session
from ptyrpc.tasks import BackgroundTasks

# A keeper that does not answer delays the server's start by this much at most.
_RESUME_SECONDS = 1.0


class Networks:
    def __init__(self, checks: Checks, ports: Ports) -> None:
        self._checks = checks
        self._ports = ports
        self._capacity = Capacity()
        self._server_ports: set[int] = set()
        self._running: dict[str, tuple[SessionNetwork, asyncio.Task[None]]] = {}
        self._tasks = BackgroundTasks()
        self._is_recovering = True

    def reserve(self, addresses: Iterable[str]) -> None:
        """Keep every session from the addresses on which the server listens."""
        self._server_ports = {split_host_port(each)[1] for each in addresses if not unix_path(each)}

    def on_session_added(self, session: Session) -> None:
        if session.record.sandbox and not session.has_exited:
            network = SessionNetwork(
                session, self._checks, self._ports, self._capacity, self._is_reserved
            )
            self._ports.network_started[session] = network.started
            task = self._tasks.start(network.run(resumed=self._is_recovering))
            self._running[session.id] = network, task
            task.add_done_callback(lambda _: self._running.pop(session.id))

    def on_session_ended(self, session: Session) -> None:
        if running := self._running.get(session.id):
            running[0].on_session_ended()

    async def until_resumed(self) -> None:
        """Wait for the networks of the recovered sessions, so that their addresses work again."""
        self._is_recovering = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESUME_SECONDS):
                for network, _ in list(self._running.values()):
                    await network.started.wait()

    async def close(self) -> None:
        """Reset every open connection. The keepers go on holding the proxies' listeners."""
        self._tasks.cancel_all()
        await asyncio.gather(*(task for _, task in self._running.values()), return_exceptions=True)

    def _is_reserved(self, port: int) -> bool:
        """Through another session's proxy, a command would have that session's permissions."""
        proxies = (network.shared_proxy_port for network, _ in self._running.values())
        return port in self._server_ports or port in proxies
