"""Finding the first or last lines that match a pattern or come from one stream."""

from collections.abc import Iterator
from dataclasses import dataclass

from ptyrpc.limits import KIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, TimeBudget
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.text.lines import Line, lines_of
from ptyrpc.output.text.scanner import STEP_BYTES, Block, scan

_FIRST_WINDOW = 4 * KIB
_WIDEST_WINDOW = 256 * KIB


@dataclass
class LineSearch:
    """One search. It goes through the log in windows, which are ranges of whole lines."""

    scheduler: ScanScheduler
    view: LogView
    pattern: Pattern | None
    stream: int
    column: int

    async def first(self, start: int, most: int, time_budget: TimeBudget) -> tuple[list[Line], int]:
        """Return the first `most` lines found after position `start`, and the position reached."""
        found: list[Line] = []
        reached = start
        for begin, end in self._windows_from(start):
            lines, reached = await self._within(begin, end, most - len(found), time_budget)
            found += lines
            if len(found) >= most or reached < end or time_budget.spent:
                break
        return found, reached

    async def last(self, start: int, most: int, time_budget: TimeBudget) -> tuple[list[Line], bool]:
        """Return the last `most` lines found after `start`, and False if time ran out first."""
        found: list[Line] = []
        for begin, end in self._windows_back_to(start):
            if len(found) >= most:
                break
            lines, reached = await self._within(begin, end, most, time_budget, last=True)
            if reached < end:
                return found, False
            found[:0] = lines
        return found[-most:], True

    async def _within(
        self, begin: int, end: int, most: int, time_budget: TimeBudget, *, last: bool = False
    ) -> tuple[list[Line], int]:
        """Return a window's first or `last` lines found, and the position reached."""
        if time_budget.spent:
            return [], begin
        await time_budget.turn.give_way()
        if await self._ruled_out(begin, end):
            time_budget.advanced = True
            return [], end
        found: list[Line] = []
        reached = begin
        async for block in scan(self.view, begin, end, time_budget):
            found += await self._select(block, block.count if last else most - len(found))
            del found[:-most]
            # An unfinished last line may end before half a character, but all of it is searched.
            reached = end if block.offset == self.view.ended_lines else block.end
            if len(found) >= most and not last:
                break
        return found, reached

    async def _ruled_out(self, begin: int, end: int) -> bool:
        if self.pattern is None or not STEP_BYTES < end - begin <= 2 * _WIDEST_WINDOW:
            return False
        return not await self.pattern.may_match(self.scheduler, self.view.read(begin, end))

    async def _select(self, block: Block, most: int) -> list[Line]:
        if self.stream and block.stream != self.stream:
            return []
        if self.pattern is None:
            return lines_of(block, most, self.column)
        if not await self.pattern.may_match(self.scheduler, block.raw):
            return []
        hits = await self.pattern.hits(self.scheduler, block.text(), most)
        return [Line.of(block, hit.line_index, hit.line, self.column, hit.column) for hit in hits]

    def _windows_from(self, begin: int) -> Iterator[tuple[int, int]]:
        """Yield windows that start small and grow, so that an early match costs little."""
        width = _FIRST_WINDOW
        while begin < self.view.total_bytes:
            end = self._boundary(begin + width)
            if end <= begin:
                end = self.view.line_start(self.view.locate(begin)[0] + 1)
            yield begin, end
            begin, width = end, min(4 * width, _WIDEST_WINDOW)

    def _windows_back_to(self, start: int) -> Iterator[tuple[int, int]]:
        end, width = self.view.total_bytes, _FIRST_WINDOW
        while end > start:
            begin = max(start, self._boundary(end - width)) if end - width > start else start
            yield begin, end
            end, width = begin, min(4 * width, _WIDEST_WINDOW)

    def _boundary(self, position: int) -> int:
        """Return a position shortly before `position` at which a line begins."""
        view = self.view
        if position >= view.total_bytes:
            return view.total_bytes
        near = max(view.first_position, position - KIB)
        newline = view.read(near, position).rfind(b"\n")
        return near + newline + 1 if newline >= 0 else view.line_start(view.locate(position)[0])
