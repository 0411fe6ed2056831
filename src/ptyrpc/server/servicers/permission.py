"""PermissionService: how approvers see and answer asks."""

from collections.abc import AsyncIterator

from ptyrpc.access.asks import Ask
from ptyrpc.server import replies
from ptyrpc.server.call import Context, current_call
from ptyrpc.server.core import Core
from ptyrpc.v1 import permission_service_pb2 as pb2
from ptyrpc.v1 import permission_service_pb2_grpc, session_pb2


class PermissionServicer(permission_service_pb2_grpc.PermissionServiceServicer):
    def __init__(self, core: Core) -> None:
        self._core = core

    async def ListAsks(
        self, request: pb2.ListAsksRequest, context: Context
    ) -> pb2.ListAsksResponse:
        pending = ((ask.create_time_ns, ask) for ask in self._core.asks.pending())
        asks, token = replies.page(pending, request.page_token, replies.ask)
        return pb2.ListAsksResponse(asks=asks, next_page_token=token)

    async def WatchAsks(
        self, request: pb2.WatchAsksRequest, context: Context
    ) -> AsyncIterator[pb2.WatchAsksResponse]:
        await current_call.get().open_stream()
        async for event in self._core.asks.follow(self._core.heartbeat):
            if isinstance(event, Ask):
                yield pb2.WatchAsksResponse(ask=replies.ask(event))
            elif event:
                yield pb2.WatchAsksResponse(ended_id=event)
            else:
                yield pb2.WatchAsksResponse(heartbeat=session_pb2.Heartbeat())

    async def AnswerAsk(
        self, request: pb2.AnswerAskRequest, context: Context
    ) -> pb2.AnswerAskResponse:
        asks, approver = self._core.asks, current_call.get().principal
        ask = asks.find(request.id, approver)
        if request.decision == pb2.DECISION_ALWAYS:
            approval = asks.allow_always(ask, approver.name, list(request.save))
            self._audit("StoreApproval", approval.id)
            return pb2.AnswerAskResponse(approval=replies.approval(approval))
        if request.decision == pb2.DECISION_ONCE:
            asks.allow_once(ask, approver.name)
        else:
            asks.reject(ask, approver.name, request.message)
        return pb2.AnswerAskResponse()

    async def ListApprovals(
        self, request: pb2.ListApprovalsRequest, context: Context
    ) -> pb2.ListApprovalsResponse:
        stored = ((approval.create_time_ns, approval) for approval in self._core.approvals.all())
        approvals, token = replies.page(stored, request.page_token, replies.approval)
        return pb2.ListApprovalsResponse(approvals=approvals, next_page_token=token)

    async def RevokeApproval(
        self, request: pb2.RevokeApprovalRequest, context: Context
    ) -> pb2.RevokeApprovalResponse:
        if revoked := self._core.approvals.revoke(request.id):
            self._audit("RevokeApproval", request.id)
        return pb2.RevokeApprovalResponse(revoked=revoked)

    def _audit(self, action: str, approval_id: str) -> None:
        principal = current_call.get().scope.principal
        self._core.audit.record(
            principal=principal, action=action, resources=[approval_id], decision="allow", by="role"
        )
