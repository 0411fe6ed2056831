"""PermissionService, through which approvers see and answer asks."""

from collections.abc import AsyncIterator

from ptyrpc.access.approvals import Approvals
from ptyrpc.access.asks import Ask, Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.requests.permission import AnswerAsk
from ptyrpc.v1 import permission_service_pb2 as pb2
from ptyrpc.v1 import session_pb2


class PermissionServicer:
    def __init__(self, asks: Asks, approvals: Approvals, audit: AuditLog, heartbeat: float) -> None:
        self._asks = asks
        self._approvals = approvals
        self._audit = audit
        self._heartbeat = heartbeat

    async def list_asks(self, page_start: int, call: Call) -> pb2.ListAsksResponse:
        pending = ((ask.create_time_ns, ask) for ask in self._asks.pending())
        asks, token = replies.page(pending, page_start, replies.ask)
        return pb2.ListAsksResponse(asks=asks, next_page_token=token)

    async def watch_asks(self, request: None, call: Call) -> AsyncIterator[pb2.WatchAsksResponse]:
        await call.open_stream()
        async for event in self._asks.follow(self._heartbeat):
            if isinstance(event, Ask):
                yield pb2.WatchAsksResponse(ask=replies.ask(event))
            elif event:
                yield pb2.WatchAsksResponse(ended_id=event)
            else:
                yield pb2.WatchAsksResponse(heartbeat=session_pb2.Heartbeat())

    async def answer_ask(self, request: AnswerAsk, call: Call) -> pb2.AnswerAskResponse:
        asks, approver = self._asks, call.principal
        ask = asks.find(request.ask_id, approver)
        if request.decision == pb2.DECISION_ALWAYS:
            approval = asks.allow_always(ask, approver.name, request.patterns)
            self._audit_change(call, "StoreApproval", approval.id)
            return pb2.AnswerAskResponse(approval=replies.approval(approval))
        if request.decision == pb2.DECISION_ONCE:
            asks.allow_once(ask, approver.name)
        else:
            asks.reject(ask, approver.name, request.feedback)
        return pb2.AnswerAskResponse()

    async def list_approvals(self, page_start: int, call: Call) -> pb2.ListApprovalsResponse:
        stored = ((approval.create_time_ns, approval) for approval in self._approvals.all())
        approvals, token = replies.page(stored, page_start, replies.approval)
        return pb2.ListApprovalsResponse(approvals=approvals, next_page_token=token)

    async def revoke_approval(self, approval_id: str, call: Call) -> pb2.RevokeApprovalResponse:
        if revoked := self._approvals.revoke(approval_id):
            self._audit_change(call, "RevokeApproval", approval_id)
        return pb2.RevokeApprovalResponse(revoked=revoked)

    def _audit_change(self, call: Call, action: str, approval_id: str) -> None:
        principal = call.principal.name
        self._audit.record(
            principal=principal, action=action, resources=[approval_id], decision="allow", by="role"
        )
