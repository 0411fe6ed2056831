"""The base class of the interceptors.

gRPC shows an interceptor only the method's name and the metadata. To see the request too, each
interceptor wraps the method's handler. The outermost one turns gRPC's context into a `Call`, and so
all handlers within it take a request and a `Call`.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from ptyrpc.server.call import Call

# Runs the interceptors further in, and then the method's handler.
Proceed = Callable[[Any, Call], Awaitable[Any]]
# This is a grpc.RpcMethodHandler, which at run time is a named tuple.
GrpcHandler = Any


class Interceptor(grpc.aio.ServerInterceptor):
    def __init__(self) -> None:
        self._wrapped: dict[str, GrpcHandler] = {}

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        """Do this interceptor's part, and return the result of `proceed(request, call)`."""
        raise NotImplementedError

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> GrpcHandler:
        path = handler_call_details.method
        if path not in self._wrapped and (handler := await continuation(handler_call_details)):
            self._wrapped[path] = self.wrap(path, handler)
        return self._wrapped.get(path)

    def wrap(self, path: str, handler: GrpcHandler) -> GrpcHandler:
        kind = handler_kind(handler.request_streaming, handler.response_streaming)
        return handler._replace(**{kind: partial(self.around, proceed=getattr(handler, kind))})


def handler_kind(request_streaming: bool, response_streaming: bool) -> str:
    """Return gRPC's name for a kind of method, such as `unary_stream`."""
    sides = (request_streaming, response_streaming)
    return "_".join("stream" if streaming else "unary" for streaming in sides)
