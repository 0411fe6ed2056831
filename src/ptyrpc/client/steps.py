"""The steps that calls are made of, and the rules for retrying and acknowledging.

A call is a generator. It yields a step, and the client that runs it sends back the outcome or
throws in a `PtyrpcError`. So every rule is written once for blocking and asyncio code.
"""

import random
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

from ptyrpc import limits
from ptyrpc.client.base_client import BaseClient, Metadata
from ptyrpc.client.errors import PtyrpcError, UnavailableError
from ptyrpc.names import node_of
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Session

T = TypeVar("T")

# A call that lasts this long before it fails had reached a server.
CONNECTED_SECONDS = 1.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
_ACKNOWLEDGE_SECONDS = 5.0


@dataclass
class Unary:
    """Make a call, and give its response."""

    method: str
    request: Any
    metadata: Metadata
    deadline: float | None = None


@dataclass
class Open:
    """Start a stream in place of any earlier one, and give its response headers as a dict."""

    method: str
    request: Any
    metadata: Metadata


class Receive:
    """Give the stream's next message, or None at its end."""


@dataclass
class Pause:
    seconds: float


@dataclass
class Background:
    """Run steps that must not come between a result and its caller, who could be cancelled."""

    steps: "Steps[None]"


@dataclass
class Emit(Generic[T]):
    """Hand an item of a stream to the caller."""

    item: T


Step = Unary | Open | Receive | Pause | Background
Steps = Generator[Step, Any, T]
Items = Generator[Step | Emit[T], Any, None]


class Backoff:
    """Pauses between attempts, until an outage has lasted as long as the client allows."""

    def __init__(self, client: BaseClient) -> None:
        self._client = client
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    def after(self, error: UnavailableError) -> Pause:
        self._since = self._since or monotonic()
        left = self._since + self._client.retry_for - monotonic()
        if left <= 0:
            raise error
        pause, self._pause = self._pause, min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        return Pause(min(pause * random.uniform(0.5, 1), left))


def retried(client: BaseClient, method: str, request: Any, routing_id: str = "") -> Steps[Any]:
    """Make a call that is safe to repeat. Its `wait`, if any, gets no longer by being repeated."""
    backoff, wait_ends = Backoff(client), 0.0
    if "wait" in request.DESCRIPTOR.fields_by_name and request.HasField("wait"):
        seconds = request.wait.timeout.ToNanoseconds() / 1e9 or limits.DEFAULT_WAIT_SECONDS
        wait_ends = monotonic() + seconds
    while True:
        began = monotonic()
        try:
            return (yield Unary(method, request, client._metadata(routing_id)))
        except UnavailableError as error:
            if began + CONNECTED_SECONDS < monotonic() < wait_ends:
                backoff.reset()  # A long wait can meet several outages.
            yield backoff.after(error)
        if wait_ends:
            request.wait.timeout.FromMilliseconds(max(int((wait_ends - monotonic()) * 1000), 1))


def paged(client: BaseClient, method: str, request: Any, field: str) -> Steps[list[Any]]:
    items: list[Any] = []
    yield from pin_node(client)
    while True:
        page = yield from retried(client, method, request)
        items += getattr(page, field)
        if not page.next_page_token:
            return items
        request.page_token = page.next_page_token


def server_info(client: BaseClient) -> Steps[pb2.GetServerInfoResponse]:
    """Describe the server, its limits and the caller."""
    request = pb2.GetServerInfoRequest()
    info: pb2.GetServerInfoResponse = yield from retried(client, "GetServerInfo", request)
    client._pin(info.node)
    return info


def pin_node(client: BaseClient) -> Steps[None]:
    """Learn the owner's node, so that a proxy cannot send a second attempt to another."""
    if client._node is None:
        yield from server_info(client)


def acknowledge_exits(client: BaseClient, sessions: Iterable[Session]) -> Steps[None]:
    """The last step before the caller gets these sessions: their notices are no longer news."""
    ids = [
        session.id
        for session in sessions
        if session.notify_on_exit and session.HasField("exit") and session.owner == client.owner
    ]
    ids = [session_id for session_id in ids if not client._delivered_exits.get(session_id)]
    if ids and client._auto_acknowledge:
        client._mark_delivered(ids, acknowledged=False)
        yield Background(flush_acknowledgements(client))


def flush_acknowledgements(client: BaseClient) -> Steps[None]:
    """Acknowledge the ends that have been told. What fails is left for the next time."""
    for ids in by_node(client._unacknowledged()):
        with suppress(PtyrpcError):
            request = pb2.AcknowledgeRequest(ids=ids)
            yield Unary("Acknowledge", request, client._metadata(ids[0]), _ACKNOWLEDGE_SECONDS)
            client._mark_delivered(ids, acknowledged=True)


def by_node(ids: Iterable[str]) -> list[list[str]]:
    """Batches for Acknowledge, each of one node's ids."""
    groups: dict[str, list[str]] = {}
    for session_id in ids:
        groups.setdefault(node_of(session_id), []).append(session_id)
    most = limits.KEPT_PER_PRINCIPAL
    return [group[at : at + most] for group in groups.values() for at in range(0, len(group), most)]
