"""The Write request, whose text, escapes and key names become the bytes to type."""

import re
from dataclasses import dataclass

from ptyrpc import limits
from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.protocol import messages
from ptyrpc.server.requests import fields
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.conditions import parse_condition
from ptyrpc.server.requests.resolver import Resolver
from ptyrpc.sessions.keys import Key, parse_key
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.sessions.waiting import Condition
from ptyrpc.text import quoted
from ptyrpc.v1.pty_service_pb2 import WriteRequest

_ESCAPE = re.compile(rb"\\([nrt\\])|\\x([0-9a-fA-F]{2})|((?:\\u[0-9a-fA-F]{4})+)")
_SIMPLE_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"\\": b"\\"}
_LONGEST_ESCAPE = 6
_LONGEST_KEY_NAME = 64
_PASTE_END = b"\x1b[201~"


@dataclass
class Write(SessionRequest):
    # The request for the session's keeper.
    input: messages.Write
    wait: Condition | None
    # The handler puts the keeper's answer here, because the audit entry depends on it.
    written: messages.Written | None = None


async def parse_write(message: WriteRequest, resolver: Resolver) -> Write:
    given = [name for name in ("text", "raw_bytes", "escaped") if getattr(message, name)]
    if len(given) > 1:
        raise invalid(
            given[1], f"is set as well as {given[0]}; set one of text, raw_bytes and escaped"
        )
    fields.within_count("keys", message.keys, limits.KEYS)
    text = message.raw_bytes or message.text.encode() or _unescape(message.escaped)
    keys = [_key(index, name) for index, name in enumerate(message.keys)]
    size = len(text) + sum(len(key.normal) for key in keys)
    if size > limits.WRITE_BYTES:
        raise fields.over_limit(given[0] if given else "keys", size, "bytes", limits.WRITE_BYTES)
    if message.paste and _PASTE_END in text:
        raise invalid(
            given[0], "contains the sequence that ends a paste; remove it, or unset paste"
        )
    wait = parse_condition(message.wait) if message.HasField("wait") else None
    depends_on_mode = any(key.normal != key.application for key in keys)
    can_be_modified = any(any(key.modified) for key in keys)
    session = resolver.session(message.id)
    _require_fitting_fields(message, session.record)
    fingerprint = resolver.call.fingerprint
    keeper_request = messages.Write(
        text=text,
        keys=[key.normal for key in keys],
        application_keys=[key.application for key in keys] if depends_on_mode else [],
        paste=message.paste,
        request_key=fingerprint.key,
        request_digest=fingerprint.digest,
        modified_keys=[key.modified for key in keys] if can_be_modified else [],
        close_stdin=message.close_stdin,
    )
    if wait:
        wait.require_possible_in(session)
    return Write(session, keeper_request, wait)


def _require_fitting_fields(message: WriteRequest, record: SessionRecord) -> None:
    if message.close_stdin and not record.pipes:
        raise invalid(
            "close_stdin", "is only for MODE_PIPES; on a terminal, send the key C-d instead"
        )
    for field in ("keys", "paste"):
        if record.stdin and getattr(message, field):
            raise invalid(field, "needs a terminal, and the session has pipes; send plain input")


def require_input(session: Session) -> None:
    if session.record.pipes and not session.record.stdin:
        raise Refusal(
            Reason.NO_TERMINAL,
            "the session has pipes and takes no input; spawn it with stdin, or with MODE_PTY",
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
