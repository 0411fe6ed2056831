"""From Python values to request messages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from ptyrpc.client.errors import InvalidArgumentError
from ptyrpc.errors import Reason
from ptyrpc.v1.session_pb2 import Size
from ptyrpc.v1.wait_pb2 import WaitCondition

M = TypeVar("M", bound=Message)

Span = float | timedelta

_LONGEST_DURATION = 315_576_000_000


@dataclass(frozen=True, kw_only=True)
class Until:
    """What to wait for. The first that holds ends the wait, and the session's end always does."""

    pattern: str = ""
    """An RE2 pattern, tried on each line of clean text."""
    literals: str | Sequence[str] = ()
    """Strings, any of which a line may hold."""
    idle: Span | None = None
    """No output for this long."""
    input_wanted: bool = False
    """The program is blocked on its terminal."""
    timeout: Span | None = None
    """Give up with `REASON_WAIT_EXPIRED` after this long: 30 s by default, at most 1 h."""
    max_text_bytes: int = 0
    """The most text to return: 16 KiB by default."""


def build(message_type: type[M], **fields: Any) -> M:
    """A message. Protobuf's own error for a value that it cannot hold names no field."""
    message = message_type()
    for name, value in fields.items():
        try:
            message.MergeFrom(message_type(**{name: value}))
        except UnicodeError:
            raise invalid(name, "is not valid UTF-8") from None
        except (ValueError, TypeError) as error:
            raise invalid(name, f"cannot be sent: {error}") from None
    return message


def condition(until: Until | None) -> WaitCondition | None:
    if until is None:
        return None
    return build(
        WaitCondition,
        pattern=until.pattern,
        literals=strings(until.literals),
        idle=duration("idle", until.idle),
        input_wanted=until.input_wanted,
        timeout=duration("timeout", until.timeout),
        max_text_bytes=until.max_text_bytes,
    )


def duration(field: str, span: Span | None) -> Duration | None:
    if span is None:
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not 0 <= seconds <= _LONGEST_DURATION:
        raise invalid(field, f"is {seconds}, and must be a finite number of seconds, 0 or more")
    message = Duration()
    # To the server zero means the default, where a caller who passes it means "at once".
    message.FromNanoseconds(max(math.ceil(seconds * 1e6) * 1000, 1))
    return message


def size(rows: int, columns: int) -> Size:
    return build(Size, rows=rows, columns=columns)


def strings(given: str | Sequence[str]) -> Sequence[str]:
    """One string is one item, and not a sequence of its characters."""
    return [given] if isinstance(given, str) else given


def invalid(field: str, problem: str) -> InvalidArgumentError:
    code, message = grpc.StatusCode.INVALID_ARGUMENT, f"{field} {problem}"
    return InvalidArgumentError(code, message, Reason.INVALID_FIELD.value, {"field": field})
