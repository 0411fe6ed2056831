"""Reading a log line by line, in steps that are short enough not to hold up the event loop."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from ptyrpc.limits import KIB, MATCHED_LINE_CHARACTERS
from ptyrpc.output.log.view import LogView, after_newlines
from ptyrpc.output.scan_scheduler import TimeBudget
from ptyrpc.output.text.clean import LineCleaner, clean

STEP_BYTES = 32 * KIB
# Even with repeated characters, this much output makes too little text to need `large_scan`.
SMALL_BYTES = 4 * KIB


@dataclass(slots=True)
class Block:
    """Consecutive lines of one stream. The first is at `offset`, and they end at position `end`.

    Either `raw` holds whole lines, which are cleaned only if their text is asked for, or `cleaned`
    holds a single line that was read in several steps.
    """

    offset: int
    count: int
    stream: int
    end: int
    raw: bytes = b""
    cleaned: str | None = None
    truncated: bool = False
    has_newline: bool = True
    columns: int = 0

    def text(self) -> str:
        """Return the clean lines, with a newline between them but none after the last."""
        if self.cleaned is None:
            self.cleaned = clean(self.raw, self.columns)[:-1]
        return self.cleaned

    def end_of(self, index: int) -> int:
        """Return the position just after the block's line number `index`."""
        return self.end - len(self.raw) + after_newlines(self.raw, index + 1)


class LineScanner:
    """Moves forward through a log. The line that it is partway through is called "open"."""

    def __init__(self, view: LogView, position: int) -> None:
        self.position = self._line_start = position
        self.offset, mid_line = view.locate(position)
        self._line: LineCleaner | None = None
        self._stream = 0
        if mid_line and (line_start := view.line_start(self.offset)) < position:
            self._stream = view.read_run(position - 1, position)[1]
            self._line = LineCleaner(
                view.columns_at(position), partial(view.read_back, position, line_start)
            )

    @property
    def line_bytes(self) -> int:
        """How many bytes of the open line have been scanned."""
        return self.position - self._line_start

    @property
    def held_bytes(self) -> int:
        """About how much memory the open line takes."""
        return self._line.held_bytes if self._line else 0

    @property
    def overflowed(self) -> bool:
        """Whether the open line is longer than clean text can hold."""
        return self._line is not None and self._line.overflowed

    def step(self, view: LogView, end: int) -> Block | None:
        """Scan a little further, and return the lines that this completes."""
        end = min(end, self.position + STEP_BYTES)
        if resizes := view.resizes(self.position, end):
            end = resizes[0].position
        data, stream = view.read_run(self.position, end)
        columns = view.columns_at(self.position)
        if self._line is None:
            self._stream = stream
            if whole := data[: data.rfind(b"\n") + 1]:
                self.position += len(whole)
                count = whole.count(b"\n")
                block = Block(self.offset, count, stream, self.position, whole, columns=columns)
                return self._finish_block(block)
            self._line = LineCleaner(columns)
        elif stream != self._stream:
            return self._finish_block(self.open_line(final=True))
        piece, newline, _ = data.partition(b"\n")
        self._line.resize(columns)
        self._line.feed(piece)
        self.position += len(piece) + len(newline)
        return self._finish_block(self.open_line(final=True, has_newline=True)) if newline else None

    def open_line(self, *, final: bool, has_newline: bool = False) -> Block | None:
        """Return the open line so far. Unless `final`, leave out anything half written."""
        line = self._line
        if line is None or not self.line_bytes:
            return None
        if final:
            line.finish()
        end = self.position - line.unsettled_bytes
        text = line.text()
        return Block(self.offset, 1, self._stream, end, b"", text, line.overflowed, has_newline)

    def _finish_block(self, block: Block | None) -> Block | None:
        self.offset += block.count if block else 1
        self._line, self._line_start = None, self.position
        return block


async def scan(
    view: LogView, start: int, end: int, time_budget: TimeBudget
) -> AsyncIterator[Block]:
    """Yield the lines from `start` to `end`. If time runs out, yield fewer, but at least one."""
    scanner = LineScanner(view, start)
    while scanner.position < end:
        if time_budget.spent:
            return
        if time_budget.late and scanner.line_bytes > MATCHED_LINE_CHARACTERS:
            break
        await time_budget.turn.give_way()
        if block := scanner.step(view, end):
            time_budget.advanced = True
            yield block
    if block := scanner.open_line(final=view.final or end < view.total_bytes):
        time_budget.advanced = True
        if scanner.position < end:
            block.truncated = True
            block.end = min(end, view.line_start(block.offset + 1))
        yield block
