"""The outermost interceptor. It creates each `Call`, and turns any failure into a gRPC status.

It also tells the observers, such as metrics, how each call ended.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from ptyrpc.errors import DOMAIN, Reason, Refusal, invalid, shortage
from ptyrpc.server.call import Call, Context
from ptyrpc.server.interceptors.base import GrpcHandler, Interceptor, Proceed, handler_kind
from ptyrpc.server.methods import find_method
from ptyrpc.sessions.store.state_check import StateCheck
from ptyrpc.text import head_bytes

log = logging.getLogger(__name__)

# An observer is given each finished call of our own services, and the names of its code and reason.
Observer = Callable[[Call, str, str], None]

# The message travels twice in the trailers, once percent-encoded, and clients allow 8 KiB.
_MESSAGE_BYTES = 1400


class ErrorsInterceptor(Interceptor):
    def __init__(
        self, open_calls: set[Call], observers: Sequence[Observer], state: StateCheck
    ) -> None:
        """Each call is in `open_calls` while it runs."""
        super().__init__()
        self._open_calls = open_calls
        self._observers = observers
        self._state = state

    def wrap(self, path: str, handler: GrpcHandler) -> GrpcHandler:
        kind = handler_kind(handler.request_streaming, handler.response_streaming)
        inner: Proceed = getattr(handler, kind)
        # The message is decoded here, because gRPC would answer a malformed one with UNKNOWN.
        decode = None if handler.request_streaming else handler.request_deserializer

        async def decode_and_proceed(request: Any, call: Call) -> Any:
            try:
                message = decode(request) if decode else request
            except DecodeError:
                raise invalid("request", "is not valid protobuf; are its strings UTF-8?") from None
            return await inner(message, call)

        async def handle(request: Any, context: Context) -> Any:
            return await self.around(request, Call(find_method(path), context), decode_and_proceed)

        deserializer = None if decode else handler.request_deserializer
        return handler._replace(**{kind: handle}, request_deserializer=deserializer)

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        self._open_calls.add(call)
        code, reason = "OK", ""
        try:
            with call.until_acted:
                return await proceed(request, call)
        except grpc.aio.AbortError:  # The health service aborts for a name that it does not know.
            code = "NOT_FOUND"
            raise
        except (Exception, asyncio.CancelledError) as error:
            refusal = _as_refusal(call, error, self._state)
            if refusal is None:
                left = call.context.time_remaining()
                code = "DEADLINE_EXCEEDED" if left is not None and left <= 0 else "CANCELLED"
                raise
            code, reason = refusal.reason.code, refusal.reason.value
        finally:
            self._open_calls.remove(call)
            if call.method.is_ours:
                for observe in self._observers:
                    observe(call, code, reason)
        try:
            return await call.context.abort_with_status(_status(refusal))
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # The caller has gone.


def _as_refusal(call: Call, error: BaseException, state: StateCheck) -> Refusal | None:
    """Return the error to send, or None if the caller has gone."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, asyncio.CancelledError | grpc.aio.InternalError):
        return call.interruption
    if refusal := shortage(error) or (state.problem() if isinstance(error, OSError) else None):
        return refusal
    error_id = secrets.token_hex(6)
    log.error(
        "internal error", exc_info=error, extra={"error_id": error_id, "method": call.method.name}
    )
    return Refusal(
        Reason.INTERNAL,
        f"internal error; the server's log has the details under {error_id}",
        error_id=error_id,
    )


def _status(refusal: Refusal) -> Any:
    status = status_pb2.Status(
        code=grpc.StatusCode[refusal.reason.code].value[0],
        message=head_bytes(refusal.message, _MESSAGE_BYTES),
    )
    details = {key: head_bytes(value, 256) for key, value in refusal.details.items()}
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(domain=DOMAIN, reason=refusal.reason.value, metadata=details)
    )
    return rpc_status.to_status(status)
