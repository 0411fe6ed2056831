"""Lines as Read returns them."""

from contextlib import nullcontext
from typing import NamedTuple

from ptyrpc.limits import LINE_CHARACTERS, PAYLOAD_BYTES
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import TimeBudget
from ptyrpc.output.text.scanner import SMALL_BYTES, Block, scan

_FRAMING_BYTES = 28


class Line(NamedTuple):
    offset: int
    text: str
    truncated: bool
    stream: int
    match_column: int | None = None

    @classmethod
    def of(
        cls, block: Block, index: int, text: str, column: int, match_column: int | None = None
    ) -> "Line":
        """Return the part from `column` on of a block's line, whose whole text is `text`."""
        end = column + LINE_CHARACTERS
        truncated = block.truncated or len(text) > end
        return cls(block.offset + index, text[column:end], truncated, block.stream, match_column)

    def reply_bytes(self) -> int:
        return len(self.text.encode()) + _FRAMING_BYTES


def lines_of(block: Block, most: int, column: int) -> list[Line]:
    texts = block.text().split("\n", most)[:most]
    return [Line.of(block, index, text, column) for index, text in enumerate(texts)]


async def read_lines(
    view: LogView, first: int, stop: int, column: int, time_budget: TimeBudget
) -> list[Line]:
    """Return the lines from offset `first` up to `stop`, or fewer if time or room runs out."""
    if first >= stop:
        return []
    start, end = view.line_start(first), view.line_start(stop)
    lines: list[Line] = []
    size = 0
    async with time_budget.scheduler.large_scan() if end - start > SMALL_BYTES else nullcontext():
        async for block in scan(view, start, end, time_budget):
            lines += (more := lines_of(block, block.count, column))
            if (size := size + sum(len(line.text) for line in more)) > PAYLOAD_BYTES:
                break
    return lines
