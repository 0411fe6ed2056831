"""The unary calls for approvers and admins. Each becomes a method of both clients."""

from collections.abc import Sequence

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.requests import Span, build, duration, strings
from ptyrpc.client.steps import Steps, Unary, paged, pin_node, retried, server_info
from ptyrpc.v1 import admin_service_pb2
from ptyrpc.v1 import permission_service_pb2 as pb2


def list_asks(client: BaseClient) -> Steps[list[pb2.Ask]]:
    """Return the node's pending asks, oldest first. An ask is a call that waits for approval."""
    return (yield from paged(client, "ListAsks", pb2.ListAsksRequest(), "asks"))


def answer_ask(
    client: BaseClient,
    ask_id: str,
    decision: pb2.Decision.ValueType,
    *,
    message: str = "",
    save: str | Sequence[str] = (),
) -> Steps[pb2.Approval | None]:
    """Answer an ask, and return the approval that the answer stored, if any.

    With `DECISION_REJECT`, `message` is passed to the refused caller. `DECISION_ALWAYS` stores an
    approval of the patterns in `save`, or of the exact resources if `save` is empty.
    """
    request = build(
        pb2.AnswerAskRequest, id=ask_id, decision=decision, message=message, save=strings(save)
    )
    response: pb2.AnswerAskResponse = yield from retried(client, "AnswerAsk", request, ask_id)
    return response.approval if response.HasField("approval") else None


def list_approvals(client: BaseClient) -> Steps[list[pb2.Approval]]:
    """Return the stored approvals that are in force, oldest first."""
    return (yield from paged(client, "ListApprovals", pb2.ListApprovalsRequest(), "approvals"))


def revoke_approval(client: BaseClient, approval_id: str) -> Steps[bool]:
    """Delete a stored approval, and return whether it existed."""
    request = build(pb2.RevokeApprovalRequest, id=approval_id)
    response = yield from retried(client, "RevokeApproval", request, approval_id)
    return bool(response.revoked)


def reload(client: BaseClient) -> Steps[admin_service_pb2.ReloadResponse]:
    """Make the node read its rules and principals again, and reopen its audit log.

    The reply's `needs_restart` lists the changed config keys that only a restart applies.
    """
    yield from pin_node(client)
    request = admin_service_pb2.ReloadRequest()
    response: admin_service_pb2.ReloadResponse = yield from retried(client, "Reload", request)
    return response


def drain(client: BaseClient, *, timeout: Span | None = None) -> Steps[int]:
    """Take the node out of service, and return how many sessions it is waiting for."""
    request = admin_service_pb2.DrainRequest(timeout=duration("timeout", timeout))
    # GetServerInfo is retried until the server is reachable, and Drain is then sent only once. A
    # repeated Drain could stop a new server that has replaced the drained one.
    yield from server_info(client)
    response = yield Unary("Drain", request, client._metadata())
    return int(response.running_sessions)
