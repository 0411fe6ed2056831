"""Finding out whether a program has displayed what was typed into it.

In raw mode a line editor and a password prompt have the same terminal settings. They differ only in
that the editor draws its input. Text that has been drawn is in the log, and so is no secret.
"""

import re
from os.path import commonprefix

from ptyrpc.limits import KIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.search.drawing import squeezed
from ptyrpc.output.search.typed_input import typed_lines, typed_runs
from ptyrpc.output.text.clean import clean

# Input is looked for in this much of the output on each side of the point where its line ended.
NEARBY_BYTES = 16 * KIB
_PROMPT_BYTES = 2 * KIB
_SHORTEST_ROW = 16
_SHELL_PROMPT_ENDINGS = ("$", "#", "%")
_REPL_PROMPT_ENDINGS = (">", "...", "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}")
_ASKS_FOR_SECRET = re.compile(r"pass|secret|token|key|code|\bpin\b|\botp\b", re.IGNORECASE)


class Displayed:
    """The text that a program has drawn since position `start`, near position `line_end`."""

    def __init__(self, view: LogView, start: int, line_end: int) -> None:
        end = min(view.total_bytes, line_end + NEARBY_BYTES)
        start = max(start, line_end - NEARBY_BYTES)
        # Spaces stand in for the prompt. Its width decides where a long line wraps, but its words
        # must not pass for input.
        indent = b" " * len(_line_before(view, start))
        raw = indent + view.read_back(end, start, 2 * NEARBY_BYTES)
        self._text = squeezed(clean(raw, view.columns_at(line_end)))

    def part_of(self, line: bytes) -> bytes | None:
        """Return a typed line if all of it was drawn, or else what editing left of it if that was.

        The result is None if neither was drawn.
        """
        if all(map(self._has, typed_runs(line))):
            return line
        (edited,) = typed_lines(line)
        return edited.encode() if edited.strip() and self._has(edited) else None

    def _has(self, text: str) -> bool:
        """Look for text row by row, because an editor may draw a row's end twice as it wraps."""
        rest, at = squeezed(text), 0
        while self._text.find(rest, at) < 0:
            if (at := self._text.find(rest[:_SHORTEST_ROW], at)) < 0:
                return False
            length = len(commonprefix([rest, self._text[at : at + len(rest)]]))  # noqa: RUF071
            rest, at = rest[length:], at + length
        return True


def ends_with_command_prompt(view: LogView) -> bool:
    """Return whether the output ends as the prompt of a shell or a REPL does."""
    prompt = _line_before(view, view.total_bytes).rstrip()
    if prompt.endswith(_SHELL_PROMPT_ENDINGS):
        return True
    return prompt.endswith(_REPL_PROMPT_ENDINGS) and not _ASKS_FOR_SECRET.search(prompt)


def _line_before(view: LogView, position: int) -> str:
    raw = view.read_back(position, 0, _PROMPT_BYTES).rpartition(b"\n")[2]
    return clean(raw, view.columns_at(position))
