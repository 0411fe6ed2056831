"""`ptyrpc read` prints or searches a session's output as lines of clean text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import click

from ptyrpc import limits
from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.session_names import find_session
from ptyrpc.client import Stream
from ptyrpc.client.descriptions import counted
from ptyrpc.client.long_lines import excerpts
from ptyrpc.v1.pty_service_pb2 import Line, ReadResponse


@click.command()
@opt.session()
@click.option("--pattern", default="", metavar="RE2", help="Only lines that match.")
@opt.flag("--ignore-case", "-i", help="Let the pattern match in either case.")
@click.option("--context", default=0, metavar="N", help="Lines to show around each match.")
@click.option("--offset", default=0, metavar="N", help="Lines to skip.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N lines.")
@click.option("--tail", type=click.IntRange(1), metavar="N", help="Only the last N lines.")
@click.option(
    "--column",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Characters to skip at the start of each line.",
)
@click.option(
    "--stream",
    type=click.Choice(["stdout", "stderr"]),
    help="Only this stream of a --pipes session.",
)
@opt.flag("--numbers", "-n", help="Number the lines.")
@opt.as_json
@opt.target
def read(
    name: str,
    pattern: str,
    ignore_case: bool,
    context: int,
    offset: int,
    limit: int | None,
    tail: int | None,
    column: int,
    stream: str | None,
    numbers: bool,
    as_json: bool,
    target: Target,
) -> None:
    """Print a session's output as clean text, or search it. With --json, print only one page."""
    if limit and tail:
        raise CommandError("give --limit or --tail, not both", 2)
    target, session = find_session(target, name)
    with target.connect() as client:
        page_at = partial(
            client.read,
            session.id,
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
            for excerpt in excerpts(client, session.id, lines, column=column):
                # Someone who gives a column knows what it skips, and may be joining the parts.
                text = replace(excerpt, column=excerpt.column - column).marked()
                print(f"{excerpt.number}:{text}" if numbers else text)
        if limit and page.has_more and len(page.lines) < limit:
            print_diagnostic(f"the reply stopped early; continue with --offset {page.next_offset}")


def _all_lines(
    page: ReadResponse, page_at: Callable[..., ReadResponse]
) -> Iterator[Sequence[Line]]:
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
