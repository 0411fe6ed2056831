"""Taking control of a session's input, and giving it back."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic

import grpc

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.errors import PtyrpcError, UnavailableError, unreachable
from ptyrpc.client.requests import Until, build, condition
from ptyrpc.client.steps import Backoff, Emit, Items, Open, Receive, Steps, Unary, check_features
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Session

# How long giving control back waits for the server to confirm it.
_RELEASE_SECONDS = 5.0
_UNTIL_RELEASED = Until(control_released=True, timeout=0.25, max_text_bytes=1)


class _BaseControl:
    token: str
    """The `control_token` to pass to `write`, `run` and `resize`."""
    session: Session
    """The session as it was when control was taken."""

    def __init__(self, grant: pb2.TakeControlResponse) -> None:
        self.token, self.session = grant.control_token, grant.session


class Control(_BaseControl):
    """Control of a session's input, from `Client.take_control`."""

    def __init__(self, grant: pb2.TakeControlResponse, end: Future[PtyrpcError | None]) -> None:
        super().__init__(grant)
        self._end = end

    def ended(self, timeout: float | None = None) -> None:
        """Wait until the session ends, or until another thread leaves the `with` block.

        This raises a `PtyrpcError` if control was lost, as when the connection breaks. It raises
        `TimeoutError` if you still have control after `timeout` seconds.
        """
        if error := self._end.result(timeout):
            raise error


class AsyncControl(_BaseControl):
    """Control of a session's input, from `AsyncClient.take_control`."""

    def __init__(
        self, grant: pb2.TakeControlResponse, end: asyncio.Task[PtyrpcError | None]
    ) -> None:
        super().__init__(grant)
        self._end = end

    async def ended(self) -> None:
        """Wait until the session ends, or until another task leaves the `async with` block.

        This raises a `PtyrpcError` if control was lost, as when the connection breaks. Cancelling
        it does not give control back.
        """
        await asyncio.wait([self._end])
        if not self._end.cancelled() and (error := self._end.result()):
            raise error


def hold(client: BaseClient, session_id: str) -> Items[pb2.TakeControlResponse]:
    """Emit the message that grants control, and then read the stream until the session ends.

    Only the opening is retried. Others may have typed once a granted stream has broken, so the
    application has to hear of that.
    """
    request, backoff = build(pb2.TakeControlRequest, id=session_id), Backoff(client)
    grant = None
    while grant is None:
        try:
            grant = yield from _open(client, request)
        except UnavailableError as error:
            yield backoff.after(error)
    yield Emit(grant)
    while (yield Receive()) is not None:
        pass  # The later messages are heartbeats.


def _open(client: BaseClient, request: pb2.TakeControlRequest) -> Steps[pb2.TakeControlResponse]:
    try:
        yield Open("TakeControl", request, client._metadata(request.id))
        grant: pb2.TakeControlResponse | None = yield Receive()
    except PtyrpcError as error:
        if error.code is grpc.StatusCode.UNIMPLEMENTED:
            yield from check_features(client, ["control"], request.id)
        raise
    if grant is None:
        raise unreachable(client.address, "the stream ended early")
    return grant


def confirm_release(client: BaseClient, session: Session) -> Steps[None]:
    """Wait until the server has seen the control stream close. `session` is from the grant.

    Cancelling a stream has no reply, so without this the caller's next Write could overtake the
    cancellation and be refused. Each wait is short, because somebody else may take control before
    it begins. Errors are ignored: a server that cannot be reached ends control by itself.
    """
    request = pb2.WaitRequest(
        id=session.id, position=session.total_bytes, wait=condition(_UNTIL_RELEASED)
    )
    give_up_at = monotonic() + _RELEASE_SECONDS
    with suppress(PtyrpcError):
        while (left := give_up_at - monotonic()) > 0:
            result = (yield Unary("Wait", request, client._metadata(session.id), left)).result
            if result.session.controller != session.controller or result.session.HasField("exit"):
                return
            request.position = result.position
