"""AdminService, for operating one node."""

from ptyrpc.access.audit import AuditLog
from ptyrpc.server.call import Call
from ptyrpc.server.lifecycle import Lifecycle
from ptyrpc.server.requests.admin import Drain
from ptyrpc.sessions.registry import Registry
from ptyrpc.v1 import admin_service_pb2 as pb2


class AdminServicer:
    def __init__(self, lifecycle: Lifecycle, registry: Registry, audit: AuditLog) -> None:
        self._lifecycle = lifecycle
        self._registry = registry
        self._audit = audit

    async def drain(self, request: Drain, call: Call) -> pb2.DrainResponse:
        principal = call.principal.name
        self._audit.record(principal=principal, action="Drain", decision="allow", by="role")
        await self._lifecycle.drain(request.timeout)
        running = sum(not session.ended for session in self._registry.all())
        return pb2.DrainResponse(running_sessions=running)
