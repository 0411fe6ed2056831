"""Showing the part of a long line that a search has matched.

Read returns at most 2,000 characters of a line, so a match further along is not in its text. Pass
a page's lines through `excerpts` or `async_excerpts`, which fetch the part around each such match:

    page = client.read(session_id, pattern="NEEDLE")
    for excerpt in excerpts(client, session_id, page.lines):
        print(excerpt.number, excerpt.marked())

There is one excerpt for each line, in the same order, however the page was read. Context lines show
their start. So does every line from a server that lacks the feature `column`, since it does not say
where a match is. This module is not part of the SDK's public API.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict, Unpack

from ptyrpc import limits
from ptyrpc.client import AsyncClient, Client
from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.descriptions import counted, escape_controls
from ptyrpc.client.steps import Steps, retried
from ptyrpc.v1.pty_service_pb2 import Line, ReadRequest


@dataclass(frozen=True)
class Excerpt:
    """A line, or the part of it that is worth showing."""

    number: int
    text: str
    column: int
    """How many characters of the line stand before `text`."""
    truncated: bool
    """The line goes on after `text`."""
    hidden_match: int | None = None
    """The column of the line's match, if that part of the line was not fetched."""

    def marked(self) -> str:
        """Return the text with its controls escaped, and a marker at each end that was cut."""
        before = f"[{counted(self.column, 'character')} before] " if self.column else ""
        match = "" if self.hidden_match is None else f"; the match is at column {self.hidden_match}"
        after = f" [line cut{match}]" if self.truncated else ""
        return f"{before}{escape_controls(self.text)}{after}"


class Options(TypedDict, total=False):
    column: int
    """The `column` that the page was read with. If it is not 0, every excerpt starts there."""
    width: int
    """The most characters to show of each line: 2,000 by default, and at most."""
    most_reads: int
    """Each far match costs one Read. Those after this many get a `hidden_match` instead."""


def excerpts(
    client: Client, session_id: str, lines: Iterable[Line], **options: Unpack[Options]
) -> list[Excerpt]:
    return client._run(_excerpts(client, session_id, lines, **options))


async def async_excerpts(
    client: AsyncClient, session_id: str, lines: Iterable[Line], **options: Unpack[Options]
) -> list[Excerpt]:
    return await client._run(_excerpts(client, session_id, lines, **options))


def _excerpts(
    client: BaseClient,
    session_id: str,
    lines: Iterable[Line],
    column: int = 0,
    width: int = limits.LINE_CHARACTERS,
    most_reads: int = limits.READ_LINES,
) -> Steps[list[Excerpt]]:
    width = min(width, limits.LINE_CHARACTERS)

    def cut(line: Line, first: int, skip: int = 0, hidden_match: int | None = None) -> Excerpt:
        """Take `width` characters after `skip`, from a line that was read at the column `first`."""
        truncated = line.truncated or len(line.text) > skip + width
        text = line.text[skip : skip + width]
        return Excerpt(line.number, text, first + skip, truncated, hidden_match)

    found = []
    for line in lines:
        # The match's length is unknown, so most of the room goes to what follows its start.
        start = line.match_column - width // 4
        from_start = cut(line, column)
        if column or not from_start.truncated or line.match_column <= width // 2:
            found.append(from_start)
        elif not line.truncated or start + width <= len(line.text):
            found.append(cut(line, 0, skip=start))
        else:
            part = None
            if (most_reads := most_reads - 1) >= 0:
                part = yield from _read_line(client, session_id, line.number, start)
            found.append(cut(part, start) if part else cut(line, 0, hidden_match=line.match_column))
    return found


def _read_line(client: BaseClient, session_id: str, number: int, column: int) -> Steps[Line | None]:
    """Return a line from `column` on, or None if it is no longer kept."""
    request = ReadRequest(id=session_id, offset=number - 1, limit=1, column=column)
    page = yield from retried(client, "Read", request, session_id)
    return next((line for line in page.lines if line.number == number), None)
