"""The method of PtyService that describes the server, and what the caller holds on it."""

import os

from ptyrpc import __version__
from ptyrpc.access.asks import Ask, Asks
from ptyrpc.access.project import Project
from ptyrpc.access.quotas import Quotas
from ptyrpc.features import FEATURES
from ptyrpc.linux.input_probe import shows_system_calls
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.v1 import pty_service_pb2 as pb2


class InfoServicer:
    def __init__(
        self,
        registry: Registry,
        spawner: Spawner,
        quotas: Quotas,
        asks: Asks,
        node: str,
        project: Project,
    ) -> None:
        self._registry = registry
        self._spawner = spawner
        self._quotas = quotas
        self._asks = asks
        self._node = node
        self._project = project

    async def get_server_info(self, request: None, call: Call) -> pb2.GetServerInfoResponse:
        name = call.principal.name
        theirs = (session for session in self._registry.all() if session.scope.principal == name)
        self._registry.disk_usage.refresh()
        asks = self._asks.pending(name)
        return pb2.GetServerInfoResponse(
            version=__version__,
            node=self._node,
            project_id=self._project.id,
            project=self._project.path,
            pid=os.getpid(),
            limits=replies.limits(self._quotas.limits),
            principal=name,
            roles=call.principal.roles,
            draining=self._spawner.draining,
            features=FEATURES if shows_system_calls() else (*FEATURES, "input_wanted_limited"),
            usage=pb2.Usage(
                owner_sessions=len(self._registry.of(call.scope)),
                running_sessions=self._quotas.running[name],
                streams=self._quotas.streams[name],
                output_bytes=sum(map(self._registry.disk_usage.of, theirs)),
                pending_asks=len(asks),
            ),
            held_calls=[_held_call(ask) for ask in asks if ask.check.scope == call.scope],
        )


def _held_call(ask: Ask) -> pb2.HeldCall:
    check = ask.check
    return pb2.HeldCall(
        ask_id=ask.id,
        action=check.action,
        session_id=check.session_id,
        request_id=check.request_id,
        call_id=ask.call_id,
    )
