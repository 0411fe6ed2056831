"""The method of PtyService that reserves a session's input for one caller."""

from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic

from ptyrpc.access.asks import Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.errors import Refusal
from ptyrpc.protocol import messages
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.controlled_input import ControlledInput
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.sessions.control import control_ended
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.control_file import ControlFile, load_control, save_control
from ptyrpc.tasks import next_heartbeat, uninterrupted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2

_HEARTBEAT = pb2.TakeControlResponse(heartbeat=session_pb2.Heartbeat())


class ControlServicer:
    def __init__(
        self, asks: Asks, audit: AuditLog, controlled: ControlledInput, heartbeat: float
    ) -> None:
        self._asks = asks
        self._audit = audit
        self._controlled = controlled
        self._heartbeat = heartbeat

    async def take_control(
        self, request: SessionRequest, call: Call
    ) -> AsyncIterator[pb2.TakeControlResponse]:
        session, control = request.session, request.session.control
        while control.is_being_released:
            await session.changed.wait()
        session.require_running()
        token = control.take(call.principal.name)
        self._withdraw_asks(session, control.refusal())
        self._record("TakeControl", session, call, by="role")
        earlier_size = None
        try:
            await control.until_settled()
            earlier_size = (session.state.rows, session.state.columns)
            save_control(session.directory, ControlFile(earlier_size))
            described = replies.session(session.snapshot())
            yield pb2.TakeControlResponse(control_token=token, session=described)
            due = next_heartbeat(self._heartbeat)
            while not session.ended:
                await session.changed.wait(due - monotonic())
                if monotonic() >= due:
                    yield _HEARTBEAT
                    due = next_heartbeat(self._heartbeat)
        finally:
            control.revoke_token()
            self._withdraw_asks(session, control_ended())
            await uninterrupted(self._release(session, call, earlier_size))

    def resume(self, session: Session) -> None:
        """Give a terminal its size back, if an earlier server died while somebody had control."""
        stored = None if session.has_exited else load_control(session.directory)
        if stored and stored.earlier_size:
            if not session.record.pipes:
                # The keeper gets this before any later request, so nothing need wait for it.
                session.call(messages.Resize(*stored.earlier_size))
            save_control(session.directory, ControlFile())

    async def _release(self, session: Session, call: Call, size: tuple[int, int] | None) -> None:
        try:
            await session.control.until_settled()
            with suppress(Refusal):  # The session has ended, or its keeper does not answer.
                if size and size != (session.state.rows, session.state.columns):
                    await session.request(messages.Resize(*size), messages.Done)
                session.require_running()
                save_control(session.directory, ControlFile())
            await self._controlled.on_release(session)
        finally:
            by = "session ended" if session.ended else "server" if call.interruption else "caller"
            self._record("ReleaseControl", session, call, by=by)
            session.control.release()

    def _withdraw_asks(self, session: Session, refusal: Refusal) -> None:
        self._asks.withdraw(lambda check: check.is_input_to(session.id), refusal, by="control")

    def _record(self, action: str, session: Session, call: Call, *, by: str) -> None:
        self._audit.record(
            principal=call.principal.name,
            owner=call.owner,
            action=action,
            session=session.id,
            decision="allow",
            by=by,
        )
