"""Sessions, results and asks as text and JSON. Nothing that they hold acts on a terminal."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ptyrpc.client import Ask, Cause, Reason, Session, Status, WaitResult
from ptyrpc.text import visible

# Controls but for tab and newline, and the marks that reorder text
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CAUSES = {
    Cause.CAUSE_TIMEOUT: "timed out",
    Cause.CAUSE_OWNER_CLOSED: "owner closed",
    Cause.CAUSE_SHUTDOWN: "server stopped",
    Cause.CAUSE_LOST: "lost",
}


def inert(output: str) -> str:
    """A program's clean text, with its layout kept."""
    return _ACTIVE.sub(lambda found: visible(found[0]), output)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def state_of(session: Session) -> str:
    """Such as "running", "exited 3", "exited 139 (SIGSEGV)" or "timed out"."""
    end = session.exit
    if session.status == Status.STATUS_EXITED:
        return f"exited {end.code}" + (f" ({end.signal})" if end.signal else "")
    if end.cause in _CAUSES:
        return _CAUSES[end.cause]
    known = session.status in Status.values()
    return Status.Name(session.status).removeprefix("STATUS_").lower() if known else "unknown"


def colour_of(session: Session) -> str:
    if not session.HasField("exit"):
        return "green"
    return "dim" if session.exit.code == 0 or session.exit.cause == Cause.CAUSE_KILL else "red"


def exit_status(session: Session) -> int:
    return session.exit.code if 0 <= session.exit.code < 256 else 1


def runtime_of(session: Session) -> str:
    end = session.end_time.ToNanoseconds() or time.time_ns()
    minutes, seconds = divmod(max(end - session.create_time.ToNanoseconds(), 0) // 10**9, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def why_stopped(result: WaitResult) -> str:
    if result.reason == Reason.REASON_EXIT:
        return state_of(result.session)
    return {
        Reason.REASON_MATCH: "matched",
        Reason.REASON_IDLE: "quiet",
        Reason.REASON_INPUT_WANTED: f"waiting for {'a password' if result.secret else 'input'}",
        Reason.REASON_WAIT_EXPIRED: "still running when the wait ran out",
    }.get(result.reason, "stopped waiting")


def text_of(result: WaitResult) -> str:
    """A wait's text, with a line wherever some of it is missing."""
    lines = inert(result.text).split("\n")
    if result.omitted_lines:
        omitted = counted(result.omitted_lines, "line")
        lines.insert(result.head_lines, f"[{omitted} omitted, from offset {result.omitted_offset}]")
    if result.dropped_bytes:
        lines.insert(0, f"[{counted(result.dropped_bytes, 'byte')} no longer kept]")
    return "\n".join(lines)


def describe_ask(ask: Ask) -> list[str]:
    """Lines that hold everything an approver should weigh, uncut."""
    facts = [
        *((ask.action, resource) for resource in ask.resources),
        ("command", "" if ask.action == "spawn" else ask.command),
        ("workdir", ask.workdir),
        ("purpose", ask.description),
        ("labels", ", ".join(f"{name}={value}" for name, value in sorted(ask.labels.items()))),
        ("note", ask.message),
    ]
    lines = [f"{ask.id} from {ask.principal}, owner {ask.owner}"]
    lines += [f"  {name}: {value}" for name, value in facts if value or name == ask.action]
    return [visible(line) for line in lines]


def print_json(document: Any) -> None:
    """One line of ASCII. Messages take protobuf's JSON form, with the API's own field names."""
    print(json.dumps(document, default=_as_dict), flush=True)


def _as_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        unquote_int64_if_possible=True,
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | tuple[str, str]]]) -> None:
    """A cell is text, or text and its style. Only a terminal's width wraps the last column."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(name, no_wrap=name != headings[-1], overflow="fold") for name in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        cells = ((cell, "") if isinstance(cell, str) else cell for cell in row)
        table.add_row(*(Text(visible(text), style) for text, style in cells))
    console = Console(width=None if sys.stdout.isatty() else 1_000_000)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
