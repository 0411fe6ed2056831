"""Converting a method's Python arguments to protobuf request messages."""

import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from ptyrpc import limits
from ptyrpc.client.errors import InvalidArgumentError
from ptyrpc.client.settings import File
from ptyrpc.errors import Reason
from ptyrpc.v1.pty_service_pb2 import SpawnRequest
from ptyrpc.v1.session_pb2 import Size
from ptyrpc.v1.wait_pb2 import WaitCondition

M = TypeVar("M", bound=Message)

Span = float | timedelta

# The most seconds that a protobuf Duration can hold.
_LONGEST_DURATION = 315_576_000_000


@dataclass(frozen=True, kw_only=True)
class Until:
    """The conditions of a wait. It ends when any one holds, and always when the session ends."""

    pattern: str = ""
    """Stop when a line of clean text matches this RE2 pattern."""
    literals: str | Sequence[str] = ()
    """Stop when a line contains any of these strings."""
    idle: Span | None = None
    """Stop when there has been no output for this long."""
    input_wanted: bool = False
    """Stop when the program is blocked reading its terminal."""
    timeout: Span | None = None
    """Give up with `REASON_WAIT_EXPIRED` after this long: 30 s by default, at most 1 h."""
    max_text_bytes: int = 0
    """The most text to return: 16 KiB by default."""
    rendered: bool = False
    """Return the text as a person would see it on a terminal, with redrawn lines shown once."""
    listening: bool = False
    """Stop when a process of the session listens on a TCP port. The result has the `ports`."""
    command_done: bool = False
    """In a shell session, stop when a command ends. The result has the `command`."""
    control_released: bool = False
    """Stop when nobody has control of the session, which may be at once."""


def build(message_type: type[M], **fields: Any) -> M:
    """Return a message with these fields, or raise an `InvalidArgumentError` that names a bad one.

    The fields are set one at a time, because protobuf's own error does not name the field.
    """
    message = message_type()
    for name, value in fields.items():
        try:
            message.MergeFrom(message_type(**{name: value}))
        except UnicodeError:
            raise invalid(name, "is not valid UTF-8") from None
        except (ValueError, TypeError) as error:
            raise invalid(name, f"cannot be sent: {error}") from None
    return message


def spawn_request(words: Sequence[File], **fields: Any) -> SpawnRequest:
    """Return a Spawn of this command and its arguments, with a description and a request id."""
    if not all(isinstance(word, str | os.PathLike) for word in words):
        raise invalid("command", 'and args must be separate strings, as in spawn("ls", "-l")')
    argv = [os.fspath(word) for word in words]
    request = build(SpawnRequest, command=argv[0], args=argv[1:], **fields)
    command_line = "shell" if request.shell and not request.command else shlex.join(argv)
    request.description = request.description or command_line[: limits.DESCRIPTION_CHARACTERS]
    request.request_id = request.request_id or new_request_id()
    return request


def new_request_id() -> str:
    return os.urandom(16).hex()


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
        rendered=until.rendered,
        listening=until.listening,
        command_done=until.command_done,
        control_released=until.control_released,
    )


def duration(field: str, span: Span | None) -> Duration | None:
    """Convert seconds or a `timedelta` to a Duration. `field` is the name to use in an error."""
    if span is None:
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not 0 <= seconds <= _LONGEST_DURATION:
        raise invalid(field, f"is {seconds}, and must be a finite number of seconds, 0 or more")
    message = Duration()
    # The server reads zero as "use the default", but an application that passes zero means "at
    # once". So the shortest duration that is sent is one nanosecond.
    message.FromNanoseconds(max(math.ceil(seconds * 1e6) * 1000, 1))
    return message


def input_bytes(field: str, given: str | bytes) -> bytes:
    """Return input as bytes, with text in UTF-8. `field` is the name to use in an error."""
    try:
        return given.encode() if isinstance(given, str) else bytes(memoryview(given))
    except UnicodeError:
        raise invalid(field, "is not valid UTF-8") from None
    except TypeError:
        raise invalid(field, f"must be str or bytes, not {type(given).__name__}") from None


def size(rows: int, columns: int) -> Size:
    return build(Size, rows=rows, columns=columns)


def strings(given: str | Iterable[str]) -> Iterable[str]:
    """Wrap a single string in a list, so that it is not read as a sequence of characters."""
    return [given] if isinstance(given, str) else given


def invalid(field: str, problem: str) -> InvalidArgumentError:
    """Return the error for a bad argument, in the same form as the server's INVALID_FIELD."""
    code, message = grpc.StatusCode.INVALID_ARGUMENT, f"{field} {problem}"
    return InvalidArgumentError(code, message, Reason.INVALID_FIELD.value, {"field": field})
