"""Keeping text that a screen clear has wiped, without repeating what is then painted again.

A "frame" is the text between two clears. If most of a frame's lines are also in the next frame,
the program is repainting a display, and only the lines that have gone are kept.
"""

from ptyrpc.output.rendering.budget import RenderedLine, TextBudget


class Frames:
    """Passes lines on to a budget. It holds back two frames, unless they are larger than that."""

    def __init__(self, budget: TextBudget) -> None:
        self._budget = budget
        self._wiped: list[RenderedLine] = []
        self._current: list[RenderedLine] = []
        self._characters = 0

    @property
    def held(self) -> list[RenderedLine]:
        return self._wiped + self._current

    def add(self, line: RenderedLine) -> None:
        self._characters += len(line.text)
        if self._characters <= self._budget.size:
            self._current.append(line)
            return
        if self._current or self._wiped:
            self.flush()
        self._budget.add(line)

    def wipe(self) -> None:
        if self._current:
            self._release_wiped()
            self._wiped, self._current = self._current, []
        self._characters = 0

    def flush(self) -> None:
        self._release_wiped()
        for line in self._current:
            self._budget.add(line)
        self._wiped, self._current = [], []

    def _release_wiped(self) -> None:
        if not self._wiped:
            return
        shown = {line.text.rstrip() for line in self._current} | {""}
        gone = [line for line in self._wiped if line.text.rstrip() not in shown]
        is_repainted = 2 * len(gone) < sum(not line.text.isspace() for line in self._wiped)
        for line in gone if is_repainted else self._wiped:
            self._budget.add(line)
