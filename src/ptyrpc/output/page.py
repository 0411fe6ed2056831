"""Building one page of a Read: consecutive lines, or a search's matches with their context."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ptyrpc.limits import PAYLOAD_BYTES, SEARCH_SECONDS
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, TimeBudget
from ptyrpc.output.search.line_search import LineSearch
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.text.lines import Line, read_lines

T = TypeVar("T")


@dataclass(frozen=True)
class Query:
    """Which lines a Read asks for. The fields are those of the proto message ReadRequest."""

    limit: int
    offset: int = 0
    tail: bool = False
    pattern: Pattern | None = None
    context: int = 0
    stream: int = 0
    column: int = 0

    @property
    def is_search(self) -> bool:
        return self.pattern is not None or self.stream != 0


class Page(NamedTuple):
    """The result of a Read. The fields are those of the proto message ReadResponse."""

    lines: list[Line]
    first_offset: int
    next_offset: int
    has_more: bool


async def retry_if_dropped(read: Callable[[], Awaitable[T]]) -> T:
    """Call `read` again whenever old output is dropped while it is reading.

    Each drop moves the start of the reader's view forward, so this cannot repeat for ever.
    """
    while True:
        with suppress(Dropped):
            return await read()


async def read_page(
    scheduler: ScanScheduler, view: LogView, query: Query, seconds: float = SEARCH_SECONDS
) -> Page:
    time_budget = TimeBudget(scheduler.of(view.principal), seconds)
    return await retry_if_dropped(lambda: _read_page(view, query, time_budget, seconds))


async def _read_page(view: LogView, query: Query, time_budget: TimeBudget, seconds: float) -> Page:
    time_budget.advanced = False
    first_offset = view.first_offset()
    start = min(max(query.offset, first_offset), view.total_lines)
    if query.is_search:
        lines, stop = await _search(view, query, start, time_budget, seconds)
        if query.context and query.pattern and lines:
            context_budget = TimeBudget(time_budget.scheduler, seconds / 2)
            lines, stop = await _with_context(view, query, lines, start, stop, context_budget)
    else:
        if query.tail:
            start = max(start, view.total_lines - query.limit)
        lines = await read_lines(
            view, start, min(start + query.limit, view.total_lines), query.column, time_budget
        )
        stop = start + len(lines)

    size = 0
    for count, line in enumerate(lines):
        size += line.reply_bytes()
        if size > PAYLOAD_BYTES:
            lines, stop = lines[:count], line.offset
            break
    return Page(lines, first_offset, min(stop, view.ended_lines), stop < view.total_lines)


async def _search(
    view: LogView, query: Query, start: int, time_budget: TimeBudget, seconds: float
) -> tuple[list[Line], int]:
    """Return the page's matches, and the offset where the next page starts."""
    scheduler = time_budget.scheduler
    search = LineSearch(scheduler, view, query.pattern, query.stream, query.column)
    position = view.line_start(start)
    if query.tail:
        lines, sure = await search.last(
            position, query.limit, TimeBudget(scheduler, seconds * 0.75)
        )
        if sure:
            return lines, view.total_lines
        # Time ran out. A page can only be continued forwards, so search from the start instead.
    lines, reached = await search.first(position, query.limit + 1, time_budget)
    if len(lines) > query.limit:
        after_context = lines[query.limit - 1].offset + 1 + query.context
        return lines[: query.limit], min(after_context, lines[query.limit].offset)
    return lines, view.total_lines if reached == view.total_bytes else view.locate(reached)[0]


async def _with_context(
    view: LogView, query: Query, matches: list[Line], start: int, stop: int, time_budget: TimeBudget
) -> tuple[list[Line], int]:
    """Add the lines around each match. Return them, and the offset where the next page starts."""
    lines: list[Line] = []
    size = 0
    for match, following in zip(
        matches, [*(line.offset for line in matches[1:]), stop], strict=True
    ):
        before = (max(start, match.offset - query.context), match.offset)
        after = (match.offset + 1, min(following, match.offset + 1 + query.context))
        for first, end in (before, after):
            near = await read_lines(view, first, end, query.column, time_budget)
            kept = [line for line in near if query.stream in (0, line.stream)]
            lines += kept
            size += sum(line.reply_bytes() for line in kept)
            if len(near) < end - first or size > PAYLOAD_BYTES:
                return lines, first + len(near)
            if end == match.offset:
                lines.append(match)
        start = after[1]
    return lines, stop
