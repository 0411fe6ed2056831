"""Registering the services with gRPC, with the handlers that the table of methods names."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Proceed, handler_kind
from ptyrpc.server.methods import find_method
from ptyrpc.server.servicers.standard import REFLECTION_V1, REFLECTION_V1ALPHA
from ptyrpc.v1 import admin_service_pb2, permission_service_pb2, pty_service_pb2

SERVICES: list[ServiceDescriptor] = [
    service
    for module in (
        pty_service_pb2,
        permission_service_pb2,
        admin_service_pb2,
        health_pb2,
        reflection_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
]


def add_services(server: grpc.aio.Server, servicers: Iterable[object]) -> None:
    """Register every method. `servicers` has an object of each class that the table names."""
    by_function: dict[object, object] = {
        function: servicer
        for servicer in servicers
        for _, function in inspect.getmembers(type(servicer), inspect.isfunction)
    }
    served = {service.full_name: service for service in SERVICES}
    served[REFLECTION_V1] = served[REFLECTION_V1ALPHA]
    for name, service in served.items():
        handlers = {}
        for descriptor in service.methods:
            method = find_method(f"/{name}/{descriptor.name}")
            servicer = None if method.role == "nobody" else by_function[method.handler]
            handlers[descriptor.name] = _grpc_handler(descriptor, partial(method.handler, servicer))
        # `add_registered_method_handlers` would slow every call down. With it, grpc.aio keeps a
        # task for each method, and goes through them all whenever a call arrives.
        generic = grpc.method_handlers_generic_handler(name, handlers)
        server.add_generic_rpc_handlers([generic])


def _grpc_handler(descriptor: MethodDescriptor, handler: Any) -> Any:
    kind = handler_kind(descriptor.client_streaming, descriptor.server_streaming)
    # A generator is turned into a coroutine that writes its replies. Interceptors then treat every
    # method alike, and a stream's messages do not pass through them.
    run: Proceed = partial(_write_all, handler) if inspect.isasyncgenfunction(handler) else handler
    return getattr(grpc, f"{kind}_rpc_method_handler")(
        run,
        request_deserializer=GetMessageClass(descriptor.input_type).FromString,
        response_serializer=GetMessageClass(descriptor.output_type).SerializeToString,
    )


async def _write_all(handler: Any, request: Any, call: Call) -> None:
    stream: AsyncGenerator[Message] = handler(request, call)
    async with aclosing(stream) as replies:
        async for reply in replies:
            try:
                await call.context.write(reply)
            except grpc.aio.BaseError:
                raise asyncio.CancelledError from None  # The caller has gone.
