"""Keeping the echo of a write out of its wait's matches.

`EchoTracker` has the rule. This module gives it the raw lines of the log, and adds what needs no
tracking: a line that is a known prompt followed by typed input is echo wherever it comes. That is
how an editor without bracketed paste mode draws input that was typed ahead.
"""

import re
from functools import cached_property

from ptyrpc.limits import CANONICAL_LINE_BYTES, KIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.search.drawing import squeezed
from ptyrpc.output.search.echo_tracker import (
    LIKELY_ECHO_SECONDS,
    PASTE_MODE,
    PASTE_OFF,
    PASTE_ON,
    EchoTracker,
    Expected,
    Verdict,
)
from ptyrpc.output.search.typed_input import TypedInput, typed_lines
from ptyrpc.output.text.clean import clean
from ptyrpc.output.text.scanner import Block

_PROMPT_BYTES = 2 * KIB
_MODE_BYTES = 64 * KIB
_REPLAYED_BYTES = 16 * KIB
_LONGEST_LINE = 256 * KIB
_EARLIER_LINES = 32
# Input may be typed before a program's first prompt, so two kinds are known without being seen:
# Python's, and one after which the cursor is placed.
_USUAL_PROMPTS = {">>>", "..."}
_PLACED_PROMPT = re.compile(rb".*?> (?=\x1b\[[0-9]+G)")


class Echoes:
    """The echo of one write. It must be given every line from the write's position on."""

    def __init__(self, view: LogView, typed: TypedInput) -> None:
        self._view, self._typed = view, typed
        start = typed.position
        if typed.begun_at is not None and start - typed.begun_at <= _REPLAYED_BYTES:
            start = typed.begun_at
        self._prompt = self._prompt_at(start)
        self._expected = self._expect(from_line_start=start == typed.begun_at)
        behind = b"" if typed.kernel_echo else view.read_back(start, 0, _MODE_BYTES)
        editing = behind.rfind(PASTE_ON) > behind.rfind(PASTE_OFF)
        self._tracker = EchoTracker(self._expected, editing=editing)
        # For each line of the latest block, how many typed lines had had their echo before it.
        self._lines_drawn: list[int] = []
        # If earlier writes began the line, some of its echo comes before this write's position.
        *replayed, self._carried = view.read_back(typed.position, start, _REPLAYED_BYTES).split(
            b"\n"
        )
        for raw in replayed:
            self._tracker.read(raw, clean(raw, view.columns_at(start)))

    def take(self, view: LogView, start: int, block: Block) -> dict[int, str]:
        """Read a block that begins at position `start`, and return its lines that have echo.

        The result maps the index of each such line to the part of it that is not echo.
        """
        tracker, outputs = self._tracker, {}
        raw = block.raw or self._raw_line(view, start, block)
        self._carried, self._lines_drawn = b"", []
        # Looking for one byte first is many times quicker, and most output has no question mark.
        if tracker.resting and not (b"?" in raw and PASTE_MODE in raw):
            return {}
        for index, line in enumerate(raw.split(b"\n")[: block.count]):
            self._lines_drawn.append(tracker.lines_drawn)
            if not tracker.resting or PASTE_MODE in line:
                visible = clean(line, block.columns) if block.raw else block.text()
                if (output := tracker.read(line, visible)) is not None:
                    outputs[index] = output
        return outputs

    def is_late_echo(self, view: LogView, start: int, block: Block, index: int, line: str) -> bool:
        """Return whether a line that `take` has let pass is echo nevertheless."""
        # The list is empty if the tracker has passed over the whole block.
        drawn = self._lines_drawn[index] if self._lines_drawn else self._tracker.lines_drawn
        if self._tracker.take_overdue(line, drawn):
            return True
        raw = block.raw.split(b"\n")[index] if block.raw else self._raw_line(view, start, block)
        return any(rest in lines for rest, lines in self._after_prompts(raw, line))

    def judge_unfinished(self, view: LogView, start: int, block: Block) -> Verdict:
        raw, line = self._raw_line(view, start, block), block.text()
        verdict = self._tracker.judge_unfinished(raw, line)
        for drawn, lines in self._after_prompts(raw, line) if verdict.output is None else ():
            if drawn in lines:
                return Verdict("")
            if any(typed.startswith(drawn) for typed in lines):
                verdict = Verdict(None, LIKELY_ECHO_SECONDS)
        return verdict

    def _raw_line(self, view: LogView, start: int, block: Block) -> bytes:
        return self._carried + view.read_back(block.end, start, _LONGEST_LINE).removesuffix(b"\n")

    def _expect(self, *, from_line_start: bool) -> Expected:
        typed = self._typed
        whole, alone = (
            list(map(squeezed, lines)) for lines in (typed.lines(), typed_lines(typed.data))
        )
        lines = whole if from_line_start else alone
        earlier = [squeezed(line) for write in typed.earlier for line in write.lines()[:-1]]
        later_prompt = self._prompt_at(typed.position) if typed.begun else ""
        return Expected(
            lines=list(filter(None, lines)),
            first_alone=alone[0] if alone[0] != lines[0] else "",
            earlier=list(filter(None, earlier))[-_EARLIER_LINES:],
            prompt=self._prompt,
            known="".join([self._prompt, later_prompt, *whole]),
            kernel_echo=typed.kernel_echo,
            has_backlog=len(typed.data) > CANONICAL_LINE_BYTES,
        )

    def _prompt_at(self, position: int) -> str:
        """Return the text of the cursor's line at `position`, without whitespace."""
        *above, line = self._view.read_back(position, 0, _PROMPT_BYTES).split(b"\n")
        # An editor may have drawn empty rows under its prompt, and then moved back up.
        if re.search(rb"\x1b\[[0-9]*A", line):
            while above and not clean(line).strip():
                line = above.pop()
        return squeezed(clean(line, self._view.columns_at(position)))

    @cached_property
    def _earlier_prompts(self) -> set[str]:
        positions = {write.position for write in self._typed.earlier if not write.begun}
        return _USUAL_PROMPTS | set(map(self._prompt_at, positions))

    def _after_prompts(self, raw: bytes, line: str) -> list[tuple[str, list[str]]]:
        """For each prompt that a line starts with, return the rest and the input that it may be."""
        expected, shown = self._expected, squeezed(line)
        if not any(typed[:1] in shown for typed in (*expected.lines, *expected.earlier)):
            return []
        placed = _PLACED_PROMPT.match(raw)
        prompts = self._earlier_prompts | ({squeezed(clean(placed[0]))} if placed else set())
        found = []
        for prompt in prompts:
            if prompt and shown != prompt and shown.startswith(prompt):
                # At the prompt where it was typed, the input has been echoed for good.
                lines = [] if prompt == self._prompt else expected.lines
                if prompt != self._prompt or not expected.kernel_echo:
                    found.append((shown.removeprefix(prompt), [*lines, *expected.earlier]))
        return found
