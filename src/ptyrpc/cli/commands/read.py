"""`ptyrpc read` prints or searches a session's output as lines of clean text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic

if TYPE_CHECKING:
    from ptyrpc.v1.pty_service_pb2 import Line, ReadResponse

StreamName = StrEnum("StreamName", ["stdout", "stderr"])


def read(
    session_id: opt.SessionId,
    pattern: Annotated[str, typer.Option(metavar="RE2", help="Only lines that match.")] = "",
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i")] = False,
    context: Annotated[int, typer.Option(help="Lines around each match.")] = 0,
    offset: Annotated[int, typer.Option(help="Lines to skip.")] = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    tail: Annotated[int | None, typer.Option(min=1, help="Only the last so many.")] = None,
    column: Annotated[
        int, typer.Option(min=0, help="Characters to skip at the start of each line.")
    ] = 0,
    stream: Annotated[StreamName | None, typer.Option(help="For a --pipes session.")] = None,
    numbers: Annotated[bool, typer.Option("--numbers", "-n", help="Number the lines.")] = False,
    as_json: opt.Json = False,
    address: opt.Address = None,
    owner: opt.Owner = None,
    node: opt.Node = None,
) -> None:
    """Print a session's output as clean text, or search it. JSON is one page."""
    if limit and tail:
        raise CommandError("give --limit or --tail, not both", 2)
    with Target(address, owner, node).connect() as client:
        from ptyrpc.cli.format import print_json
        from ptyrpc.client import Stream
        from ptyrpc.client.descriptions import counted
        from ptyrpc.client.long_lines import excerpts

        page_at = partial(
            client.read,
            session_id,
            limit=limit or tail or limits.READ_LINES,
            tail=bool(tail),
            pattern=pattern,
            ignore_case=ignore_case,
            context=context,
            column=column,
            stream=Stream.Value(f"STREAM_{(stream or 'unspecified').upper()}"),
        )
        page = page_at(offset=offset)
        if as_json:
            print_json(page)
            return
        if page.first_offset > offset and not tail:
            print_diagnostic(
                f"the first {counted(page.first_offset, 'line')} of output are no longer kept"
            )
        for lines in [page.lines] if limit or tail else _all_lines(page, page_at):
            for excerpt in excerpts(client, session_id, lines, column=column):
                # Someone who gives a column knows what it skips, and may be joining the parts.
                text = replace(excerpt, column=excerpt.column - column).marked()
                print(f"{excerpt.number}:{text}" if numbers else text)
        if limit and page.has_more and len(page.lines) < limit:
            print_diagnostic(f"the reply stopped early; go on with --offset {page.next_offset}")


def _all_lines(
    page: "ReadResponse", page_at: Callable[..., "ReadResponse"]
) -> Iterator[Sequence["Line"]]:
    """Yield the lines of `page` and then those of each page after it.

    Paging stops at the line count that the first page reported. Otherwise a program that keeps
    printing would keep this command running for ever.
    """
    end, shown = page.total_lines, 0
    while True:
        # With `--context`, two pages can contain the same line.
        if lines := [line for line in page.lines if line.number > shown]:
            shown = lines[-1].number
            yield lines
        if not page.has_more or page.next_offset >= end:
            return
        page = page_at(offset=page.next_offset)
