"""Recognising a Spawn or Write that repeats a request id, before it is counted or asked about."""

from collections.abc import Mapping
from typing import Any

import msgspec
from google.protobuf.message import Message

from ptyrpc.limits import REQUEST_ID_BYTES
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests.fields import within_bytes
from ptyrpc.sessions.request_ids import Fingerprint


class RetriesInterceptor(Interceptor):
    async def around(self, call: Call, proceed: Proceed) -> Any:
        if call.method in ("Spawn", "Write") and call.request.request_id:
            retries = self.core.registry.retries
            call.fingerprint = _fingerprint(call)
            call.receipt = await retries.claim(call.fingerprint)
            if call.receipt is None:
                call.until_acted.callback(retries.release, call.fingerprint)
        return await proceed()


def _fingerprint(call: Call) -> Fingerprint:
    """Made field by field, since protobuf's own encoding may change between releases."""
    within_bytes("request_id", call.request.request_id, REQUEST_ID_BYTES)
    content = [
        (field.number, _canonical(value))
        for field, value in call.request.ListFields()
        if field.name not in ("wait", "request_id")
    ]
    return Fingerprint.of(
        call.scope, call.request.request_id, msgspec.json.encode((call.method, content))
    )


def _canonical(value: Any) -> object:
    if isinstance(value, str | bytes | int):
        return value
    if isinstance(value, Message):
        return [(field.number, _canonical(inner)) for field, inner in value.ListFields()]
    return sorted(value.items()) if isinstance(value, Mapping) else list(value)
