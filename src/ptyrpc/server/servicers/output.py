"""The methods of PtyService that look at a session's output."""

from collections.abc import AsyncIterator
from functools import partial

from ptyrpc.output.page import read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.owners import Owners
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.output import Read, Wait, WaitAny, Watch, WatchNotices
from ptyrpc.server.servicers.waits import Waits
from ptyrpc.server.unsent_replies import UnsentReplies
from ptyrpc.sessions.playhead import Playhead
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.watching import Gap, follow
from ptyrpc.v1 import pty_service_pb2 as pb2


class OutputServicer:
    def __init__(
        self,
        registry: Registry,
        owners: Owners,
        screens: Screens,
        waits: Waits,
        unsent: UnsentReplies,
        scheduler: ScanScheduler,
        heartbeat: float,
    ) -> None:
        self._registry = registry
        self._owners = owners
        self._screens = screens
        self._waits = waits
        self._unsent = unsent
        self._scheduler = scheduler
        self._heartbeat = heartbeat

    async def read(self, request: Read, call: Call) -> pb2.ReadResponse:
        with request.session.being_read(observing=call.only_observes):
            return await self._unsent.make(call, partial(self._page, request))

    async def _page(self, request: Read) -> pb2.ReadResponse:
        session = request.session
        snapshot, view = session.snapshot(), session.view()
        page = await read_page(self._scheduler, view, request.query)
        return pb2.ReadResponse(
            lines=map(replies.line, page.lines),
            total_lines=view.total_lines,
            first_offset=page.first_offset,
            has_more=page.has_more,
            next_offset=page.next_offset,
            position=view.total_bytes,
            session=replies.session(snapshot),
        )

    async def wait(self, request: Wait, call: Call) -> pb2.WaitResponse:
        result = await self._waits.run(call, request.session, request.position, request.condition)
        return pb2.WaitResponse(result=result)

    async def wait_any(self, request: WaitAny, call: Call) -> pb2.WaitAnyResponse:
        result = await self._waits.run_any(call, request.targets, request.condition)
        return pb2.WaitAnyResponse(result=result)

    async def watch(self, request: Watch, call: Call) -> AsyncIterator[pb2.WatchResponse]:
        if isinstance(request, WatchNotices):
            with self._owners.present(call.scope, request.lease):
                await call.open_stream()
                async for notice in self._registry.notices.follow(call.scope, self._heartbeat):
                    if notice:
                        yield replies.exit_event(notice.snapshot(), notice.summary)
                    else:
                        yield replies.WATCH_HEARTBEAT
            return
        session, totals = request.session, self._registry.totals
        position = session.extent.total_bytes if request.position is None else request.position
        playhead = Playhead(session, position) if request.timed else None
        if playhead and request.position is None:
            playhead.skip_resizes(session.view(), position)
        with session.being_read(observing=call.only_observes):
            # An exited session's events follow at once, so its headers need not be sent ahead of
            # them, unless the caller needs to be told the position.
            if request.position is None or not session.has_exited:
                await call.open_stream(("ptyrpc-position", str(position)))
            async for event in follow(
                self._scheduler,
                session,
                position,
                request.pattern,
                request.with_output,
                self._heartbeat,
                playhead,
            ):
                if isinstance(event, Gap):
                    totals.gaps += 1
                    totals.gap_bytes += event.end - event.start
                yield replies.watch_event(event)
            summary = await session.summary()
        yield replies.exit_event(session.snapshot(), summary)

    async def get_screen(self, request: SessionRequest, call: Call) -> pb2.GetScreenResponse:
        async def screen() -> pb2.GetScreenResponse:
            return replies.screen(await self._screens.get(request.session))

        with request.session.being_read(observing=call.only_observes):
            return await self._unsent.make(call, screen)
