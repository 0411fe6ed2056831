"""AdminService: operating one node."""

from ptyrpc.server.call import Context, current_call
from ptyrpc.server.core import Core
from ptyrpc.server.lifecycle import Lifecycle
from ptyrpc.server.requests.fields import seconds
from ptyrpc.v1 import admin_service_pb2 as pb2
from ptyrpc.v1 import admin_service_pb2_grpc


class AdminServicer(admin_service_pb2_grpc.AdminServiceServicer):
    def __init__(self, core: Core, lifecycle: Lifecycle) -> None:
        self._core = core
        self._lifecycle = lifecycle

    async def Drain(self, request: pb2.DrainRequest, context: Context) -> pb2.DrainResponse:
        principal = current_call.get().scope.principal
        self._core.audit.record(principal=principal, action="Drain", decision="allow", by="role")
        await self._lifecycle.drain(seconds("timeout", request.timeout))
        running = sum(not session.ended for session in self._core.registry.all())
        return pb2.DrainResponse(running_sessions=running)
