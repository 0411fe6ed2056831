"""The outermost layer: it opens each call, and gives whatever goes wrong the one error form."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from ptyrpc.errors import DOMAIN, Reason, Refusal, invalid, shortage
from ptyrpc.server.call import Call, Context, current_call
from ptyrpc.server.core import Core
from ptyrpc.server.interceptors.base import Handler, Interceptor, Proceed, behaviour_of
from ptyrpc.text import head_bytes

log = logging.getLogger(__name__)

# Told of each finished call, with the names of its code and reason.
Observer = Callable[[Call, str, str], None]

# The message travels twice in the trailers, once percent-encoded, and clients allow 8 KiB.
_MESSAGE_BYTES = 1400


class ErrorsInterceptor(Interceptor):
    def __init__(self, core: Core, observers: Sequence[Observer]) -> None:
        super().__init__(core)
        self._observers = observers
        self.calls: set[Call] = set()

    def wrap(self, path: str, handler: Handler) -> Handler:
        kind, inner = behaviour_of(handler)
        # Parsing is done here, as gRPC would answer a malformed request with UNKNOWN.
        parse = None if handler.request_streaming else handler.request_deserializer

        async def parse_and_run(call: Call, request: Any) -> Any:
            try:
                call.request = parse(request) if parse else request
            except DecodeError:
                raise invalid("request", "is not valid protobuf; are its strings UTF-8?") from None
            return await inner(call.request, call.context)

        async def behaviour(request: Any, context: Context) -> Any:
            current_call.set(call := Call(path, context))
            return await self.around(call, partial(parse_and_run, call, request))

        deserializer = None if parse else handler.request_deserializer
        return handler._replace(**{kind: behaviour}, request_deserializer=deserializer)

    async def around(self, call: Call, proceed: Proceed) -> Any:
        self.calls.add(call)
        code, reason = "OK", ""
        try:
            with call.until_acted:
                return await proceed()
        except grpc.aio.AbortError:  # Only the stock health service answers thus.
            code = "NOT_FOUND"
            raise
        except (Exception, asyncio.CancelledError) as error:
            refusal = _as_refusal(call, error)
            if refusal is None:
                left = call.context.time_remaining()
                code = "DEADLINE_EXCEEDED" if left is not None and left <= 0 else "CANCELLED"
                raise
            code, reason = refusal.reason.code, refusal.reason.value
        finally:
            self.calls.remove(call)
            for observe in self._observers:
                observe(call, code, reason)
        try:
            return await call.context.abort_with_status(_status(refusal))
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # The caller has gone.


def _as_refusal(call: Call, error: BaseException) -> Refusal | None:
    """None if the caller has gone, and there is nobody to tell."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, asyncio.CancelledError | grpc.aio.InternalError):
        return call.interruption
    if refusal := shortage(error):
        return refusal
    error_id = secrets.token_hex(6)
    log.error("internal error", exc_info=error, extra={"error_id": error_id, "method": call.method})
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
