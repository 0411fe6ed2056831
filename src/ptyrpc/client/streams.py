"""The streaming calls, which reconnect by themselves. Each becomes a method of both clients."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.errors import UnavailableError, unreachable
from ptyrpc.client.feature_checks import features_of
from ptyrpc.client.requests import Span, build, duration, strings
from ptyrpc.client.steps import (
    CONNECTED_SECONDS,
    Background,
    Backoff,
    Emit,
    Items,
    Open,
    Receive,
    Steps,
    acknowledge_exits,
    check_features,
    flush_acknowledgements,
    pin_node,
)
from ptyrpc.v1 import permission_service_pb2 as permission_pb2
from ptyrpc.v1 import pty_service_pb2 as pb2

_POSITION_HEADER = "ptyrpc-position"


class ReconnectingStream:
    """A server stream that is opened again whenever its connection breaks.

    Each attempt sends the same request object, so a call can update that object to choose where the
    next attempt resumes.
    """

    def __init__(self, client: BaseClient, method: str, request: Any, routing_id: str = "") -> None:
        self._client, self._method, self._request, self._routing_id = (
            client,
            method,
            request,
            routing_id,
        )
        self._backoff = Backoff(client)
        self._opened_at: float | None = None
        self._error: UnavailableError | None = None
        self.headers: dict[str, str] = {}

    def next(self) -> Steps[Any]:
        """Return the next message, or None if the stream broke. The next call then reopens it."""
        if self._error:
            yield self._backoff.after(self._error)
        try:
            if self._opened_at is None:
                features = list(features_of(self._request))
                yield from check_features(self._client, features, self._routing_id)
                metadata = self._client._metadata(self._routing_id)
                self.headers = yield Open(self._method, self._request, metadata)
                self._opened_at = monotonic()
            if (message := (yield Receive())) is None:
                raise unreachable(self._client.address, "the stream ended early")
        except UnavailableError as error:
            if self._opened_at and monotonic() > self._opened_at + CONNECTED_SECONDS:
                self._backoff.reset()
            self._opened_at, self._error = None, error
            return None
        self._backoff.reset()
        self._error = None
        return message


def watch(
    client: BaseClient,
    session_id: str,
    *,
    position: int = 0,
    from_now: bool = False,
    pattern: str = "",
    literals: str | Sequence[str] = (),
    skip_output: bool = False,
    timed: bool = False,
) -> Items[pb2.WatchResponse]:
    """Yield a session's `output` and `gap` events, at most one `match`, and finally its `exit`.

    With `timed`, each `output` has its `time` and `size`, and `resize` events come in order with
    the output. Nothing is lost or repeated when the server restarts. The watch begins at the first
    iteration.
    """
    request = build(
        pb2.WatchRequest,
        id=session_id,
        position=position,
        from_now=from_now,
        pattern=pattern,
        literals=strings(literals),
        skip_output=skip_output,
        timed=timed,
    )
    stream = ReconnectingStream(client, "Watch", request, session_id)
    resizes = _ResizeFilter()
    while True:
        event = yield from stream.next()
        if event is None:
            resizes.reopen(position)
        if request.from_now and _POSITION_HEADER in stream.headers:
            request.position = position = int(stream.headers[_POSITION_HEADER])
            request.from_now = False
        kind = event.WhichOneof("event") if event else None
        if kind == "exit":
            yield from acknowledge_exits(client, [event.exit.session])
            yield Emit(event)
            return
        if kind == "match":
            request.ClearField("pattern")
            request.ClearField("literals")
            yield Emit(event)
        elif kind == "resize" and resizes.is_new(event.resize):
            yield Emit(event)
        elif kind in ("output", "gap") and (end := _trim(event, position)) > position:
            position = end
            yield Emit(event)
        # The line that will match may begin in output that has already been delivered. So until the
        # match arrives, a reopened stream starts where the first one did, and `_trim` drops the
        # repeated output.
        if not (request.pattern or request.literals):
            request.position = position


class _ResizeFilter:
    """Drops the `resize` events that a reopened stream repeats.

    A stream sends every resize at or after the position where it starts, ordered by position and
    then by time. Several can share both, so those that were delivered at the latest are counted.
    """

    def __init__(self) -> None:
        self._latest = (0, 0)
        self._delivered = self._seen = 0

    def reopen(self, position: int) -> None:
        """Prepare for a new stream. The output before `position` has been delivered."""
        self._move_to((position, 0))
        self._seen = 0

    def is_new(self, resize: pb2.ResizeEvent) -> bool:
        self._move_to(moment := (resize.position, resize.time.ToNanoseconds()))
        if moment < self._latest:
            return False
        self._seen += 1
        is_new, self._delivered = self._seen > self._delivered, max(self._seen, self._delivered)
        return is_new

    def _move_to(self, moment: tuple[int, int]) -> None:
        if moment > self._latest:
            self._latest, self._delivered, self._seen = moment, 0, 0


def _trim(event: pb2.WatchResponse, position: int) -> int:
    """Remove the part of an output or gap event before `position`, and return the event's end."""
    if event.HasField("gap"):
        event.gap.start = max(event.gap.start, position)
        return event.gap.end
    output = event.output
    end = output.position + len(output.data)
    if output.position < position:
        output.data, output.position = output.data[position - output.position :], position
    return end


def notices(client: BaseClient, *, lease: Span | None = None) -> Items[pb2.ExitEvent]:
    """Yield an exit notice for each of the owner's `notify_on_exit` sessions as it ends.

    Notices that the server is already holding come first. With `lease`, the server ends the owner's
    running sessions once the owner has had no such stream for that long.
    """
    request = build(pb2.WatchRequest, notices=True, lease=duration("lease", lease))
    yield from pin_node(client, request)
    stream = ReconnectingStream(client, "Watch", request)
    # A reopened stream repeats every notice that has not been acknowledged.
    delivered: set[str] = set()
    while True:
        event = yield from stream.next()
        if not (event and event.HasField("exit")):
            continue
        session = event.exit.session
        if session.id in client._delivered_exits:
            yield Background(flush_acknowledgements(client))
        elif session.id not in delivered:
            if not client._auto_acknowledge:
                delivered.add(session.id)
            yield from acknowledge_exits(client, [session])
            yield Emit(event.exit)


def watch_asks(client: BaseClient) -> Items[permission_pb2.WatchAsksResponse]:
    """Yield an `ask` event for each of the node's asks, and an `ended_id` event when it ends.

    If the connection breaks, every ask is reported as ended. Those that are still pending are
    yielded again after reconnecting.
    """
    yield from pin_node(client)
    stream = ReconnectingStream(client, "WatchAsks", permission_pb2.WatchAsksRequest())
    pending: set[str] = set()
    while True:
        event = yield from stream.next()
        if event is None:
            while pending:
                yield Emit(permission_pb2.WatchAsksResponse(ended_id=pending.pop()))
        elif event.HasField("ask"):
            pending.add(event.ask.id)
            yield Emit(event)
        elif event.HasField("ended_id"):
            pending.discard(event.ended_id)
            yield Emit(event)
