"""The last lines of an ended session: enough to tell how it went."""

from typing import NamedTuple

from ptyrpc.limits import KIB
from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.output.log.view import LogView
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.text import tail_bytes

_LAST_LINE_CHARACTERS = 250
_TAIL_LINES, _TAIL_BYTES = 40, 8 * KIB
_STDERR_LINES, _STDERR_BYTES = 20, 4 * KIB
_NOT_BLANK = Pattern(r"\S")


class Summary(NamedTuple):
    last_line: str = ""
    tail: str = ""
    stderr_tail: str = ""


async def summarize(view: LogView, pipes: bool) -> Summary:
    tail = await _last(view, Query(_TAIL_LINES, tail=True, stream=STDOUT if pipes else TERMINAL))
    errors = await _last(view, Query(_STDERR_LINES, tail=True, stream=STDERR)) if pipes else []
    telling = [] if pipes else [line for line in tail if line.strip()]
    telling = telling or await _last(view, Query(1, tail=True, pattern=_NOT_BLANK))
    return Summary(
        telling[-1][:_LAST_LINE_CHARACTERS] if telling else "",
        _join(tail, _TAIL_BYTES),
        _join(errors, _STDERR_BYTES),
    )


async def _last(view: LogView, query: Query) -> list[str]:
    return [line.text for line in (await read_page(view, query)).lines]


def _join(lines: list[str], size: int) -> str:
    text = "\n".join(lines)
    kept = tail_bytes(text, size)
    return text if kept == text else kept.partition("\n")[2] or kept
