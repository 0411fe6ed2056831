"""Rendering without the emulator.

Output is "plain" here if it never takes the cursor out of its line, except by a newline. Its
rendered text is then its clean text, without the spaces at the ends of lines.
"""

import re
from typing import Literal

import re2

from ptyrpc.limits import KIB, SCREEN_SIDE
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.budget import RenderedText, cut
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.text.cells import WIDE, widths
from ptyrpc.output.text.clean import clean
from ptyrpc.output.text.excerpt import excerpt

_LOOK_BEHIND = 2 * KIB
# The head and the tail of long output are each looked for in the budget's size plus this much.
_MARGIN = 4 * KIB

_TEXT = rb"[^\x00-\x1f\x7f]"
_INVISIBLE = (
    rb"\x07|\x1b\[(?:[0-9;:>]{0,64}m|0?K|[0-9]?[cn]|[0-9] q)"
    # These modes are for the cursor's look, the keyboard, the mouse, and notifications.
    rb"|\x1b\[\?(?:1|12|25|100[0-6]|1034|2004|2026|2031)[hl]|\x1b[=>]|\x1b\(B"
    # These set a title, or mark a prompt. Number 8, which is a link, is left out.
    rb"|\x1b\](?:[0-279]|1[01]|133|633);[^\x00-\x1f]*(?:\x07|\x1b\\)"
)
_APPENDED = rb"(?:%b|\r)*(?:%b|%b|\t)*\r*" % (_INVISIBLE, _TEXT, _INVISIBLE)
# Clean text can only estimate what an edit does to a tab, so an edited line must have none.
_EDITED = rb"(?:%b|%b|[\r\x08]|\x1b\[(?:2K|[0-9]{0,3}[CDG]))*" % (_TEXT, _INVISIBLE)
# After one of these there may be text below the cursor, which later output only partly overwrites.
_UPWARD = re.compile(rb"\x1b(?:\[[0-9;]*[AFHLTdfru]|[8M])")
_options = re2.Options()
_options.encoding = re2.Options.Encoding.LATIN1


class _Grammar:
    def __init__(self, newline: bytes) -> None:
        self._appended, self._edited = (
            re2.compile(rb"(?:(?:%b)(?:%b))*(?:%b)" % (line, newline, line), _options)
            for line in (_APPENDED, _APPENDED + b"|" + _EDITED)
        )

    def classify(self, data: bytes, columns: int) -> Literal["appended", "edited"] | None:
        if self._appended.fullmatch(data):
            return "appended"
        has_padding = b" " * (columns - 2) + b"\r" in data  # It would take a prompt to a new row.
        return "edited" if not has_padding and self._edited.fullmatch(data) else None


# On a terminal, a newline with no carriage return keeps the cursor's column.
_ON_TERMINAL, _ON_PIPES = _Grammar(rb"\r\n|\n\r"), _Grammar(rb"\n")


async def render_plain(
    scheduler: ScanScheduler,
    view: LogView,
    start: int,
    end: int,
    budget: int,
    seconds: float,
    *,
    exact: bool = False,
) -> RenderedText | None:
    """Return the rendered text of output on the primary screen, or None if it is not plain.

    Of long output only the head and the tail are examined, since the rest is omitted anyway.
    With `exact`, output in which no line is edited keeps its trailing spaces.
    """
    size = view.size_at(start)
    columns = size.columns if size else SCREEN_SIDE
    grammar = _ON_TERMINAL if size else _ON_PIPES

    async def text_of(data: bytes, position: int) -> str | None:
        kind = await scheduler.run_match(lambda: grammar.classify(data, columns), len(data))
        if kind is None:
            return None
        most = 4 * len(data) + SCREEN_SIDE
        found = await excerpt(scheduler, view, position, position + len(data), most, seconds)
        # Edits in a line that wraps are left to the emulator.
        wraps = kind == "edited" and any(_may_wrap(x, columns) for x in found.text.split("\n"))
        if wraps or found.omitted_lines:
            return None
        return found.text if exact and kind == "appended" else _trim(found.text)

    reach = budget + _MARGIN
    is_long = end - start > 2 * reach
    behind = max(start - _LOOK_BEHIND, view.first_position)
    data = view.read(behind, start + reach if is_long else end)
    row = _row_start(data[: start - behind], behind == 0, columns)
    if row is None or view.resizes(behind + row, end):
        return None
    data = data[row : data.rfind(b"\n") + 1] if is_long else data[row:]
    head = tail = await text_of(data, behind + row) if data else None
    if head is not None and is_long:
        data = view.read(end - reach, end).partition(b"\n")[2]
        tail = await text_of(data, end - len(data)) if data else None
    elif head is not None and len(head.encode()) <= budget:
        return RenderedText(head)
    if head is None or tail is None:
        return None
    kept_head, kept_tail = cut(head, tail, budget)
    if len(head.encode()) <= budget // 2 or len(kept_tail) == len(tail):
        return None  # The text is so much shorter than its output that more of that would fit.
    first = view.locate(behind + row)[0] + kept_head.count("\n") - (not head.startswith(kept_head))
    stop = view.locate(end)[0] - kept_tail.count("\n") + (not tail.endswith("\n" + kept_tail))
    return RenderedText(kept_head + kept_tail, first, stop - first, kept_head.count("\n"))


def _row_start(before: bytes, is_all: bool, columns: int) -> int | None:
    """Return the index in `before` at which the cursor's row starts, if that is easy to tell."""
    start = before.rfind(b"\n") + 1
    if not (start or is_all) or _UPWARD.search(before):
        return None
    return None if _may_wrap(clean(before[start:]).expandtabs(), columns) else start


def _may_wrap(line: str, columns: int) -> bool:
    wide = 0 if line.isascii() else widths(line).count(WIDE)
    return len(line) + wide >= columns - 1


def _trim(text: str) -> str:
    """Remove trailing spaces, except after an unfinished last line such as a prompt."""
    ended, newline, last = text.rpartition("\n")
    ended += newline
    if " \n" in ended or ("\t" in ended and "\t\n" in ended):
        ended = "\n".join(line.rstrip(" \t") for line in ended.split("\n"))
    return ended + (last if last.strip(" \t") else "")
