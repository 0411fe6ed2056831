"""The requests that list and control sessions, such as List, Kill and CloseOwner."""

import signal
from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.text import quoted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2


@dataclass
class ListSessions:
    all_owners: bool
    # An empty set selects every status.
    statuses: set[session_pb2.Status.ValueType]
    labels: dict[str, str]
    # The creation time, in nanoseconds, from which the page starts.
    page_start: int
    page_size: int


async def parse_list(message: pb2.ListRequest, resolver: Resolver) -> ListSessions:
    page_start = fields.page_start(message.page_token)
    page_size = fields.not_negative("page_size", message.page_size)
    fields.check_labels(message.labels)
    statuses = set(message.statuses)
    for status in statuses:
        fields.known_value("statuses", status, session_pb2.Status.DESCRIPTOR)
    return ListSessions(
        all_owners=message.all_owners,
        statuses=statuses - {session_pb2.STATUS_UNSPECIFIED},
        labels=dict(message.labels),
        page_start=page_start,
        page_size=min(page_size or limits.DEFAULT_PAGE_SESSIONS, limits.PAGE_SESSIONS),
    )


@dataclass
class Kill(SessionRequest):
    cleanup: bool


async def parse_kill(message: pb2.KillRequest, resolver: Resolver) -> Kill:
    return Kill(resolver.session(message.id), message.cleanup)


@dataclass
class Resize(SessionRequest):
    rows: int
    columns: int


async def parse_resize(message: pb2.ResizeRequest, resolver: Resolver) -> Resize:
    if not message.HasField("size"):
        raise invalid("size", "is required; give rows and columns")
    rows, columns = fields.screen_size(message.size)
    return Resize(resolver.session(message.id), rows, columns)


@dataclass
class Signal(SessionRequest):
    number: int


async def parse_signal(message: pb2.SignalRequest, resolver: Resolver) -> Signal:
    name = f"SIG{message.signal.upper().removeprefix('SIG')}"
    if name not in signal.Signals.__members__:
        raise invalid(
            "signal", f"is {quoted(message.signal, 40)}; use a name such as INT or SIGTERM"
        )
    return Signal(resolver.session(message.id), signal.Signals[name].value)


@dataclass
class Acknowledge:
    session_ids: list[str]


async def parse_acknowledge(message: pb2.AcknowledgeRequest, resolver: Resolver) -> Acknowledge:
    fields.within_count("ids", message.ids, limits.KEPT_PER_PRINCIPAL)
    return Acknowledge(list(message.ids))


@dataclass
class CloseOwner:
    keep_output: bool


async def parse_close_owner(message: pb2.CloseOwnerRequest, resolver: Resolver) -> CloseOwner:
    return CloseOwner(message.keep_output)
