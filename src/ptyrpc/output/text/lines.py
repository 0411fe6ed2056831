"""Lines as Read returns them."""

from typing import NamedTuple

from ptyrpc.limits import LINE_CHARACTERS
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import TimeBudget
from ptyrpc.output.text.scanner import Block, scan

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
    """Return the lines from offset `first` up to `stop`, or as many as there is time for."""
    lines: list[Line] = []
    if first < stop:
        async for block in scan(view, view.line_start(first), view.line_start(stop), time_budget):
            lines += lines_of(block, block.count, column)
    return lines
