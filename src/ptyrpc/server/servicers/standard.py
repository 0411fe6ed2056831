"""gRPC's standard health and reflection services, which its own packages implement."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from google.protobuf.message import Message
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from ptyrpc.server.call import Call


class StandardServicer:
    def __init__(
        self, health_servicer: "health.aio.HealthServicer", services: Iterable[str]
    ) -> None:
        """Reflection lists `services`, which are full names."""
        self._health: Any = health_servicer
        self._reflection: Any = reflection.aio.ReflectionServicer(services)

    async def check_health(self, request: Any, call: Call) -> Message:
        reply: Message = await self._health.Check(request, call.context)
        return reply

    async def watch_health(self, request: Any, call: Call) -> None:
        await self._health.Watch(request, call.context)  # This writes its own replies.

    async def reflect(self, requests: Any, call: Call) -> AsyncIterator[Message]:
        async for reply in self._reflection.ServerReflectionInfo(requests, call.context):
            yield reply
