"""Printing JSON and tables to stdout, with control characters escaped."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ptyrpc.text import visible


def print_json(document: Any) -> None:
    """Print `document` as one line of ASCII JSON.

    Protobuf messages take protobuf's JSON form, with the field names of the `.proto` files.
    """
    print(json.dumps(document, default=_as_dict), flush=True)


def _as_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        unquote_int64_if_possible=True,
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | tuple[str, str]]]) -> None:
    """Print a table in which each cell is a string, or a string and its rich style.

    Only the last column wraps, and only when stdout is a terminal.
    """
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(name, no_wrap=name != headings[-1], overflow="fold") for name in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        cells = ((cell, "") if isinstance(cell, str) else cell for cell in row)
        table.add_row(*(Text(visible(text), style) for text, style in cells))
    console = Console(width=None if sys.stdout.isatty() else 1_000_000)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
