"""From a WriteRequest to the bytes that it types."""

import re

from ptyrpc import limits
from ptyrpc.errors import invalid
from ptyrpc.protocol import messages
from ptyrpc.server.call import Call
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.reading import parse_optional_wait
from ptyrpc.sessions.keys import Key, parse_key
from ptyrpc.text import quoted
from ptyrpc.v1.pty_service_pb2 import WriteRequest

_ESCAPE = re.compile(rb"\\([nrt\\])|\\x([0-9a-fA-F]{2})|((?:\\u[0-9a-fA-F]{4})+)")
_SIMPLE_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"\\": b"\\"}
_LONGEST_ESCAPE = 6
_LONGEST_KEY_NAME = 64
_PASTE_END = b"\x1b[201~"


def parse_write(call: Call) -> None:
    request: WriteRequest = call.request
    given = [name for name in ("text", "raw_bytes", "escaped") if getattr(request, name)]
    if len(given) > 1:
        raise invalid(
            given[1], f"is set as well as {given[0]}; set one of text, raw_bytes and escaped"
        )
    fields.within_count("keys", request.keys, limits.KEYS)
    text = request.raw_bytes or request.text.encode() or _unescape(request.escaped)
    keys = [_key(index, name) for index, name in enumerate(request.keys)]
    size = len(text) + sum(len(key.normal) for key in keys)
    if size > limits.WRITE_BYTES:
        raise fields.over_limit(given[0] if given else "keys", size, "bytes", limits.WRITE_BYTES)
    if request.paste and _PASTE_END in text:
        raise invalid(given[0], "holds the sequence that ends a paste; remove it, or unset paste")
    parse_optional_wait(call)
    modal = any(key.normal != key.application for key in keys)
    call.input = messages.Write(
        text=text,
        keys=[key.normal for key in keys],
        application_keys=[key.application for key in keys] if modal else [],
        paste=request.paste,
        request_key=call.fingerprint.key,
        request_digest=call.fingerprint.digest,
    )


def _unescape(escaped: str) -> bytes:
    if len(escaped) > _LONGEST_ESCAPE * limits.WRITE_BYTES:
        raise invalid("escaped", f"decodes to more than the limit of {limits.WRITE_BYTES} bytes")
    try:
        return _ESCAPE.sub(_decode, escaped.encode())
    except UnicodeDecodeError:
        raise invalid("escaped", "has a \\u escape that is half of a surrogate pair") from None


def _decode(escape: re.Match[bytes]) -> bytes:
    simple, byte, units = escape.groups()
    if units:
        return bytes.fromhex(units.decode().replace("\\u", "")).decode("utf-16-be").encode()
    return _SIMPLE_ESCAPES[simple] if simple else bytes([int(byte, 16)])


def _key(index: int, name: str) -> Key:
    if len(name) <= _LONGEST_KEY_NAME and (key := parse_key(name)):
        return key
    raise invalid(
        f"keys[{index}]",
        f"is {quoted(name, 40)}, which is not a key; use names such as Enter, Up, F5, C-c or M-x, "
        "and send words as text",
    )
