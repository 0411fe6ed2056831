"""The text of tool results. Each is short, has a size limit, and ends with what to do next."""

from ptyrpc.client import Cause, ErrorReason, ExitEvent, PtyrpcError, Reason, Session, WaitResult
from ptyrpc.client.descriptions import (
    counted,
    escape_controls,
    runtime_of,
    state_of,
    text_of,
    wait_reason_of,
)
from ptyrpc.limits import KIB
from ptyrpc.text import head_bytes, tail_bytes, visible
from ptyrpc.v1.pty_service_pb2 import GetScreenResponse, ReadResponse

TEXT_BYTES = 8 * KIB
LISTED_SESSIONS = 50
_PAGE_BYTES = 16 * KIB
_NOTICE_TAIL_BYTES, _NOTICE_TAIL_LINES = KIB, 10
_TITLE_CHARACTERS = 100

_SEARCH = 'search the output with pty_read, such as pattern="error|fail", ignore_case=true'
_WAIT_ADVICE = {
    Reason.REASON_MATCH: "It is still running. pty_wait goes on from here.",
    Reason.REASON_INPUT_WANTED: "Answer with pty_write. If it is only listening for keys while it "
    "works, use pty_wait with a pattern.",
    Reason.REASON_IDLE: "Silence is not success: pty_wait with a pattern, or check pty_screen.",
    Reason.REASON_WAIT_EXPIRED: "Use pty_wait, or do other work: a later result will report its "
    "end. Do not sleep or poll.",
}
_ERROR_ADVICE: dict[str, str] = {
    ErrorReason.OWNER_QUOTA: "pty_list shows your sessions, and pty_kill ends one.",
    ErrorReason.SESSION_NOT_FOUND: "pty_list shows your sessions.",
    ErrorReason.NOT_RUNNING: "pty_read still has its output.",
    ErrorReason.BLOCKED: "Do not try to get around this; tell the user.",
}


def wait_result(result: WaitResult) -> str:
    """Describe why a wait ended, the output that it saw, and what the agent should do next."""
    session = result.session
    heading = f"{session.id}: {wait_reason_of(result)}"
    if result.reason == Reason.REASON_MATCH:
        heading += f": {escape_controls(result.line[:200])}"
    if session.HasField("exit"):
        if result.reason != Reason.REASON_EXIT:
            heading += f"\nSince then: {state_of(session)}"
        advice = _exit_advice(session)
        if result.position < session.total_bytes:
            advice += " pty_wait has the rest of its output."
    elif result.secret:
        advice = "Ask the user; never guess a password."
    else:
        advice = _WAIT_ADVICE.get(result.reason, "")
    if result.omitted_lines:
        advice += f" pty_read with offset={result.omitted_offset} has the omitted lines."
    return f"{heading}\n{fenced(text_of(result)) or '(no new output)'}\n{advice}".strip()


def page(read: ReadResponse, searched: bool, tail: bool) -> str:
    """Format a Read response as numbered lines, keeping as many as fit in one result."""
    lines = [
        f"{line.number}| {escape_controls(line.text)}{' [line cut]' if line.truncated else ''}"
        for line in read.lines
    ]
    count, room = 0, _PAGE_BYTES
    for line in reversed(lines) if tail else lines:
        if (room := room - len(line.encode()) - 1) < 0 and count:
            break
        count += 1
    session = read.session
    parts = [f"{session.id}: {state_of(session)}, {counted(read.total_lines, 'line')} in all"]
    shown = lines[len(lines) - count :] if tail else lines[:count]
    parts.append(fenced("\n".join(shown)) or ("(no match)" if searched else "(no lines)"))
    if read.first_offset:
        parts.append(f"Lines before offset {read.first_offset} are no longer kept.")
    if count < len(lines) and tail:
        parts.append(f"Only the last {count} fit in one result.")
    elif count < len(lines):
        parts.append(f"There is more: go on with offset={read.lines[count].number - 1}.")
    elif read.has_more and not tail:
        parts.append(f"There is more: go on with offset={read.next_offset}.")
    return "\n".join(parts)


def screen(session_id: str, shown: GetScreenResponse) -> str:
    """Format a screen with its size and cursor position, cut to fit in one result."""
    text = escape_controls("\n".join(shown.lines))
    kept = head_bytes(text, _PAGE_BYTES)
    return (
        f"{session_id}: {shown.size.rows} rows by {shown.size.columns} columns, cursor at row "
        f"{shown.cursor.row + 1}, column {shown.cursor.column + 1}\n"
        + (fenced(kept) or "(blank)")
        + ("\nThe rest of the screen does not fit in one result." if kept != text else "")
    )


def summary(session: Session) -> str:
    """Describe a session in one line."""
    title = visible(session.title)
    title = title if len(title) <= _TITLE_CHARACTERS else f"{title[:_TITLE_CHARACTERS]}..."
    lines = counted(session.total_lines, "line")
    return f"{session.id} ({title}): {state_of(session)}, {runtime_of(session)}, {lines}"


def notice(end: ExitEvent) -> str:
    """Format an exit notice with the session's last lines of output."""
    tail = "\n".join(filter(None, [end.tail.rstrip(), end.stderr_tail.rstrip()]))
    tail = tail_bytes(
        escape_controls("\n".join(tail.split("\n")[-_NOTICE_TAIL_LINES:])), _NOTICE_TAIL_BYTES
    )
    parts = [f"Exit notice: {summary(end.session)}", fenced(tail), _exit_advice(end.session)]
    return "\n".join(filter(None, parts))


def refusal(error: PtyrpcError) -> str:
    """Describe a failed call, with advice if its reason has any."""
    return f"{visible(str(error))}. {_ERROR_ADVICE.get(error.reason, '')}".strip()


def fenced(output: str) -> str:
    """Wrap a program's output in <output> tags, so that it cannot be mistaken for ptyrpc's text."""
    if not output.strip():
        return ""
    return "<output>\n{}\n</output>".format(output.rstrip("\n").replace("</output", "<\\/output"))


def _exit_advice(session: Session) -> str:
    if session.exit.cause == Cause.CAUSE_KILL:
        return "pty_read still has its output."
    if session.exit.cause != Cause.CAUSE_FINISHED:
        return f"It did not finish. To see how far it got, {_SEARCH}."
    return f"It failed. To find the cause, {_SEARCH}." if session.exit.code else "It has finished."
