"""Recognising a call that repeats a request id, before it takes any quota or raises an ask."""

from collections.abc import Mapping
from typing import Any

import msgspec
from google.protobuf.message import Message

from ptyrpc.limits import REQUEST_ID_BYTES
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests.fields import within_bytes
from ptyrpc.sessions.request_ids import Fingerprint, RequestIds


class RetriesInterceptor(Interceptor):
    def __init__(self, request_ids: RequestIds) -> None:
        super().__init__()
        self._request_ids = request_ids

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        if call.method.idempotent and request.request_id:
            call.fingerprint = _fingerprint(request, call)
            call.request_id = request.request_id
            call.receipt = await self._request_ids.claim(call.fingerprint)
            if call.receipt is None:
                call.until_acted.callback(self._request_ids.release, call.fingerprint)
        return await proceed(request, call)


def _fingerprint(request: Any, call: Call) -> Fingerprint:
    """Hash a request field by field.

    Fingerprints are stored, and protobuf's own encoding may change between releases. `wait` and
    `control_token` are left out, so that a retry may wait for something else or have a new token.
    """
    within_bytes("request_id", request.request_id, REQUEST_ID_BYTES)
    content: list[object] = []
    context: list[object] = []
    for field, value in request.ListFields():
        if field.name not in ("wait", "request_id", "control_token"):
            part = context if field.name in ("inherited_env", "project") else content
            part.append((field.number, _canonical(value)))
    encode = msgspec.json.encode
    return Fingerprint.of(
        call.scope, request.request_id, encode((call.method.name, content)), encode(context)
    )


def _canonical(value: Any) -> object:
    if isinstance(value, str | bytes | int):
        return value
    if isinstance(value, Message):
        return [(field.number, _canonical(inner)) for field, inner in value.ListFields()]
    return sorted(value.items()) if isinstance(value, Mapping) else list(value)
