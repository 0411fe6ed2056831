"""Rendering without the emulator.

Output is "plain" here if it never takes the cursor out of its line, except by a newline. Its
rendered text is then its clean text, without the spaces at the ends of lines.
"""

import re

import re2

from ptyrpc.limits import KIB, SCREEN_SIDE
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.budget import RenderedText
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.text.clean import clean
from ptyrpc.output.text.excerpt import Excerpt, excerpt

_LOOK_BEHIND = 2 * KIB
# The head and the tail of long output are each looked for in the budget's size plus this much.
_MARGIN = 4 * KIB

_IN_LINE = (
    rb"[^\x00-\x06\n\x0b\x0c\x0e-\x1f\x7f]"
    rb"|\x1b\[(?:[0-9;:>]{0,64}m|[02]?K|[0-9]{0,3}[CDG]|[0-9]?[cn]|[0-9] q)"
    # These modes are for the cursor's look, the keyboard, the mouse, and notifications.
    rb"|\x1b\[\?(?:1|12|25|100[0-6]|1034|2004|2026|2031)[hl]|\x1b[=>]|\x1b\(B"
    # These set a title, or mark a prompt. Number 8, which is a link, is left out.
    rb"|\x1b\](?:[0-279]|1[01]|133|633);[^\x00-\x1f]*(?:\x07|\x1b\\)"
)
_options = re2.Options()
_options.encoding = re2.Options.Encoding.LATIN1
# On a terminal, a newline with no carriage return keeps the cursor's column.
_PLAIN_ON_TERMINAL = re2.compile(rb"(?:" + _IN_LINE + rb"|\r\n|\n\r)*", _options)
_PLAIN_ON_PIPES = re2.compile(rb"(?:" + _IN_LINE + rb"|\n)*", _options)
# After one of these there may be text below the cursor, which later output only partly overwrites.
_UPWARD = re.compile(rb"\x1b(?:\[[0-9;]*[AFHLTdfru]|[8M])")
_BACKSLASH_WRAP = re.compile(rb"\\\x1b\[[0-9]*D")


async def render_plain(
    scheduler: ScanScheduler, view: LogView, start: int, end: int, budget: int, seconds: float
) -> RenderedText | None:
    """Return the rendered text of output on the primary screen, or None if it is not plain.

    Of long output only the head and the tail are examined, since the rest is omitted anyway.
    """
    size = view.size_at(start)
    columns = size.columns if size else SCREEN_SIDE
    pattern = _PLAIN_ON_TERMINAL if size else _PLAIN_ON_PIPES
    reach = budget + _MARGIN
    is_long = end - start > 3 * reach
    behind = max(start - _LOOK_BEHIND, view.first_position)
    data = view.read(behind, start + reach if is_long else end)
    row = _row_start(data[: start - behind], behind == 0, columns)
    if row is None or view.resizes(behind + row, end):
        return None
    examined = head = data[row:]
    tail = b""
    if is_long:
        head = head[: head.rfind(b"\n") + 1]
        tail = view.read(end - reach, end).partition(b"\n")[2]
        if min(len(head), len(tail)) < reach // 2:
            return None
        examined = head + tail
    if _wraps_by_itself(examined, columns):
        return None
    if not await scheduler.run_match(lambda: pattern.fullmatch(examined), len(examined)):
        return None
    text = await excerpt(scheduler, view, behind + row, end, budget, seconds)
    if is_long and not _comes_from(text, head, tail):
        return None
    trimmed = _trim(text.text)
    if len(trimmed) < len(text.text) and 0 < text.omitted_lines <= budget:
        return None  # Without their trailing spaces, all the lines might have fitted.
    return RenderedText(trimmed, *text[1:])


def _row_start(before: bytes, is_all: bool, columns: int) -> int | None:
    """Return the index in `before` at which the cursor's row starts, if that is easy to tell."""
    start = before.rfind(b"\n") + 1
    if not (start or is_all) or _UPWARD.search(before):
        return None
    text = clean(before[start:])
    # A character takes at most two cells.
    width = len(text.expandtabs()) * (1 if text.isascii() else 2)
    return start if width <= columns else None


def _wraps_by_itself(data: bytes, columns: int) -> bool:
    """Look for a shell's padding of an unfinished line, and for Python's wrapping of its input."""
    if b" " * (columns - 2) + b"\r" in data:
        return True
    return b"\\" in data and bool(_BACKSLASH_WRAP.search(data))


def _comes_from(text: Excerpt, head: bytes, tail: bytes) -> bool:
    tail_lines = text.text.count("\n") - text.head_lines
    fits = text.head_lines < head.count(b"\n") and tail_lines < tail.count(b"\n")
    return fits and text.omitted_lines > 0


def _trim(text: str) -> str:
    """Remove trailing spaces, except after an unfinished last line such as a prompt."""
    ended, newline, last = text.rpartition("\n")
    ended += newline
    if " \n" in ended or ("\t" in ended and "\t\n" in ended):
        ended = "\n".join(line.rstrip(" \t") for line in ended.split("\n"))
    return ended + (last if last.strip(" \t") else "")
