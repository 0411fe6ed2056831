"""The clean text of a stretch of output, or its head and tail where it is too long."""

from typing import NamedTuple

from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.output.text.scanner import TimeBudget, scan
from ptyrpc.text import head_bytes, tail_bytes

_WIDEST_TAIL = 8 * MIB


class Excerpt(NamedTuple):
    text: str
    omitted_offset: int = 0
    omitted_lines: int = 0
    head_lines: int = 0


async def excerpt(view: LogView, start: int, end: int, budget: int, seconds: float) -> Excerpt:
    """The middle is never cleaned, so the cost follows the budget and not the output."""
    text, whole = await _text(view, start, end, budget, TimeBudget(seconds))
    if whole and len(text.encode()) <= budget:
        return Excerpt(text)

    head = head_bytes(text, budget // 2)
    head = head[: head.rfind("\n") + 1] or head[:-1]
    omitted_offset = view.locate(start)[0] + head.count("\n")
    if head and not head.endswith("\n"):
        head += "\n"
    floor = max(start, view.line_start(omitted_offset))
    tail, whole_lines = await _tail(view, floor, end, budget - len(head.encode()), seconds)
    stop = view.locate(end - 1)[0] + 1
    omitted_lines = stop - whole_lines - omitted_offset
    return Excerpt(head + tail, omitted_offset, omitted_lines, head.count("\n"))


def settled_end(view: LogView, start: int) -> int:
    """The end of the output, less any character or sequence that is still being written."""
    if view.final or not view.mid_line:
        return view.total_bytes
    near = max(view.first_position, view.total_bytes - 64 * KIB, view.line_start(view.ended_lines))
    return max(start, near + split_unfinished(view.read(near, view.total_bytes))[0])


async def _text(
    view: LogView, start: int, end: int, most: int, time_budget: TimeBudget
) -> tuple[str, bool]:
    """Clean text until it passes `most` characters, and whether that is all of it."""
    pieces: list[str] = []
    size, whole = 0, True
    async for block in scan(view, start, end, time_budget):
        ends_line = block.has_newline or (block.end < end and block.offset < view.ended_lines)
        pieces.append(block.text() + ("\n" if ends_line and not block.truncated else ""))
        size += len(pieces[-1])
        whole = not block.truncated and (block.end == end or not ends_line)
        if size > most or block.truncated:
            break
    return "".join(pieces), whole and (bool(pieces) or not time_budget.late)


async def _tail(view: LogView, floor: int, end: int, room: int, seconds: float) -> tuple[str, int]:
    """The end of the text within `room` bytes, and how many of its lines are whole."""
    time_budget = TimeBudget(seconds)
    text, begin, span = "", end, min(2 * room + KIB, MIB)
    while begin > floor and len(text.encode()) <= room and span <= _WIDEST_TAIL:
        earlier = max(floor, end - span)
        longer, whole = await _text(view, earlier, end, _WIDEST_TAIL, time_budget)
        if not whole:
            break
        text, begin, span = longer, earlier, span * 4
    tail = tail_bytes(text, room)
    if len(tail) < len(text) or begin > floor:
        rest = tail.partition("\n")[2]
        if not rest:
            return tail, 0
        tail = rest
    return tail, tail.count("\n") + (bool(tail) and not tail.endswith("\n"))
