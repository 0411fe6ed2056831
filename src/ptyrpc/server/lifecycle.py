"""A running server's changes of state: reloading, draining and stopping."""

import asyncio
import logging
import math
import signal
from collections.abc import Collection
from time import monotonic

from grpc_health.v1 import health, health_pb2
from msgspec.structs import replace

from ptyrpc.config.loading import find_config, load_config
from ptyrpc.errors import Reason, Refusal, StartupError
from ptyrpc.protocol.state import Cause
from ptyrpc.server.call import Call
from ptyrpc.server.core import Core
from ptyrpc.server.interceptors.identity import require_role
from ptyrpc.server.settings import describe_policy
from ptyrpc.tasks import Notifier, in_background

log = logging.getLogger(__name__)

LIVENESS = "liveness"
READINESS = ("", "readiness", "ptyrpc.v1.PtyService")

# After the last session of a drain has ended, its owner gets this long to read the result.
_LAST_CALLS_SECONDS = 2.0
_READERS_SECONDS = 1.0

_STOPPING = Refusal(
    Reason.DRAINING,
    "the server is stopping, and may have acted on this call; try again when it is back, "
    "with the same request_id",
    interrupted="true",
)


class Lifecycle:
    def __init__(self, core: Core, calls: Collection[Call]) -> None:
        self._core = core
        self._calls = calls
        self._config = core.settings.config.server
        self._stop_at = math.inf
        self._changed = Notifier()
        self._told_to_stop = False
        self.health = health.aio.HealthServicer()
        core.registry.on_ended.append(lambda session: self._changed.notify())

    async def begin(self) -> None:
        for service in (LIVENESS, *READINESS):
            await self.health.set(service, health_pb2.HealthCheckResponse.SERVING)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._on_stop_signal)
        loop.add_signal_handler(signal.SIGINT, self._on_stop_signal)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        loop.add_signal_handler(signal.SIGUSR1, lambda: in_background(self.drain(None)))

    async def drain(self, seconds: float | None) -> None:
        """Take no more sessions, and stop when those there are have ended or time is up."""
        if seconds is None:
            seconds = self._config.drain_timeout
        self._stop_at = min(self._stop_at, monotonic() + seconds)
        self._core.spawner.draining = True
        self._changed.notify()
        if seconds:
            log.info("draining", extra={"seconds": seconds})
        for service in READINESS:
            await self.health.set(service, health_pb2.HealthCheckResponse.NOT_SERVING)

    async def until_stopped(self) -> None:
        while not self._core.spawner.draining:
            await self._changed.wait()
        while (left := self._stop_at - monotonic()) > 0:
            if not await self._core.spawner.running():
                self._stop_at = min(self._stop_at, monotonic() + _LAST_CALLS_SECONDS)
            await self._changed.wait(min(left, self._stop_at - monotonic(), 1.0))
        await self._stop()

    def _on_stop_signal(self) -> None:
        # A second signal means now.
        patient = self._config.on_stop == "drain" and not self._told_to_stop
        self._told_to_stop = True
        in_background(self.drain(None if patient else 0))

    async def _stop(self) -> None:
        running = await self._core.spawner.running()
        keep = self._config.on_stop == "keep"
        log.info("stopping", extra={"kept" if keep else "ending": len(running)})
        if not keep:
            await asyncio.gather(*(session.end(Cause.SHUTDOWN) for session in running))
            if readers := [call.task for call in self._calls if call.session and call.task]:
                await asyncio.wait(readers, timeout=_READERS_SECONDS)
        for call in list(self._calls):
            call.interrupt(_STOPPING)

    def _reload(self) -> None:
        core = self._core
        try:
            core.audit.reopen()
            config = load_config(file := find_config(core.settings.config_file))
            # An editor may be halfway through saving, and an empty config allows everything.
            if file and not file.read_bytes().strip():
                raise StartupError(f"{file} is empty; restart the server to run without rules")
            core.settings.require_safe(policy := config.policy())
        except (StartupError, OSError) as error:
            log.error(
                "reload failed; the old rules and principals stay", extra={"error": str(error)}
            )
            return
        core.guard.policy = policy
        core.limits = core.quotas.limits = replace(
            core.settings.config, principals=config.principals
        ).limits_in_force()
        for call in list(self._calls):
            self._reconsider(call)
        core.audit.record(action="reload", decision="allow", by="signal")
        log.info(f"rules and principals reloaded; {describe_policy(policy)}")

    def _reconsider(self, call: Call) -> None:
        """A revoked token or role also ends the streams and waits that are open under it."""
        if call.credentials and call.scope.owner:
            try:
                principal = self._core.guard.policy.authenticate(call.credentials)
                require_role(principal, call)
                if principal.name != call.principal.name or (
                    call.principal.has("admin") and not principal.has("admin")
                ):
                    raise Refusal(
                        Reason.BAD_CREDENTIALS, "the caller's principal has changed; call again"
                    )
            except Refusal as refusal:
                call.interrupt(refusal)
