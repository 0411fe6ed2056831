"""The requests that look at output: Read, Wait and Watch."""

from collections.abc import Sequence

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.output.page import Query
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.server.call import Call
from ptyrpc.server.requests import fields
from ptyrpc.sessions.waiting import Condition
from ptyrpc.v1 import session_pb2
from ptyrpc.v1.pty_service_pb2 import ReadRequest, WatchRequest
from ptyrpc.v1.wait_pb2 import WaitCondition


def parse_read(call: Call) -> None:
    request: ReadRequest = call.request
    fields.known_value("stream", request.stream, session_pb2.Stream.DESCRIPTOR)
    call.query = Query(
        limit=fields.up_to("limit", request.limit, limits.READ_LINES) or limits.DEFAULT_READ_LINES,
        offset=fields.not_negative("offset", request.offset),
        tail=request.tail,
        pattern=_pattern("", request.pattern, ignore_case=request.ignore_case),
        context=fields.up_to("context", request.context, limits.CONTEXT_LINES),
        stream=request.stream,
    )


def parse_wait(call: Call) -> None:
    fields.not_negative("position", call.request.position)
    call.condition = _condition(call.request.wait)


def parse_optional_wait(call: Call) -> None:
    if call.request.HasField("wait"):
        call.condition = _condition(call.request.wait)


def parse_watch(call: Call) -> None:
    request: WatchRequest = call.request
    if not request.id and not request.notices:
        raise invalid("id", "or notices is required; name a session, or ask for the notices")
    if request.notices:
        for field, _ in request.ListFields():
            if field.name not in ("notices", "skip_output"):
                raise invalid(field.name, "cannot be set with notices; watch one or the other")
    if fields.not_negative("position", request.position) and request.from_now:
        raise invalid("position", "cannot be set with from_now; set one of them")
    call.pattern = _pattern("", request.pattern, request.literals)


def _condition(wait: WaitCondition) -> Condition:
    timeout = fields.seconds_up_to("wait.timeout", wait.timeout, limits.WAIT_SECONDS)
    budget = fields.up_to("wait.max_text_bytes", wait.max_text_bytes, limits.TEXT_BYTES)
    return Condition(
        pattern=_pattern("wait.", wait.pattern, wait.literals),
        idle=fields.seconds_up_to("wait.idle", wait.idle, limits.WAIT_SECONDS),
        input_wanted=wait.input_wanted,
        timeout=timeout or limits.DEFAULT_WAIT_SECONDS,
        max_text_bytes=budget or limits.DEFAULT_TEXT_BYTES,
    )


def _pattern(
    prefix: str, pattern: str, literals: Sequence[str] = (), *, ignore_case: bool = False
) -> Pattern | None:
    if not pattern and not literals:
        return None
    fields.within_characters(f"{prefix}pattern", pattern, limits.PATTERN_CHARACTERS)
    fields.within_count(f"{prefix}literals", literals, limits.LITERALS)
    for index, literal in enumerate(literals):
        field = f"{prefix}literals[{index}]"
        fields.within_characters(field, literal, limits.LINE_CHARACTERS)
        if not literal or "\n" in literal:
            raise invalid(field, "is empty or holds a line break; it is looked for within one line")
    return Pattern(pattern, literals, ignore_case=ignore_case, field=f"{prefix}pattern")
