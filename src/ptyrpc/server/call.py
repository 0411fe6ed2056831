"""One gRPC call in progress."""

import asyncio
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import grpc

from ptyrpc.access.principals import Credentials, Principal
from ptyrpc.errors import Refusal
from ptyrpc.names import Scope
from ptyrpc.sessions.control import Admission
from ptyrpc.sessions.request_ids import Fingerprint, Receipt
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.tasks import uninterrupted

if TYPE_CHECKING:
    from ptyrpc.server.methods import Method

Context = grpc.aio.ServicerContext[Any, Any]

_ANONYMOUS = Principal("", roles=())


class Call:
    """What is true of a call whatever its method: who made it, and what it holds.

    It is passed to every interceptor and handler, beside the request.
    """

    def __init__(self, method: "Method[Any]", context: Context) -> None:
        self.method = method
        self.context = context
        self.began = time.monotonic()
        self.task = asyncio.current_task()
        self.metadata: dict[str, list[str]] = {}
        for key, value in context.invocation_metadata() or ():
            self.metadata.setdefault(key, []).append(str(value))
        # Locks and reservations that are released once the call has acted, before it waits.
        self.until_acted = ExitStack()
        # The error that `interrupt` ends the call with.
        self.interruption: Refusal | None = None

        # The identity interceptor sets these. They stay empty for a health check.
        self.credentials = Credentials()
        self.principal = _ANONYMOUS
        self.owner = ""
        # The retries interceptor sets these if there is a request id. A receipt means that an
        # earlier call has already carried out this request.
        self.request_id = ""
        self.fingerprint = Fingerprint()
        self.receipt: Receipt | None = None
        # The session that the call is about, and its record. A Spawn has the record before it has
        # the session.
        self.session: Session | None = None
        self.record: SessionRecord | None = None
        # The validation interceptor sets this for a method that obeys control.
        self.admission: Admission | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.principal.name, self.owner)

    @property
    def by_controller(self) -> bool:
        """Whether the call has the token of the session's controller."""
        return self.admission is not None and self.admission.by_controller

    @property
    def only_observes(self) -> bool:
        """Whether only the role `observer` lets the caller see the call's session."""
        is_theirs = self.session is None or self.session.scope.principal == self.principal.name
        return not (is_theirs or self.principal.has("admin"))

    async def open_stream(self, *headers: tuple[str, str]) -> None:
        """Tell the caller that its stream is open, though there may be nothing to send yet."""
        # If this were interrupted, gRPC would send the headers again with the error, and fail.
        await uninterrupted(self.context.send_initial_metadata(headers))

    def interrupt(self, refusal: Refusal) -> None:
        """End the call from another task, with this error."""
        if self.task and not self.interruption:
            self.interruption = refusal
            self.task.cancel()
