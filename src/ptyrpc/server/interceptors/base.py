"""The shape that all interceptors share.

gRPC shows an interceptor only the method and metadata, so each wraps the handler to see the
request. A streaming handler is made a coroutine that writes its replies: one `around` then
serves every kind of method, and a stream's messages pass through no layer at all.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc

from ptyrpc.server.call import Call, Context, current_call
from ptyrpc.server.core import Core

Proceed = Callable[[], Awaitable[Any]]
Behaviour = Callable[[Any, Context], Awaitable[Any]]
Handler = Any  # grpc.RpcMethodHandler, which at run time is a named tuple


class Interceptor(grpc.aio.ServerInterceptor):
    def __init__(self, core: Core) -> None:
        self.core = core
        self._wrapped: dict[str, Handler] = {}

    async def around(self, call: Call, proceed: Proceed) -> Any:
        """Do this layer's part, and await `proceed()` for the layers within."""
        raise NotImplementedError

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Handler:
        path = handler_call_details.method
        if path not in self._wrapped and (handler := await continuation(handler_call_details)):
            self._wrapped[path] = self.wrap(path, handler)
        return self._wrapped.get(path)

    def wrap(self, path: str, handler: Handler) -> Handler:
        kind, inner = behaviour_of(handler)

        async def behaviour(request: Any, context: Context) -> Any:
            return await self.around(current_call.get(), partial(inner, request, context))

        return handler._replace(**{kind: behaviour})


def behaviour_of(handler: Handler) -> tuple[str, Behaviour]:
    """The name of the handler's field that does the work, and that work as a coroutine."""
    sides = (handler.request_streaming, handler.response_streaming)
    kind = "_".join("stream" if streaming else "unary" for streaming in sides)
    work = getattr(handler, kind)
    return kind, partial(_write_all, work) if inspect.isasyncgenfunction(work) else work


async def _write_all(generate: Any, request: Any, context: Context) -> None:
    async with aclosing(generate(request, context)) as replies:
        async for reply in replies:
            try:
                await context.write(reply)
            except grpc.aio.BaseError:
                raise asyncio.CancelledError from None  # The caller has gone.
