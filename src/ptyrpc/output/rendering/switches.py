"""Finding out from the log whether the alternate screen is showing at a position.

A "switch" is an escape sequence that enters or leaves the alternate screen. The searches here are
generators that yield None after each step, so that their caller can pause or give up.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ptyrpc.limits import KIB
from ptyrpc.output.log.view import LogView

MODE_SWITCH = rb"\x1b\[\?(?:[0-9]{0,5};){0,8}(?:47|1047|1049)(?:;[0-9]{0,5}){0,8}[hl]"
RESET = b"\x1bc"

_LONGEST_SWITCH = 128
_STEP_BYTES = 128 * KIB
_MODE_SWITCH = re.compile(MODE_SWITCH)
_LAST_MODE_SWITCH = re.compile(rb"(?s).*(" + MODE_SWITCH + rb")")
SWITCH = re.compile(MODE_SWITCH + b"|" + RESET)


class Span(NamedTuple):
    """Output that is all on one screen. It starts after a switch, or where the log starts."""

    start: int = 0
    end: int = 0
    # None if the log cannot tell, because the output that would have said so has been dropped.
    alternate: bool | None = False


class Switch(NamedTuple):
    start: int
    end: int
    sequence: bytes


def span_at(view: LogView, position: int, known: Span) -> Iterator[Span | None]:
    """Find the span that reaches `position`. Output in the `known` span is not searched again."""
    if known.start <= position <= known.end and known.alternate is not None:
        yield known
        return
    if position < known.start:
        known = Span()
    floor = max(known.end, view.first_position)
    found = known if floor == known.end else Span(floor, floor, None)
    for end in range(position, floor, -_STEP_BYTES):
        start = max(end - _STEP_BYTES, floor)
        start = max(start - _LONGEST_SWITCH, view.first_position)
        data = view.read(start, end)
        # Each test is slower than the one before it, and most output fails the first.
        if b"?" in data and _MODE_SWITCH.search(data) and (last := _LAST_MODE_SWITCH.match(data)):
            found = Span(start + last.end(), start + last.end(), last[1].endswith(b"h"))
            break
        yield None
    if found.alternate is not False:
        # A reset also leaves the alternate screen. It is slow to search for, and matters only now.
        limit = view.total_bytes if found.alternate is None else position
        for switch in switches(view, max(found.start, found.end - 1), limit):
            if switch and switch.end <= position:
                found = Span(switch.end, switch.end, False)
            elif switch:
                # A program leaves the alternate screen only if it has entered it.
                found = found._replace(alternate=switch.sequence.endswith(b"l"))
            if switch:
                break
            yield None
    yield found._replace(end=max(position, found.end))


def switches(view: LogView, start: int, end: int) -> Iterator[Switch | None]:
    """Find the switches between two positions, in order."""
    start = max(start, view.first_position)
    for step in range(start, end, _STEP_BYTES):
        data = view.read(step, min(step + _STEP_BYTES + _LONGEST_SWITCH, end))
        for found in SWITCH.finditer(data):
            if found.start() < _STEP_BYTES:
                yield Switch(step + found.start(), step + found.end(), found[0])
        yield None
