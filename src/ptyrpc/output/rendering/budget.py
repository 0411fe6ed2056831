"""Fitting rendered lines into a wait's `max_text_bytes`, as `excerpt` does for clean text."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from ptyrpc.text import head_bytes, tail_bytes


class RenderedLine(NamedTuple):
    """A line with its newline, if it has one. Read finds it from offset `first` up to `stop`."""

    text: str
    first: int
    stop: int


class RenderedText(NamedTuple):
    """A wait's text. The fields are those of the proto message WaitResult."""

    text: str
    omitted_offset: int = 0
    omitted_lines: int = 0
    head_lines: int = 0


class TextBudget:
    """Keeps the first and the last lines that it is given, and counts the others as omitted."""

    def __init__(self, size: int, *, keeps_head: bool = True) -> None:
        self.size = size
        self.tail: deque[RenderedLine] = deque()
        self._head: list[str] = []
        self._head_is_open = keeps_head
        self._used = 0
        # The offsets in the log of the lines that have been left out.
        self.omitted: range | None = None

    def add(self, line: RenderedLine) -> None:
        self._used += _bytes(line.text)
        if self._head_is_open and self._used <= self.size // 2:
            self._head.append(line.text)
            return
        self._head_is_open = False
        self.tail.append(line)
        while self._used > self.size and len(self.tail) > 1:
            self._omit_oldest()

    def skip(self, first: int, stop: int, then: Iterable[RenderedLine]) -> None:
        """Count the log's lines from `first` up to `stop` as omitted, and add those that follow."""
        lines = list(then)
        needed = sum(_bytes(line.text) for line in lines)
        if self.omitted is None and self._used + needed <= self.size:
            self._head += (line.text for line in self.tail)
            self.tail.clear()
        while self.tail:
            self._omit_oldest()
        self._head_is_open = False
        self._omit(first, stop)
        for line in lines:
            self.add(line)

    def text(self) -> RenderedText:
        tail = "".join(line.text for line in self.tail)
        if self._used > self.size:  # The last line is too long even by itself.
            self._omit_oldest()
            tail = tail_bytes(tail, self.size - self._used)
        head = "".join(self._head)
        if self.omitted is None:
            return RenderedText(head + tail)
        return RenderedText(head + tail, self.omitted.start, len(self.omitted), head.count("\n"))

    def _omit_oldest(self) -> None:
        line = self.tail.popleft()
        self._used -= _bytes(line.text)
        # If the very first line is too long for the head, the head is the start of that line.
        is_first = not self._head and self.omitted is None
        if is_first and (start := head_bytes(line.text, self.size // 2)[:-1]):
            self._head.append(start + "\n")
            self._used += _bytes(start) + 1
        self._omit(line.first, line.stop)

    def _omit(self, first: int, stop: int) -> None:
        if self.omitted is not None:
            first, stop = min(first, self.omitted.start), max(stop, self.omitted.stop)
        self.omitted = range(first, max(stop, first + 1))


def screen_text(rows: list[str], size: int, first: int, stop: int) -> RenderedText:
    """Return a screen as a wait's text. The log's lines from `first` up to `stop` have drawn it."""
    budget = TextBudget(size)
    *whole, last = "\n".join(rows).rstrip("\n").split("\n")
    for text in (*(row + "\n" for row in whole), last):
        budget.add(RenderedLine(text, first, stop))
    return budget.text()


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
