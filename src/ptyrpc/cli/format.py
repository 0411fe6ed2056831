"""Printing JSON and tables to stdout, with control characters escaped."""

import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ptyrpc.text import visible

# A string, or a string and its style.
Cell = str | tuple[str, str]


def print_json(document: Any) -> None:
    """Print `document` as one line of ASCII JSON.

    Protobuf messages take protobuf's JSON form, with the field names of the `.proto` files.
    """
    print(json.dumps(document, default=_as_dict), flush=True)


def _as_dict(message: Message) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        unquote_int64_if_possible=True,
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print a table in aligned columns. The last column is not padded, so it can be of any length.

    Importing rich to do this would take longer than the rest of a command such as `list`.
    """
    table = [[(heading, "bold") for heading in headings]]
    for row in rows:
        cells = ((cell, "") if isinstance(cell, str) else cell for cell in row)
        table.append([(visible(text), style) for text, style in cells])
    widths = [max(_width(text) for text, _ in column) for column in zip(*table, strict=True)]
    for styled_row in table:
        padded = (
            styled(text, style) + " " * (width - _width(text))
            for (text, style), width in zip(styled_row, widths, strict=True)
        )
        print("  ".join(padded).rstrip(" "))


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print a line of "name: value" for each field, apart from those whose value is ""."""
    shown = [(f"{name}:", str(value)) for name, value in fields if value != ""]
    width = max(len(name) for name, _ in shown)
    for name, value in shown:
        print(f"{name:{width}} {visible(value)}")


def local_time(moment: Timestamp) -> str:
    """Return a time such as "2030-01-31 14:05:09 CET", or "" if it is unset."""
    return time.strftime("%F %T %Z", time.localtime(moment.seconds)) if moment.seconds else ""


def styled(text: str, style: str) -> str:
    """Return `text` in a style, which is "bold", "dim" or a colour, if stdout shows styles."""
    if not style or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    if not (sys.stdout and sys.stdout.isatty()) and not os.environ.get("FORCE_COLOR"):
        return text
    settings: dict[str, Any] = {style: True} if style in ("bold", "dim") else {"fg": style}
    return click.style(text, **settings)


def _width(text: str) -> int:
    """Return how many cells of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
