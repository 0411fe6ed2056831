"""The requests that have only a field or two to check."""

import signal

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.server.call import Call
from ptyrpc.server.requests import fields
from ptyrpc.text import quoted
from ptyrpc.v1 import permission_service_pb2 as permission_pb2
from ptyrpc.v1 import session_pb2


def parse_acknowledge(call: Call) -> None:
    fields.within_count("ids", call.request.ids, limits.KEPT_PER_PRINCIPAL)


def parse_page_token(call: Call) -> None:
    token = call.request.page_token
    if token and not (token.isascii() and token.isdecimal() and len(token) == 19):
        raise invalid("page_token", "is not one that this method gave; leave it empty to start")


def parse_list(call: Call) -> None:
    parse_page_token(call)
    fields.not_negative("page_size", call.request.page_size)
    fields.check_labels(call.request.labels)
    for status in set(call.request.statuses):
        fields.known_value("statuses", status, session_pb2.Status.DESCRIPTOR)


def parse_resize(call: Call) -> None:
    if not call.request.HasField("size"):
        raise invalid("size", "is required; give rows and columns")
    fields.screen_size(call.request.size)


def parse_signal(call: Call) -> None:
    name = f"SIG{call.request.signal.upper().removeprefix('SIG')}"
    if name not in signal.Signals.__members__:
        raise invalid(
            "signal", f"is {quoted(call.request.signal, 40)}; use a name such as INT or SIGTERM"
        )
    call.signal = signal.Signals[name].value


def parse_answer(call: Call) -> None:
    request: permission_pb2.AnswerAskRequest = call.request
    if not request.id:
        raise invalid("id", "is required; ListAsks gives ask ids")
    fields.known_value("decision", request.decision, permission_pb2.Decision.DESCRIPTOR)
    if not request.decision:
        raise invalid("decision", "is required; answer ONCE, ALWAYS or REJECT")
    fields.within_bytes("message", request.message, limits.ANSWER_MESSAGE_BYTES)
    fields.within_count("save", request.save, limits.SAVED_PATTERNS)
    if request.save and request.decision != permission_pb2.DECISION_ALWAYS:
        raise invalid("save", "is only for DECISION_ALWAYS; leave it out")
    for index, pattern in enumerate(request.save):
        fields.within_bytes(f"save[{index}]", pattern, limits.COMMAND_BYTES)


def parse_drain(call: Call) -> None:
    fields.seconds_up_to("timeout", call.request.timeout, limits.SESSION_SECONDS)
