"""Reporting that the server is not ready for as long as its state directory cannot be used."""

import asyncio
import logging

from grpc_health.v1.health_pb2 import HealthCheckResponse

from ptyrpc.server.lifecycle import READINESS, Lifecycle
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.state_check import StateCheck

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.5


async def report_readiness(state: StateCheck, lifecycle: Lifecycle, spawner: Spawner) -> None:
    """Run until cancelled. Liveness is left alone, because a restart would mend nothing."""
    reported = ""
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        problem = str(state.problem() or "")
        if problem == reported:
            continue
        if reported := problem:
            log.error("not ready", extra={"error": problem})
        else:
            log.info("the state directory can be used again")
        for service in READINESS:
            ready = not (problem or spawner.draining)
            status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
            await lifecycle.health.set(service, status)
