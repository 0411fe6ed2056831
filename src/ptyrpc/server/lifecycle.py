"""Draining and stopping a running server, and the health status that reports it."""

import asyncio
import logging
import math
import signal
from collections.abc import Collection
from time import monotonic

from grpc_health.v1 import health, health_pb2

from ptyrpc.config.schema import ServerTable
from ptyrpc.errors import Reason, Refusal
from ptyrpc.protocol.state import Cause
from ptyrpc.server.call import Call
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.tasks import BackgroundTasks, Notifier

log = logging.getLogger(__name__)

# The service names that a health check may ask about.
LIVENESS = "liveness"
READINESS = ("", "readiness", "ptyrpc.v1.PtyService")

# After the last session of a drain has ended, its owner gets this long to read the result.
_LAST_CALLS_SECONDS = 2.0
# When stopping ends the sessions, their open watches and waits get this long to finish.
_READERS_SECONDS = 1.0

_STOPPING = Refusal(
    Reason.DRAINING,
    "the server is stopping, and may have acted on this call; try again when it is back, "
    "with the same request_id",
    interrupted="true",
)


class Lifecycle:
    """Takes a server from serving, through draining, to the point where gRPC can be stopped."""

    def __init__(
        self,
        config: ServerTable,
        registry: Registry,
        spawner: Spawner,
        open_calls: Collection[Call],
    ) -> None:
        self._config = config
        self._spawner = spawner
        self._open_calls = open_calls
        self._stop_at = math.inf
        self._changed = Notifier()
        self._told_to_stop = False
        self.keeps_sessions = config.on_stop == "keep"
        self._tasks = BackgroundTasks()
        self.health = health.aio.HealthServicer()
        registry.on_ended.append(lambda session: self._changed.notify())

    async def begin(self) -> None:
        """Report that the server is healthy, and handle the signals that stop or drain it."""
        for service in (LIVENESS, *READINESS):
            await self.health.set(service, health_pb2.HealthCheckResponse.SERVING)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._on_stop_signal)
        loop.add_signal_handler(signal.SIGINT, self._on_stop_signal)
        loop.add_signal_handler(signal.SIGUSR1, lambda: self._tasks.start(self.drain(None)))
        loop.add_signal_handler(signal.SIGUSR2, self._stop_and_keep)

    async def drain(self, seconds: float | None) -> None:
        """Refuse new sessions. The server stops once the others have ended, or after `seconds`."""
        if seconds is None:
            seconds = self._config.drain_timeout
        self._stop_at = min(self._stop_at, monotonic() + seconds)
        self._spawner.draining = True
        self._changed.notify()
        if seconds:
            log.info("draining", extra={"seconds": seconds})
        for service in READINESS:
            await self.health.set(service, health_pb2.HealthCheckResponse.NOT_SERVING)

    async def until_stopped(self) -> None:
        """Wait for a drain to start and finish, and then end the remaining sessions and calls."""
        while not self._spawner.draining:
            await self._changed.wait()
        while (left := self._stop_at - monotonic()) > 0:
            if not await self._spawner.running_sessions():
                self._stop_at = min(self._stop_at, monotonic() + _LAST_CALLS_SECONDS)
            await self._changed.wait(min(left, self._stop_at - monotonic(), 1.0))
        await self._stop()

    def _on_stop_signal(self) -> None:
        # Even with `on_stop = "drain"`, a second signal stops the server at once.
        drain_first = self._config.on_stop == "drain" and not self._told_to_stop
        self._told_to_stop = True
        self._tasks.start(self.drain(None if drain_first else 0))

    def _stop_and_keep(self) -> None:
        self.keeps_sessions = True
        self._tasks.start(self.drain(0))

    async def _stop(self) -> None:
        running = await self._spawner.running_sessions()
        keep = self.keeps_sessions
        log.info("stopping", extra={"kept" if keep else "ending": len(running)})
        if not keep:
            await asyncio.gather(*(session.end(Cause.SHUTDOWN) for session in running))
            if readers := [call.task for call in self._open_calls if call.session and call.task]:
                await asyncio.wait(readers, timeout=_READERS_SECONDS)
        for call in list(self._open_calls):
            call.interrupt(_STOPPING)
