"""Short descriptions of sessions, wait results and asks, for people and agents to read.

The command line, the viewer and the MCP server share these, and they are not part of the SDK's
public API. Control characters are escaped, so printing the text cannot affect a terminal.
"""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from ptyrpc.client import Ask, Cause, Reason, Session, Status, WaitResult
from ptyrpc.text import visible

# Matches control characters other than tab and newline, and Unicode's bidirectional overrides.
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CAUSES = {
    Cause.CAUSE_TIMEOUT: "timed out",
    Cause.CAUSE_OWNER_CLOSED: "owner closed",
    Cause.CAUSE_SHUTDOWN: "server stopped",
    Cause.CAUSE_LOST: "lost",
}


def escape_controls(output: str) -> str:
    """Escape the control characters in a program's output, but keep its tabs and newlines."""
    return _CONTROL_CHARACTERS.sub(lambda found: visible(found[0]), output)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 line" or "3 lines"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def state_of(session: Session) -> str:
    """Return a session's state, such as "running", "exited 139 (SIGSEGV)" or "timed out"."""
    end = session.exit
    if session.status == Status.STATUS_EXITED:
        return f"exited {end.code}" + (f" ({end.signal})" if end.signal else "")
    if end.cause in _CAUSES:
        return _CAUSES[end.cause]
    known = session.status in Status.values()
    return Status.Name(session.status).removeprefix("STATUS_").lower() if known else "unknown"


def colour_of(session: Session) -> str:
    """Return the rich style in which to show a session's state."""
    if not session.HasField("exit"):
        return "green"
    return "dim" if session.exit.code == 0 or session.exit.cause == Cause.CAUSE_KILL else "red"


def runtime_of(session: Session) -> str:
    """Return how long a session has run, such as "7s", "2m05s" or "1h30m"."""
    end = session.end_time.ToNanoseconds() or time.time_ns()
    minutes, seconds = divmod(max(end - session.create_time.ToNanoseconds(), 0) // 10**9, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def wait_reason_of(result: WaitResult) -> str:
    """Return a few words that say why a wait ended."""
    if result.reason == Reason.REASON_EXIT:
        return state_of(result.session)
    return {
        Reason.REASON_MATCH: "matched",
        Reason.REASON_IDLE: "quiet",
        Reason.REASON_INPUT_WANTED: f"waiting for {'a password' if result.secret else 'input'}",
        Reason.REASON_WAIT_EXPIRED: "still running when the wait ran out",
    }.get(result.reason, "stopped waiting")


def text_of(result: WaitResult) -> str:
    """Return a wait's text, with a marker line wherever output was omitted or is no longer kept."""
    lines = escape_controls(result.text).split("\n")
    if result.omitted_lines:
        omitted = counted(result.omitted_lines, "line")
        lines.insert(result.head_lines, f"[{omitted} omitted, from offset {result.omitted_offset}]")
    if result.dropped_bytes:
        lines.insert(0, f"[{counted(result.dropped_bytes, 'byte')} no longer kept]")
    return "\n".join(lines)


def leftovers_of(session: Session) -> str:
    """Name the processes that outlived a session's command and were ended, or return ""."""
    if not (names := session.exit.leftovers):
        return ""
    were, them = ("was", "it") if len(names) == 1 else ("were", "each")
    ended = f"{_process_names(names)} outlived the command and {were} ended with the session"
    if session.exit.cause != Cause.CAUSE_FINISHED:
        return ended
    return f"{ended}; to keep {them} running, run {them} in the foreground of a session of its own"


def evicted_of(ids: Sequence[str]) -> str:
    """Name the ended sessions that a Spawn removed to make room, or return ""."""
    if not ids:
        return ""
    removed = "session and its output were" if len(ids) == 1 else "sessions and their output were"
    return f"to make room, {len(ids)} ended {removed} removed: {visible(', '.join(ids))}"


def stopped_of(result: WaitResult) -> str:
    """Name the processes that a signal has stopped, or return ""."""
    if not (names := result.stopped):
        return ""
    return (
        f"{_process_names(names)} {'is' if len(names) == 1 else 'are'} stopped by a signal, as "
        "happens after Ctrl-Z or when a background process uses the terminal, and will not go on "
        "until continued"
    )


def _process_names(names: Iterable[str]) -> str:
    """Return a list such as "node, sleep (3 processes)"."""
    return ", ".join(
        visible(name) + (f" ({count} processes)" if count > 1 else "")
        for name, count in Counter(names).items()
    )


def describe_ask(ask: Ask) -> list[str]:
    """Return lines with everything that an approver needs to judge an ask. Nothing is cut short."""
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
