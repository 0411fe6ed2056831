"""The requests of PermissionService."""

from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.v1 import permission_service_pb2 as pb2


@dataclass
class AnswerAsk:
    ask_id: str
    decision: pb2.Decision.ValueType
    # For REJECT, the feedback to the caller.
    feedback: str
    # For ALWAYS, the patterns to store in place of the ask's exact resources.
    patterns: list[str]


async def parse_answer(message: pb2.AnswerAskRequest, resolver: Resolver) -> AnswerAsk:
    if not message.id:
        raise invalid("id", "is required; ListAsks returns ask ids")
    fields.known_value("decision", message.decision, pb2.Decision.DESCRIPTOR)
    if not message.decision:
        raise invalid("decision", "is required; answer ONCE, ALWAYS or REJECT")
    fields.within_bytes("message", message.message, limits.ANSWER_MESSAGE_BYTES)
    fields.within_count("save", message.save, limits.SAVED_PATTERNS)
    if message.save and message.decision != pb2.DECISION_ALWAYS:
        raise invalid("save", "is only for DECISION_ALWAYS; leave it out")
    for index, pattern in enumerate(message.save):
        fields.within_bytes(f"save[{index}]", pattern, limits.COMMAND_BYTES)
    resolver.require_id_of_this_node(message.id)
    return AnswerAsk(message.id, message.decision, message.message, list(message.save))


async def parse_approval_id(message: pb2.RevokeApprovalRequest, resolver: Resolver) -> str:
    return message.id
