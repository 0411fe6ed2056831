"""The clean text of a range of output, cut to its head and tail if it is too long."""

from contextlib import nullcontext
from math import inf
from typing import NamedTuple

from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, TimeBudget
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.output.text.scanner import SMALL_BYTES, scan
from ptyrpc.text import head_bytes, tail_bytes

_WIDEST_TAIL = 8 * MIB


class Excerpt(NamedTuple):
    """A wait's text. The fields are those of the proto message WaitResult."""

    text: str
    omitted_offset: int = 0
    omitted_lines: int = 0
    head_lines: int = 0


async def excerpt(
    scheduler: ScanScheduler,
    view: LogView,
    start: int,
    end: int,
    budget: int,
    seconds: float,
    start_by: float = inf,
) -> Excerpt:
    """Return at most `budget` bytes of text, and spend at most `seconds` on each of head and tail.

    The middle is never cleaned, so the cost depends on the budget and not on the output's size.
    Large excerpts queue for memory. One that is still queueing at `start_by` omits every line.
    """
    scheduler = scheduler.of(view.principal)
    room = scheduler.large_scan(start_by) if end - start > SMALL_BYTES else nullcontext(True)
    async with room as has_room:
        if has_room:
            return await _excerpt(scheduler, view, start, end, budget, seconds)
    first = view.locate(start)[0]
    return Excerpt("", first, view.locate(end - 1)[0] + 1 - first)


async def _excerpt(
    scheduler: ScanScheduler, view: LogView, start: int, end: int, budget: int, seconds: float
) -> Excerpt:
    text, whole = await _text(view, start, end, budget, TimeBudget(scheduler, seconds))
    if whole and len(text.encode()) <= budget:
        return Excerpt(text)

    head = head_bytes(text, budget // 2)
    head = head[: head.rfind("\n") + 1] or head[:-1]
    omitted_offset = view.locate(start)[0] + head.count("\n")
    if head and not head.endswith("\n"):
        head += "\n"
    floor = max(start, view.line_start(omitted_offset))
    room = budget - len(head.encode())
    tail, whole_lines = await _tail(view, floor, end, room, TimeBudget(scheduler, seconds))
    stop = view.locate(end - 1)[0] + 1
    omitted_lines = stop - whole_lines - omitted_offset
    return Excerpt(head + tail, omitted_offset, omitted_lines, head.count("\n"))


def settled_end(view: LogView, start: int) -> int:
    """Return where the output ends, not counting a character or sequence that is half written."""
    if view.final or not view.mid_line:
        return view.total_bytes
    near = max(view.first_position, view.total_bytes - 64 * KIB, view.line_start(view.ended_lines))
    return max(start, near + split_unfinished(view.read(near, view.total_bytes))[0])


async def _text(
    view: LogView, start: int, end: int, most: int, time_budget: TimeBudget
) -> tuple[str, bool]:
    """Clean output until it passes `most` characters. Return them, and whether that is all."""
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


async def _tail(
    view: LogView, floor: int, end: int, room: int, time_budget: TimeBudget
) -> tuple[str, int]:
    """Return the last `room` bytes of the text, and how many whole lines they hold."""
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
