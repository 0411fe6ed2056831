"""The last lines of an ended session, which its exit event carries."""

from typing import NamedTuple

from ptyrpc.limits import KIB
from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.output.log.view import LogView
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.text import tail_bytes

_LAST_LINE_CHARACTERS = 250
_TAIL_LINES, _TAIL_BYTES = 40, 8 * KIB
_STDERR_LINES, _STDERR_BYTES = 20, 4 * KIB
_NOT_BLANK = Pattern(r"\S")


class Summary(NamedTuple):
    """The fields are those of the proto message ExitEvent."""

    last_line: str = ""
    tail: str = ""
    stderr_tail: str = ""


async def summarize(scheduler: ScanScheduler, view: LogView, pipes: bool) -> Summary:
    async def texts(query: Query) -> list[str]:
        return [line.text for line in (await read_page(scheduler, view, query)).lines]

    tail = await texts(Query(_TAIL_LINES, tail=True, stream=STDOUT if pipes else TERMINAL))
    errors = await texts(Query(_STDERR_LINES, tail=True, stream=STDERR)) if pipes else []
    not_blank = [] if pipes else [line for line in tail if line.strip()]
    not_blank = not_blank or await texts(Query(1, tail=True, pattern=_NOT_BLANK))
    return Summary(
        not_blank[-1][:_LAST_LINE_CHARACTERS] if not_blank else "",
        _join(tail, _TAIL_BYTES),
        _join(errors, _STDERR_BYTES),
    )


def _join(lines: list[str], size: int) -> str:
    text = "\n".join(lines)
    kept = tail_bytes(text, size)
    return text if kept == text else kept.partition("\n")[2] or kept
