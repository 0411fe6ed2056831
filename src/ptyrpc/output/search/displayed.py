"""Finding out whether a program has displayed what was typed into it.

In raw mode a line editor and a password prompt have the same terminal settings. They differ only in
that the editor draws its input. Text that has been drawn is in the log, and so is no secret.
"""

import re

from ptyrpc.limits import KIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.search.drawing import squeezed
from ptyrpc.output.search.typed_input import typed_lines, typed_runs
from ptyrpc.output.text.clean import clean

# Input is looked for in this much of the output on each side of the point where its line ended.
NEARBY_BYTES = 16 * KIB
_PROMPT_BYTES = 2 * KIB
_SHELL_PROMPT_ENDINGS = ("$", "#", "%")
_REPL_PROMPT_ENDINGS = (">", "...", "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}")
_ASKS_FOR_SECRET = re.compile(r"pass|secret|token|key|code|\bpin\b|\botp\b", re.IGNORECASE)


class Displayed:
    """The text that a program has drawn since position `start`, near position `line_end`."""

    def __init__(self, view: LogView, start: int, line_end: int) -> None:
        end = min(view.total_bytes, line_end + NEARBY_BYTES)
        raw = view.read_back(end, max(start, line_end - NEARBY_BYTES), 2 * NEARBY_BYTES)
        self._text = squeezed(clean(raw, view.columns_at(line_end)))

    def part_of(self, line: bytes) -> bytes | None:
        """Return a typed line if all of it was drawn, or else what editing left of it if that was.

        The result is None if neither was drawn.
        """
        if all(squeezed(run) in self._text for run in typed_runs(line)):
            return line
        (edited,) = typed_lines(line)
        return edited.encode() if edited.strip() and squeezed(edited) in self._text else None


def ends_with_command_prompt(view: LogView) -> bool:
    """Return whether the output ends as the prompt of a shell or a REPL does."""
    raw = view.read_back(view.total_bytes, 0, _PROMPT_BYTES).rpartition(b"\n")[2]
    prompt = clean(raw, view.columns_at(view.total_bytes)).rstrip()
    if prompt.endswith(_SHELL_PROMPT_ENDINGS):
        return True
    return prompt.endswith(_REPL_PROMPT_ENDINGS) and not _ASKS_FOR_SECRET.search(prompt)
