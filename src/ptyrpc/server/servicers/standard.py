"""gRPC's standard health and reflection services, which its own packages implement."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from ptyrpc.server.call import Call
from ptyrpc.server.lifecycle import LIVENESS, READINESS

# grpcio-reflection has only v1alpha. Version 1 has the same messages under another package's name.
REFLECTION_V1ALPHA = "grpc.reflection.v1alpha.ServerReflection"
REFLECTION_V1 = "grpc.reflection.v1.ServerReflection"


class StandardServicer:
    def __init__(
        self, health_servicer: "health.aio.HealthServicer", services: Iterable[str]
    ) -> None:
        """Reflection lists `services`, which are full names, and its own version 1."""
        _describe_reflection_v1()
        self._health: Any = health_servicer
        self._reflection: Any = reflection.aio.ReflectionServicer([*services, REFLECTION_V1])

    async def check_health(self, request: Any, call: Call) -> Message:
        reply: Message = await self._health.Check(request, call.context)
        return reply

    async def list_health(self, request: Any, call: Call) -> Message:
        statuses = {
            name: await self._health.Check(
                health_pb2.HealthCheckRequest(service=name), call.context
            )
            for name in (LIVENESS, *READINESS)
        }
        # The package's type stubs are older than List.
        reply: Message = health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]
        return reply

    async def watch_health(self, request: Any, call: Call) -> None:
        await self._health.Watch(request, call.context)  # This writes its own replies.

    async def reflect(self, requests: Any, call: Call) -> AsyncIterator[Message]:
        async for reply in self._reflection.ServerReflectionInfo(requests, call.context):
            yield reply


def _describe_reflection_v1() -> None:
    """Add version 1 to the descriptors that reflection serves, so that clients can look it up."""
    pool = descriptor_pool.Default()
    try:
        pool.FindServiceByName(REFLECTION_V1)
    except KeyError:
        alpha = FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
        alpha.ClearField("options")  # They mark the file as deprecated.
        file = text_format.Parse(str(alpha).replace("v1alpha", "v1"), FileDescriptorProto())
        file.name = "grpc/reflection/v1/reflection.proto"
        pool.Add(file)
