"""The steps that calls are made of, and the shared logic for retrying and acknowledging.

Each SDK call is a generator that yields steps, such as "send this request" or "sleep". The client
performs each step, and then sends its outcome into the generator or throws a `PtyrpcError` into it.
An interruption, such as Ctrl-C or a task's cancellation, is thrown in too. The generator does no
I/O itself, so the same code serves the blocking and the asyncio client.
"""

import math
import random
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

import grpc

from ptyrpc import limits
from ptyrpc.client.base_client import BaseClient, Metadata
from ptyrpc.client.errors import PermissionDeniedError, PtyrpcError, UnavailableError
from ptyrpc.client.feature_checks import ADDED_METHODS, features_of, features_to_check, require
from ptyrpc.names import node_of
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Session

T = TypeVar("T")

# An attempt that lasts this long before it fails is assumed to have reached a server.
CONNECTED_SECONDS = 1.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
_ACKNOWLEDGE_SECONDS = 5.0
# How long an interrupted call waits for a late reply. Only a held Spawn takes longer than this.
LATE_REPLY_SECONDS = 2.0


@dataclass
class Unary:
    """A step that makes one attempt at a unary call. Its outcome is the response.

    With `late_replies`, an interruption first waits briefly for the response, and adds it to that
    list. A call can thus undo a request that the server had already begun to act on.
    """

    method: str
    request: Any
    metadata: Metadata
    deadline: float | None = None
    late_replies: list[Any] | None = None


@dataclass
class Open:
    """A step that opens a stream, replacing any earlier one. Its outcome is a dict of headers."""

    method: str
    request: Any
    metadata: Metadata


class Receive:
    """A step that reads the open stream. Its outcome is the next message, or None at the end."""


@dataclass
class Pause:
    """A step that sleeps."""

    seconds: float


@dataclass
class Background:
    """A step that runs other steps without letting them delay an asyncio call's result.

    `AsyncClient` runs them in a separate task. If it awaited them, the application could be
    cancelled in the meantime and lose a result that had already arrived. `Client` runs them inline.

    With `awaited`, the call does wait for that task, but cancelling the call does not cancel it.
    """

    steps: "Steps[None]"
    awaited: bool = False


@dataclass
class Emit(Generic[T]):
    """A step that yields one item of a streaming call to the application."""

    item: T


Step = Unary | Open | Receive | Pause | Background
# A unary call that returns T.
Steps = Generator[Step, Any, T]
# A streaming call that emits items of type T.
Items = Generator[Step | Emit[T], Any, None]


class Backoff:
    """Chooses the pauses between attempts, until an outage has lasted the client's `retry_for`."""

    def __init__(self, client: BaseClient, at_most: float = math.inf) -> None:
        self._seconds = min(client.retry_for, at_most)
        self.reset()

    def reset(self) -> None:
        """Record that the server was reached, so that the next failure starts a new outage."""
        self._since: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    def after(self, error: UnavailableError) -> Pause:
        """Return the pause before the next attempt, or raise `error` if the time is used up."""
        self._since = self._since or monotonic()
        left = self._since + self._seconds - monotonic()
        if left <= 0:
            raise error
        pause, self._pause = self._pause, min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        return Pause(min(pause * random.uniform(0.5, 1), left))


def _attempt(
    client: BaseClient, method: str, request: Any, routing_id: str, late_replies: list[Any] | None
) -> Steps[Any]:
    """Send a request once, or raise SERVER_TOO_OLD if the server would not understand all of it."""
    yield from check_features(client, features_to_check(method, request), routing_id)
    try:
        return (yield Unary(method, request, client._metadata(routing_id), None, late_replies))
    except PtyrpcError as error:
        if error.code is grpc.StatusCode.UNIMPLEMENTED and method in ADDED_METHODS:
            yield from check_features(client, [ADDED_METHODS[method]], routing_id)
        raise


def check_features(client: BaseClient, names: list[str], routing_id: str = "") -> Steps[None]:
    """Require `names` of the node that a call would reach. With no names, nothing is asked.

    Every attempt at a call runs this again, because an older server may have taken over since.
    """
    while names:
        metadata = client._metadata(routing_id)
        info = yield Unary("GetServerInfo", pb2.GetServerInfoRequest(), metadata)
        if not routing_id:
            client._pin(info.node)
        # A concurrent call may have pinned another node meanwhile, and then that one must answer.
        if info.node == client.node or metadata == client._metadata(routing_id):
            return require(info, names)


def retried(
    client: BaseClient,
    method: str,
    request: Any,
    routing_id: str = "",
    *,
    late_replies: list[Any] | None = None,
) -> Steps[Any]:
    """Make a call that is safe to repeat, retrying while the server is unavailable.

    If the request has a `wait`, each retry gets only what is left of that wait's timeout.
    """
    backoff, wait_ends = Backoff(client), 0.0
    if "wait" in request.DESCRIPTOR.fields_by_name and request.HasField("wait"):
        seconds = request.wait.timeout.ToNanoseconds() / 1e9 or limits.DEFAULT_WAIT_SECONDS
        wait_ends = monotonic() + seconds
    while True:
        began = monotonic()
        try:
            return (yield from _attempt(client, method, request, routing_id, late_replies))
        except UnavailableError as error:
            if began + CONNECTED_SECONDS < monotonic() < wait_ends:
                # A long wait can span several outages. Each one gets the full retry time.
                backoff.reset()
            yield backoff.after(error)
        if wait_ends:
            request.wait.timeout.FromMilliseconds(max(int((wait_ends - monotonic()) * 1000), 1))


def paged(
    client: BaseClient, method: str, request: Any, field: str, routing_id: str = ""
) -> Steps[list[Any]]:
    """Fetch every page of a list call, and return the items in each page's `field`."""
    items: list[Any] = []
    if not routing_id:
        yield from pin_node(client)
    while True:
        page = yield from retried(client, method, request, routing_id)
        items += getattr(page, field)
        if not page.next_page_token:
            return items
        request.page_token = page.next_page_token


def server_info(client: BaseClient) -> Steps[pb2.GetServerInfoResponse]:
    """Return the server's description of itself, its limits and the caller."""
    request = pb2.GetServerInfoRequest()
    info: pb2.GetServerInfoResponse = yield from retried(client, "GetServerInfo", request)
    client._pin(info.node)
    return info


def pin_node(client: BaseClient, request: Any = None) -> Steps[None]:
    """Learn the owner's node if it is unknown, so that a proxy cannot send a retry elsewhere.

    If `request` needs a feature check, that check learns the node, which saves a round trip.
    """
    if client._node is None and not (request and any(features_of(request))):
        yield from server_info(client)


def acknowledge_exits(client: BaseClient, sessions: Iterable[Session]) -> Steps[None]:
    """Acknowledge the exit notices of those `sessions` that have ended.

    A call runs this just before it gives the sessions to the application, which then knows of those
    exits and needs no notice. It does nothing if `auto_acknowledge` is off.
    """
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
    """Acknowledge the exit notices that were delivered. Any that fail are sent again next time."""
    for ids in by_node(client._unacknowledged()):
        with suppress(PtyrpcError):
            request = pb2.AcknowledgeRequest(ids=ids)
            # An observer may not acknowledge, and has no notices. Trying again would not help.
            with suppress(PermissionDeniedError):
                yield Unary("Acknowledge", request, client._metadata(ids[0]), _ACKNOWLEDGE_SECONDS)
            client._mark_delivered(ids, acknowledged=True)


def by_node(ids: Iterable[str]) -> list[list[str]]:
    """Split ids into batches for Acknowledge, so that each batch belongs to a single node."""
    groups: dict[str, list[str]] = {}
    for session_id in ids:
        groups.setdefault(node_of(session_id), []).append(session_id)
    most = limits.KEPT_PER_PRINCIPAL
    return [group[at : at + most] for group in groups.values() for at in range(0, len(group), most)]
