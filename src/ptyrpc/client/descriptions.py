"""Short descriptions of sessions and wait results, for people and agents to read.

The command line, the viewer and the MCP server share these, and they are not part of the SDK's
public API. Control characters are escaped, so printing the text cannot affect a terminal.
"""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from ptyrpc import limits
from ptyrpc.text import quoted, visible
from ptyrpc.v1.session_pb2 import Cause, RefusedConnection, Session, Status
from ptyrpc.v1.wait_pb2 import Port, Reason, ShellCommand, WaitResult

# Matches control characters other than tab and newline, and Unicode's bidirectional overrides.
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CAUSES = {
    Cause.CAUSE_TIMEOUT: "timed out",
    Cause.CAUSE_OWNER_CLOSED: "owner closed",
    Cause.CAUSE_SHUTDOWN: "server stopped",
    Cause.CAUSE_LOST: "lost",
}
# The kernel does not report what it refuses to a sandbox, so the only trace is the command's own
# message. These patterns are for Python and for RE2, and are matched without regard to case.
_REFUSED = (
    r"read-only file system|permission denied|operation not permitted|resource busy"
    r"|network is unreachable|could not resolve|failure in name resolution"
    r"|\b(EROFS|EACCES|EPERM|EBUSY|ENETUNREACH|EAI_AGAIN)\b"
)
# What a sandbox hides seems not to exist. That is mostly in /tmp, in /run and in dot files.
_OFTEN_HIDDEN = r"(/tmp/|/run/|/\.\w)"
_MISSING = r"(no such file|not a directory|directory nonexistent|can't cd|does not exist)"
_HIDDEN = rf"{_OFTEN_HIDDEN}.*{_MISSING}|{_MISSING}.*{_OFTEN_HIDDEN}"
REFUSAL_PATTERN = f"{_REFUSED}|{_HIDDEN}"
_BUILT_IN_PROFILES = {
    "read-only": "can write only to its temporary directory, and has no network",
    "workspace": (
        "can write only to the project (but not its git hooks or config) and its temporary "
        "directory, and reaches only the hosts that are allowed"
    ),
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
    return time_between(session.create_time, session.end_time)


def time_between(start: Timestamp, end: Timestamp) -> str:
    """Return the time from `start` to `end`, or until now if `end` is unset."""
    nanoseconds = (end.ToNanoseconds() or time.time_ns()) - start.ToNanoseconds()
    minutes, seconds = divmod(max(nanoseconds, 0) // 10**9, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def wait_reason_of(result: WaitResult) -> str:
    """Return a few words that say why a wait ended."""
    if result.reason == Reason.REASON_EXIT:
        return state_of(result.session)
    if result.reason == Reason.REASON_LISTENING:
        return f"listening on {ports_of(result.ports)}"
    if result.reason == Reason.REASON_COMMAND_DONE:
        return f"command {result.command.number} exited {result.command.exit_code}"
    return {
        Reason.REASON_MATCH: "matched",
        Reason.REASON_IDLE: "quiet",
        Reason.REASON_INPUT_WANTED: f"waiting for {'a password' if result.secret else 'input'}",
        Reason.REASON_CONTROL_RELEASED: "nobody has control",
        Reason.REASON_WAIT_EXPIRED: "still running when the wait ran out",
    }.get(result.reason, "stopped waiting")


def ports_of(ports: Iterable[Port]) -> str:
    """Return a list such as "127.0.0.1:3000, 127.0.0.1:41234 (port 80 in the sandbox)"."""
    return ", ".join(
        visible(port.address)
        + ("" if port.address.endswith(f":{port.port}") else f" (port {port.port} in the sandbox)")
        for port in ports
    )


def has_failed(result: WaitResult) -> bool:
    """Return whether a wait saw a shell's command, or the session's own, fail by itself."""
    if result.reason == Reason.REASON_COMMAND_DONE:
        return result.command.exit_code != 0
    end = result.session.exit
    return end.cause == Cause.CAUSE_FINISHED and end.code != 0


def explain_sandbox(
    session: Session, output: str, how_to_ask: str, since: ShellCommand | None = None
) -> list[str]:
    """Return lines that say which profile applied, what it refused, and how to ask for more.

    This is for a command that has failed. If the session has no sandbox, there are no lines.
    `output` is the command's output, or a part of it. `how_to_ask` completes "to ask for more, ".
    In a shell, connections that were refused before the command `since` began are left out.
    """
    if not session.sandbox:
        return []
    bounds = _BUILT_IN_PROFILES.get(session.sandbox)
    profile = f"the command ran in the sandbox {quoted(session.sandbox)}"
    began = since.start_time.ToNanoseconds() if since else 0
    refusals = [
        refusal_of(refused)
        for refused in session.refused_connections
        if refused.time.ToNanoseconds() >= began
    ]
    for line in (line[: limits.LINE_CHARACTERS].strip() for line in output.split("\n")):
        if re.search(REFUSAL_PATTERN, line, re.IGNORECASE):
            hidden = not re.search(_REFUSED, line, re.IGNORECASE)
            why = ", since it hides some files and has its own /tmp" * hidden
            refusals.append(f"the sandbox may be the cause of {quoted(line)}{why}")
            break
    if not refusals:
        return [f"{profile}, with no sign of a refusal; to ask for more, {how_to_ask}"]
    return [
        f"{profile}, where it {bounds}" if bounds else profile,
        *refusals,
        f"to ask for more, {how_to_ask}",
    ]


def refusal_of(refused: RefusedConnection) -> str:
    return visible(f"the sandbox refused a connection to {refused.destination}: {refused.cause}")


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
        "happens after Ctrl-Z or when a background process uses the terminal, and will not run "
        "until continued"
    )


def _process_names(names: Iterable[str]) -> str:
    """Return a list such as "node, sleep (3 processes)"."""
    return ", ".join(
        visible(name) + (f" ({count} processes)" if count > 1 else "")
        for name, count in Counter(names).items()
    )
