"""Telling the echo of typed lines apart from the program's own output."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from ptyrpc.output.text.scanner import Block

# Echoes come in order, but a line editor may swallow or rewrite some lines.
_LOOK_AHEAD = 16
_LONGEST_PREFIX = 256


class Echoes:
    """The echoes that are still expected.

    The echo of a typed line is taken to be the first line of output that ends with it.
    """

    def __init__(self, typed: Sequence[str]) -> None:
        self._expected = deque(line.rstrip() for line in typed if line.strip())

    def __bool__(self) -> bool:
        return bool(self._expected)

    def take(self, block: Block) -> set[int]:
        """Return the indexes of a block's lines that are echoes, and stop expecting those."""
        echoes = set()
        for index, line in enumerate(block.text().split("\n") if self._expected else ()):
            if (number := self._find(line)) is not None:
                del self._expected[number]
                echoes.add(index)
        return echoes

    def is_echo(self, line: str) -> bool:
        return self._find(line) is not None

    def may_become_echo(self, line: str) -> bool:
        """Return whether an unfinished line ends with the start of the next expected echo."""
        if not self._expected:
            return False
        typed = self._expected[0][:_LONGEST_PREFIX]
        return typed in line or any(line.endswith(typed[:size]) for size in range(1, len(typed)))

    def _find(self, line: str) -> int | None:
        line = line.rstrip()
        for number, typed in enumerate(islice(self._expected, _LOOK_AHEAD)):
            if line.endswith(typed):
                return number
        return None
