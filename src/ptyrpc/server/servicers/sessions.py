"""The methods of PtyService that start, list, control and end sessions."""

from ptyrpc.errors import Refusal
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Cause
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.owners import Owners
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.sessions import (
    Acknowledge,
    CloseOwner,
    Kill,
    ListSessions,
    Resize,
    Signal,
)
from ptyrpc.server.requests.spawn import NewSpawn, Spawn
from ptyrpc.server.requests.spawn_planner import SpawnPlan
from ptyrpc.server.servicers.waits import Waits
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.tasks import uninterrupted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2


class SessionServicer:
    def __init__(self, registry: Registry, spawner: Spawner, owners: Owners, waits: Waits) -> None:
        self._registry = registry
        self._spawner = spawner
        self._owners = owners
        self._waits = waits

    async def spawn(self, request: Spawn, call: Call) -> pb2.SpawnResponse:
        if isinstance(request, NewSpawn):
            session = call.session = await self._start(request.plan, call)
        else:
            session = request.session
        evicted = self._registry.evicted_for(session)
        result = await self._waits.run(call, session, 0, request.wait)
        described = result.session if result else replies.session(session.snapshot())
        return pb2.SpawnResponse(session=described, result=result, evicted=evicted)

    async def acknowledge(self, request: Acknowledge, call: Call) -> pb2.AcknowledgeResponse:
        for session_id in request.session_ids:
            self._registry.notices.acknowledge(call.scope, session_id)
        return pb2.AcknowledgeResponse()

    async def list_sessions(self, request: ListSessions, call: Call) -> pb2.ListResponse:
        candidates = self._registry.all() if request.all_owners else self._registry.of(call.scope)
        sees_all = call.principal.has("observer")
        chosen = (
            (session.record.create_time_ns, session.snapshot())
            for session in candidates
            if (sees_all or session.scope.principal == call.principal.name)
            and (not request.statuses or replies.status(session.state) in request.statuses)
            and request.labels.items() <= session.record.labels.items()
        )
        sessions, token = replies.page(
            chosen, request.page_start, replies.session, request.page_size
        )
        return pb2.ListResponse(sessions=sessions, next_page_token=token)

    async def get(self, request: SessionRequest, call: Call) -> pb2.GetResponse:
        return pb2.GetResponse(session=replies.session(request.session.snapshot()))

    async def kill(self, request: Kill, call: Call) -> pb2.KillResponse:
        return await uninterrupted(self._kill(request.session, request.cleanup))

    async def resize(self, request: Resize, call: Call) -> pb2.ResizeResponse:
        await request.session.request(messages.Resize(request.rows, request.columns), messages.Done)
        return pb2.ResizeResponse(session=replies.session(request.session.snapshot()))

    async def signal(self, request: Signal, call: Call) -> pb2.SignalResponse:
        await request.session.request(messages.Signal(request.number), messages.Done)
        return pb2.SignalResponse()

    async def close_owner(self, request: CloseOwner, call: Call) -> pb2.CloseOwnerResponse:
        await self._owners.close(call.scope, keep_output=request.keep_output)
        return pb2.CloseOwnerResponse()

    async def _start(self, plan: SpawnPlan, call: Call) -> Session:
        if plan.sandbox:
            plan.sandbox.make_directories()
        try:
            return await self._spawner.spawn(
                plan.record,
                plan.env.merged(),
                plan.workdir,
                call.began,
                wrapper=plan.wrapper,
                sandbox=plan.sandbox.confinement if plan.sandbox else None,
            )
        except Refusal as refusal:
            raise plan.env.without_inherited_path(refusal) from None

    async def _kill(self, session: Session, cleanup: bool) -> pb2.KillResponse:
        already_ended = session.ended
        await session.end(Cause.KILL)
        ended = replies.session(session.snapshot())
        if cleanup:
            self._registry.remove(session)
            await self._registry.finish_removals([session])
        if already_ended:
            return pb2.KillResponse(session=ended, outcome=pb2.OUTCOME_ALREADY_ENDED)
        killed = ended.status == session_pb2.STATUS_KILLED
        return pb2.KillResponse(
            session=ended, outcome=pb2.OUTCOME_KILLED if killed else pb2.OUTCOME_EXITED_FIRST
        )
