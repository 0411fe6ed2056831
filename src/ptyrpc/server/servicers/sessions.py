"""PtyService. By the time a call gets here it has been identified, checked, counted and allowed."""

from collections.abc import AsyncIterator, Sequence

from ptyrpc import __version__, limits
from ptyrpc.features import FEATURES
from ptyrpc.output.page import read_page
from ptyrpc.output.search.match_follower import Found
from ptyrpc.output.text.clean import clean
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.state import Cause
from ptyrpc.server import replies
from ptyrpc.server.call import Call, Context, current_call
from ptyrpc.server.core import Core
from ptyrpc.server.requests.fields import screen_size
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.closed_owners import owner_closed
from ptyrpc.sessions.waiting import Wait
from ptyrpc.sessions.watching import Gap, Output, follow
from ptyrpc.tasks import uninterrupted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import pty_service_pb2_grpc, session_pb2, wait_pb2

_HEARTBEAT = pb2.WatchResponse(heartbeat=session_pb2.Heartbeat())


class PtyServicer(pty_service_pb2_grpc.PtyServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._registry = core.registry

    async def Spawn(self, request: pb2.SpawnRequest, context: Context) -> pb2.SpawnResponse:
        call = current_call.get()
        if plan := call.plan:
            call.session = await self._core.spawner.spawn(
                plan.record, plan.env, plan.workdir, call.began
            )
        result = await _wait(call, 0)
        session = result.session if result else replies.session(call.target().snapshot())
        return pb2.SpawnResponse(session=session, result=result)

    async def Write(self, request: pb2.WriteRequest, context: Context) -> pb2.WriteResponse:
        call = current_call.get()
        done = call.receipt.write if call.receipt else None
        if done is None:
            call.written = await self._registry.write(call.target(), call.input)
            done = call.input.receipt(call.written)
        typed = []
        if call.condition and call.condition.pattern and not done.secret:
            typed = [clean(line) for line in InputLine().touched_by(call.input.typed())]
        result = await _wait(call, done.position, typed)
        return pb2.WriteResponse(bytes_written=done.written, position=done.position, result=result)

    async def Read(self, request: pb2.ReadRequest, context: Context) -> pb2.ReadResponse:
        call = current_call.get()
        session = call.target()
        snapshot, view = session.snapshot(), session.view()
        with session.being_read():
            page = await read_page(view, call.query)
        return pb2.ReadResponse(
            lines=map(replies.line, page.lines),
            total_lines=view.total_lines,
            first_offset=page.first_offset,
            has_more=page.has_more,
            next_offset=page.next_offset,
            position=view.total_bytes,
            session=replies.session(snapshot),
        )

    async def Wait(self, request: pb2.WaitRequest, context: Context) -> pb2.WaitResponse:
        return pb2.WaitResponse(result=await _wait(current_call.get(), request.position))

    async def Watch(
        self, request: pb2.WatchRequest, context: Context
    ) -> AsyncIterator[pb2.WatchResponse]:
        call, heartbeat = current_call.get(), self._core.heartbeat
        if request.notices:
            await call.open_stream()
            async for notice in self._registry.notices.follow(call.scope, heartbeat):
                yield (
                    replies.exit_event(notice.snapshot(), notice.summary) if notice else _HEARTBEAT
                )
            return
        session = call.target()
        position = session.extent.total_bytes if request.from_now else request.position
        with session.being_read():
            if request.from_now or not session.exiting:
                await call.open_stream(("ptyrpc-position", str(position)))
            async for event in follow(
                session, position, call.pattern, not request.skip_output, heartbeat
            ):
                if isinstance(event, Gap):
                    self._registry.totals.gaps += 1
                    self._registry.totals.gap_bytes += event.end - event.start
                yield _watch_event(event)
            summary = await session.summary()
        yield replies.exit_event(session.snapshot(), summary)

    async def Acknowledge(
        self, request: pb2.AcknowledgeRequest, context: Context
    ) -> pb2.AcknowledgeResponse:
        for session_id in request.ids:
            self._registry.notices.acknowledge(current_call.get().scope, session_id)
        return pb2.AcknowledgeResponse()

    async def List(self, request: pb2.ListRequest, context: Context) -> pb2.ListResponse:
        call = current_call.get()
        everyones = call.principal.has("admin")
        statuses, labels = set(request.statuses) - {0}, dict(request.labels).items()
        chosen = (
            (session.record.create_time_ns, session.snapshot())
            for session in (
                self._registry.all() if request.all_owners else self._registry.of(call.scope)
            )
            if (everyones or session.scope.principal == call.scope.principal)
            and (not statuses or replies.status(session.state) in statuses)
            and labels <= session.record.labels.items()
        )
        most = min(request.page_size or limits.DEFAULT_PAGE_SESSIONS, limits.PAGE_SESSIONS)
        sessions, token = replies.page(chosen, request.page_token, replies.session, most)
        return pb2.ListResponse(sessions=sessions, next_page_token=token)

    async def Get(self, request: pb2.GetRequest, context: Context) -> pb2.GetResponse:
        return pb2.GetResponse(session=replies.session(current_call.get().target().snapshot()))

    async def Kill(self, request: pb2.KillRequest, context: Context) -> pb2.KillResponse:
        return await uninterrupted(self._kill(current_call.get().target(), request.cleanup))

    async def Resize(self, request: pb2.ResizeRequest, context: Context) -> pb2.ResizeResponse:
        session = current_call.get().target()
        await session.ask(messages.Resize(*screen_size(request.size)), messages.Done)
        return pb2.ResizeResponse(session=replies.session(session.snapshot()))

    async def Signal(self, request: pb2.SignalRequest, context: Context) -> pb2.SignalResponse:
        call = current_call.get()
        await call.target().ask(messages.Signal(call.signal), messages.Done)
        return pb2.SignalResponse()

    async def GetScreen(
        self, request: pb2.GetScreenRequest, context: Context
    ) -> pb2.GetScreenResponse:
        session = current_call.get().target()
        with session.being_read():
            return replies.screen(await self._core.screens.get(session))

    async def CloseOwner(
        self, request: pb2.CloseOwnerRequest, context: Context
    ) -> pb2.CloseOwnerResponse:
        core, scope = self._core, current_call.get().scope
        core.audit.record(**scope._asdict(), action="CloseOwner", decision="allow", by="role")
        core.closed_owners.close(scope)
        core.asks.withdraw(lambda check: check.scope == scope, owner_closed(scope), "owner closed")
        await uninterrupted(core.spawner.clear_owner(scope))
        return pb2.CloseOwnerResponse()

    async def GetServerInfo(
        self, request: pb2.GetServerInfoRequest, context: Context
    ) -> pb2.GetServerInfoResponse:
        core, call = self._core, current_call.get()
        name = call.scope.principal
        return pb2.GetServerInfoResponse(
            version=__version__,
            node=core.node,
            project_id=core.project_id,
            limits=replies.limits(core.limits),
            principal=name,
            roles=call.principal.roles,
            draining=core.spawner.draining,
            features=FEATURES,
            usage=pb2.Usage(
                owner_sessions=len(self._registry.of(call.scope)),
                running_sessions=core.quotas.running[name],
                streams=core.quotas.streams[name],
                output_bytes=sum(
                    s.kept_bytes for s in self._registry.all() if s.scope.principal == name
                ),
                pending_asks=len(core.asks.pending(name)),
            ),
        )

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


async def _wait(call: Call, position: int, typed: Sequence[str] = ()) -> wait_pb2.WaitResult | None:
    """The call has acted, so its reservations and locks go. Then it waits, if it asked to."""
    call.until_acted.close()
    if call.condition is None:
        return None
    session = call.target()
    with session.being_read():
        wait = Wait(session, position, call.condition, call.context.time_remaining(), typed)
        return replies.wait_result(await wait.run(), session.snapshot())


def _watch_event(event: Output | Gap | Found | None) -> pb2.WatchResponse:
    if isinstance(event, Output):
        response = pb2.WatchResponse()
        output = response.output  # Filled in place, which spares a copy of the data.
        output.position, output.data = event.position, event.data
        output.stream = replies.STREAMS[event.stream]
        return response
    if isinstance(event, Gap):
        return pb2.WatchResponse(gap=pb2.GapEvent(start=event.start, end=event.end))
    return pb2.WatchResponse(match=pb2.MatchEvent(**event._asdict())) if event else _HEARTBEAT
