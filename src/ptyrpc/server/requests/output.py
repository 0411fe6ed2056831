"""The requests that look at output: Read, Wait, WaitAny and Watch."""

from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.output.page import Query
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.conditions import parse_condition, parse_pattern
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.server.roles import role_required
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.waiting import Condition
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2


@dataclass
class Read(SessionRequest):
    query: Query


async def parse_read(message: pb2.ReadRequest, resolver: Resolver) -> Read:
    fields.known_value("stream", message.stream, session_pb2.Stream.DESCRIPTOR)
    query = Query(
        limit=fields.up_to("limit", message.limit, limits.READ_LINES) or limits.DEFAULT_READ_LINES,
        offset=fields.not_negative("offset", message.offset),
        tail=message.tail,
        pattern=parse_pattern("", message.pattern, ignore_case=message.ignore_case),
        context=fields.up_to("context", message.context, limits.CONTEXT_LINES),
        stream=message.stream,
        column=fields.not_negative("column", message.column),
    )
    session = resolver.session(message.id)
    if message.stream and not session.record.pipes:
        raise invalid(
            "stream", "is only for MODE_PIPES, as a terminal has one stream; leave it out"
        )
    return Read(session, query)


@dataclass
class Wait(SessionRequest):
    position: int
    condition: Condition


async def parse_wait(message: pb2.WaitRequest, resolver: Resolver) -> Wait:
    position = fields.not_negative("position", message.position)
    condition = parse_condition(message.wait)
    session = resolver.session(message.id)
    _require_within_output(session, position)
    condition.require_possible_in(session)
    return Wait(session, position, condition)


@dataclass
class WaitAny:
    # Each session, with the position to start at.
    targets: list[tuple[Session, int]]
    condition: Condition


async def parse_wait_any(message: pb2.WaitAnyRequest, resolver: Resolver) -> WaitAny:
    if not message.targets:
        raise invalid("targets", "is required; name at least one session to wait on")
    fields.within_count("targets", message.targets, limits.WAIT_TARGETS)
    condition = parse_condition(message.wait)
    targets = []
    for index, target in enumerate(message.targets):
        if not target.id:
            raise invalid(f"targets[{index}].id", "is required; Spawn and List return session ids")
        position = fields.not_negative(f"targets[{index}].position", target.position)
        session = resolver.session(target.id)
        _require_within_output(session, position)
        condition.require_possible_in(session)
        targets.append((session, position))
    return WaitAny(targets, condition)


@dataclass
class WatchSession(SessionRequest):
    # None means from the end of the output, as it is when the stream opens.
    position: int | None
    pattern: Pattern | None
    with_output: bool
    timed: bool


@dataclass
class WatchNotices:
    """A Watch of the exit notices of the caller's owner."""

    # The lease to give the owner, in seconds. None leaves any lease that it has as it is.
    lease: float | None


Watch = WatchSession | WatchNotices


async def parse_watch(message: pb2.WatchRequest, resolver: Resolver) -> Watch:
    lease = fields.seconds_up_to("lease", message.lease, limits.LEASE_SECONDS)
    if message.notices:
        if not (principal := resolver.call.principal).has("user"):
            raise role_required("a Watch of notices", "user", principal)
        for field, _ in message.ListFields():
            if field.name not in ("notices", "skip_output", "lease"):
                raise invalid(field.name, "cannot be set with notices; watch one or the other")
        if lease and lease < 1:
            raise invalid("lease", f"is {lease:g} s, and must be at least 1 s")
        return WatchNotices(lease)
    if lease:
        raise invalid("lease", "is only for a Watch of notices; set notices, or leave it out")
    if not message.id:
        raise invalid("id", "or notices is required; name a session, or ask for the notices")
    if fields.not_negative("position", message.position) and message.from_now:
        raise invalid("position", "cannot be set with from_now; set one of them")
    pattern = parse_pattern("", message.pattern, message.literals)
    session = resolver.session(message.id)
    _require_within_output(session, message.position)
    position = None if message.from_now else message.position
    return WatchSession(session, position, pattern, not message.skip_output, message.timed)


def _require_within_output(session: Session, position: int) -> None:
    if position > session.extent.total_bytes:
        raise Refusal(
            Reason.POSITION_PAST_END,
            f"position {position} is past the end of the output of {session.id}, which is at "
            f"{session.extent.total_bytes}; pass a position that a reply gave you",
        )
