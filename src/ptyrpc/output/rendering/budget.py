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
        self.used = 0
        # The offsets in the log of the lines that have been left out.
        self.omitted: range | None = None

    @property
    def tail_size(self) -> int:
        """How many bytes the head has left for the tail."""
        return self.size - self.used + sum(_bytes(line.text) for line in self.tail)

    def add(self, line: RenderedLine) -> None:
        self.used += _bytes(line.text)
        if self._head_is_open and self.used <= self.size // 2:
            self._head.append(line.text)
            return
        self._head_is_open = False
        self.tail.append(line)
        while self.used > self.size and len(self.tail) > 1:
            self._omit_oldest()

    def skip(self, first: int, stop: int, then: Iterable[RenderedLine]) -> None:
        """Count the log's lines from `first` up to `stop` as omitted, and add those that follow."""
        lines = list(then)
        needed = sum(_bytes(line.text) for line in lines)
        if self.omitted is None and self.used + needed <= self.size:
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
        if self.used > self.size:  # The last line is too long even by itself.
            self._omit_oldest()
            tail = tail_bytes(tail, self.size - self.used)
        head = "".join(self._head)
        if self.omitted is None:
            return RenderedText(head + tail)
        return RenderedText(head + tail, self.omitted.start, len(self.omitted), head.count("\n"))

    def _omit_oldest(self) -> None:
        line = self.tail.popleft()
        self.used -= _bytes(line.text)
        # If the very first line is too long for the head, the head is the start of that line.
        is_first = not self._head and self.omitted is None
        if is_first and (start := _unfinished(head_bytes(line.text, self.size // 2))):
            self._head.append(start)
            self.used += _bytes(start)
        self._omit(line.first, line.stop)

    def _omit(self, first: int, stop: int) -> None:
        if self.omitted is not None:
            first, stop = min(first, self.omitted.start), max(stop, self.omitted.stop)
        self.omitted = range(first, max(stop, first + 1))


def cut(head: str, tail: str, size: int) -> tuple[str, str]:
    """Return what `TextBudget` would keep of a text that is too long, given its start and end."""
    head = head_bytes(head, size // 2)
    head = head[: head.rfind("\n") + 1] or _unfinished(head)
    kept = tail_bytes(tail, size - _bytes(head))
    if not tail.endswith("\n" + kept):
        kept = kept.partition("\n")[2] or kept
    return head, kept


def screen_text(rows: list[str], size: int, first: int, stop: int) -> RenderedText:
    """Return a screen as a wait's text. The log's lines from `first` up to `stop` have drawn it."""
    text = "\n".join(rows).rstrip("\n")
    if _bytes(text) <= size:
        return RenderedText(text)
    head, tail = cut(text, text, size)
    return RenderedText(head + tail, first, max(stop - first, 1), head.count("\n"))


def _unfinished(start: str) -> str:
    """Make the start of a line into a head of its own, by putting a newline in its last place."""
    return start[:-1] + "\n" if len(start) > 1 else ""


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
