"""Checks on single fields, which several parsers share."""

from collections.abc import Mapping, Sized

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.duration_pb2 import Duration

from ptyrpc import limits
from ptyrpc.errors import Refusal, invalid
from ptyrpc.text import quoted
from ptyrpc.v1.session_pb2 import Size


def over_limit(field: str, amount: int, unit: str, limit: int) -> Refusal:
    return invalid(field, f"has {amount} {unit}, and the limit is {limit}")


def within_bytes(field: str, text: str, limit: int) -> int:
    if (size := len(text.encode())) > limit:
        raise over_limit(field, size, "bytes", limit)
    return size


def c_string(field: str, text: str, limit: int) -> int:
    """Check text that is to be given to the kernel, and return its size in bytes."""
    if "\0" in text:
        raise invalid(field, "contains a NUL byte, which cannot be passed to a program")
    return within_bytes(field, text, limit)


def within_characters(field: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise over_limit(field, len(text), "characters", limit)


def within_count(field: str, items: Sized, limit: int) -> None:
    if len(items) > limit:
        raise over_limit(field, len(items), "entries", limit)


def not_negative(field: str, number: int) -> int:
    if number < 0:
        raise invalid(field, f"is {number}, and must be 0 or more")
    return number


def up_to(field: str, number: int, limit: int) -> int:
    if not 0 <= number <= limit:
        raise invalid(field, f"is {number}, and must be from 0 to the limit of {limit}")
    return number


def known_value(field: str, number: int, enum: EnumDescriptor) -> None:
    if number not in enum.values_by_number:
        raise invalid(field, f"is {number}, which is not one of {', '.join(enum.values_by_name)}")


def seconds(field: str, span: Duration) -> float | None:
    """Return a duration in seconds, or None if it is unset or zero."""
    if span.seconds < 0 or not 0 <= span.nanos < 1_000_000_000:
        raise invalid(field, "must be a valid duration that is not negative")
    return span.seconds + span.nanos / 1e9 or None


def seconds_up_to(field: str, span: Duration, limit: int) -> float | None:
    if (value := seconds(field, span)) and value > limit:
        raise invalid(field, f"is {value:.0f} s, and the limit is {limit} s")
    return value


def screen_size(size: Size) -> tuple[int, int]:
    return (
        up_to("size.rows", size.rows, limits.SCREEN_SIDE) or limits.DEFAULT_ROWS,
        up_to("size.columns", size.columns, limits.SCREEN_SIDE) or limits.DEFAULT_COLUMNS,
    )


def page_start(token: str) -> int:
    """Return the time that a page token from `replies.page` stands for, or 0 for no token."""
    if token and not (token.isascii() and token.isdecimal() and len(token) == 19):
        raise invalid(
            "page_token", "was not returned by this method; leave it empty for the first page"
        )
    return int(token or 0)


def check_labels(labels: Mapping[str, str]) -> None:
    within_count("labels", labels, limits.LABELS)
    for name, value in labels.items():
        if not name:
            raise invalid("labels", "has an empty name")
        within_bytes("labels: a name", name, limits.LABEL_BYTES)
        within_bytes(f"labels[{quoted(name, 40)}]", value, limits.LABEL_BYTES)
