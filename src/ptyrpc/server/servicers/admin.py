"""AdminService, for operating one node."""

from collections.abc import Callable
from pathlib import Path

from ptyrpc.access.audit import AuditLog
from ptyrpc.server.call import Call
from ptyrpc.server.lifecycle import Lifecycle
from ptyrpc.server.requests.admin import Drain
from ptyrpc.sessions.registry import Registry
from ptyrpc.text import visible
from ptyrpc.v1 import admin_service_pb2 as pb2

# Reloads the config for a principal. It returns the file, and the keys that need a restart.
Reload = Callable[[str], tuple[Path | None, list[str]]]


class AdminServicer:
    def __init__(
        self, lifecycle: Lifecycle, reload: Reload, registry: Registry, audit: AuditLog
    ) -> None:
        self._lifecycle = lifecycle
        self._reload = reload
        self._registry = registry
        self._audit = audit

    async def drain(self, request: Drain, call: Call) -> pb2.DrainResponse:
        principal = call.principal.name
        self._audit.record(principal=principal, action="Drain", decision="allow", by="role")
        await self._lifecycle.drain(request.timeout)
        running = sum(not session.ended for session in self._registry.all())
        return pb2.DrainResponse(running_sessions=running)

    async def reload(self, request: None, call: Call) -> pb2.ReloadResponse:
        file, needs_restart = self._reload(call.principal.name)
        return pb2.ReloadResponse(config_file=visible(str(file or "")), needs_restart=needs_restart)
