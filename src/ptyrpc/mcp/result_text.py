"""The text of tool results. Each is short and has a size limit, and no hint is given twice."""

from collections.abc import Callable, Iterable, Sequence

from ptyrpc.client import Cause, ErrorReason, HeldCall, PtyrpcError, Reason, Session, WaitResult
from ptyrpc.client.descriptions import (
    counted,
    escape_controls,
    explain_sandbox,
    has_failed,
    leftovers_of,
    ports_of,
    refusal_of,
    runtime_of,
    state_of,
    stopped_of,
    text_of,
    wait_reason_of,
)
from ptyrpc.client.long_lines import Excerpt
from ptyrpc.mcp import arguments, handover_text
from ptyrpc.mcp.replies import Handover, Reply, Seen, exits_of
from ptyrpc.text import head_bytes, quoted, visible
from ptyrpc.v1.pty_service_pb2 import GetScreenResponse, ReadResponse

_LISTED_SESSIONS = 50
_TITLE_CHARACTERS = 100
_MATCH_CHARACTERS = 200

_SEARCH = 'search the output with pty_read, such as pattern="error|fail", ignore_case=true'
_WAIT_HINTS = {
    Reason.REASON_MATCH: "It is still running. pty_wait continues from here.",
    Reason.REASON_INPUT_WANTED: "Answer with pty_write. If it is still working, use pty_wait with "
    "a pattern.",
    Reason.REASON_IDLE: "Silence is not success. Use pty_wait with a pattern, or check pty_screen.",
    Reason.REASON_WAIT_EXPIRED: "Use pty_wait, or do other work: you will be told when it ends. "
    "Do not sleep or poll.",
}
_HOW_TO_ASK = 'run it again with sandbox="none" or a wider profile, which may need approval'
_BUSY_HINT = 'The shell is busy until this ends. pty_write with keys=["C-c"] interrupts it.'
PROMPT_HINT = "pty_run with this id runs a command in it."
_FULL_SCREEN_HINT = "This is its whole screen. Press keys with pty_write."
_OMITTED_HINT = "pty_read with that offset has the omitted lines."
_COLUMN_HINT = "To read the rest of a line that was cut, give column."
_ERROR_ADVICE: dict[str, str] = {
    ErrorReason.OWNER_QUOTA: "pty_list shows your sessions, and pty_kill ends one.",
    ErrorReason.SESSION_NOT_FOUND: "pty_list shows your sessions.",
    ErrorReason.NOT_RUNNING: "pty_read still has its output.",
    ErrorReason.NOT_A_SHELL: "Give pty_run no id, or type with pty_write.",
    ErrorReason.SERVER_TOO_OLD: "Tell the user. Meanwhile, run commands with pty_spawn, and wait "
    "for a pattern on one id at a time.",
    ErrorReason.BLOCKED: "Do not try to get around this; tell the user.",
}


def wait_result(
    result: WaitResult, seen: Seen, now: Handover, omitted: str = "", told: Handover | None = None
) -> Reply:
    """Describe why a wait ended and the output that it saw. Hints in `seen` are left out.

    `omitted` is output that the result lacks, and that may show what a sandbox has refused. If the
    wait was for a person, the text also says how the state `now` differs from `told`.
    """
    told = told or Handover()
    session, ended = result.session, result.session.HasField("exit")
    is_done = result.reason == Reason.REASON_COMMAND_DONE
    hints = [hint for hint in _hints(result, seen, now) if hint and hint not in seen.hints]
    output = fenced(text_of(result)) or ("" if is_done else "(no new output)")
    explanation = sandbox_note(result, seen, omitted)
    if ended or is_done:  # The exit code says more than that a prompt has gone.
        told = Handover("" if ended else told.controller)
    heading = joined(_heading(result, seen, told, now), handover_text.state(result, told, now))
    text = joined(heading, output, " ".join(hints), explanation)
    if session.sandbox and has_failed(result):
        hints.append(_HOW_TO_ASK)
    shown = Seen(result.position, ended, frozenset(hints))
    if is_done:
        shown |= Seen(commands=frozenset([result.command.number]), workdir=result.command.workdir)
    return Reply(text, {session.id: shown})


def _heading(result: WaitResult, seen: Seen, told: Handover, now: Handover) -> str:
    session, command, ended = result.session, result.command, result.session.HasField("exit")
    heading = f"{session.id}: {wait_reason_of(result)}"
    is_handed_back = told.needs_person and not now.needs_person
    if result.reason == Reason.REASON_COMMAND_DONE:
        heading = f"{session.id}: exit code {command.exit_code}"
        if command.workdir != (seen.workdir or session.workdir):
            heading += f", now in {visible(command.workdir)}"
    elif _is_at_prompt(result):
        heading = f"{session.id}: at its prompt"
    elif result.reason == Reason.REASON_WAIT_EXPIRED and is_handed_back:
        heading = f"{session.id}: still running"  # The wait ended because the person had finished.
    if result.alternate and not ended:
        heading += ", in a full-screen program"
    if result.reason == Reason.REASON_MATCH:
        heading += f": {escape_controls(result.line[:_MATCH_CHARACTERS])}"
    if result.stopped:
        heading += f"\nStopped: {visible(', '.join(result.stopped))}"
    if ended and result.reason != Reason.REASON_EXIT:
        heading += f"\nSince then: {state_of(session)}"
    return heading


def _is_at_prompt(result: WaitResult) -> bool:
    wants_input = result.reason == Reason.REASON_INPUT_WANTED and not result.secret
    return wants_input and result.session.shell and not result.HasField("command")


def _hints(result: WaitResult, seen: Seen, now: Handover) -> Iterable[str]:
    session = result.session
    if session.HasField("exit"):
        yield "" if seen.exit else exit_advice(session)
        if result.position < session.total_bytes:
            yield "pty_wait has the rest of its output."
    elif now.needs_person:
        pass  # `handover_text.advice` says what to do.
    elif _is_at_prompt(result):
        yield PROMPT_HINT
    elif result.alternate:
        yield _FULL_SCREEN_HINT
    elif result.reason == Reason.REASON_LISTENING and result.HasField("command"):
        yield _BUSY_HINT
    else:
        yield _WAIT_HINTS.get(result.reason, "")
    if result.ports and result.reason != Reason.REASON_LISTENING:
        yield f"It listens on {ports_of(result.ports)}."
    yield note(stopped_of(result))
    if result.omitted_lines and not result.alternate:
        yield _OMITTED_HINT


def sandbox_note(result: WaitResult, seen: Seen, omitted: str = "") -> str:
    """Say what a sandbox has refused. After a failure, also say how to ask for more."""
    session = result.session
    if not (session.sandbox and has_failed(result)):
        refused = [c for c in session.refused_connections if c.destination in result.denials]
        return note("; ".join(map(refusal_of, refused)))
    since = result.command if result.reason == Reason.REASON_COMMAND_DONE else None
    lines = explain_sandbox(session, joined(result.text, omitted), _HOW_TO_ASK, since)
    # One line means that nothing points to the sandbox, as when a test fails.
    if len(lines) == 1 and _HOW_TO_ASK in seen.hints:
        return f"(in the sandbox {quoted(session.sandbox)})"
    return note("; ".join(lines))


def page(
    call: arguments.Read, read: ReadResponse, excerpts: Sequence[Excerpt], seen: Seen
) -> Reply:
    """Format the excerpts of a page as numbered lines, keeping as many as fit in the budget."""
    lines = [f"{excerpt.number}| {excerpt.marked()}" for excerpt in excerpts]
    count, budget, tail = 0, call.max_text_bytes, call.tail
    for line in reversed(lines) if tail else lines:
        if (budget := budget - len(line.encode()) - 1) < 0 and count:
            break
        count += 1
    session = read.session
    parts = [f"{session.id}: {state_of(session)}, {counted(read.total_lines, 'line')} in all"]
    shown = lines[len(lines) - count :] if tail else lines[:count]
    parts.append(fenced("\n".join(shown)) or ("(no match)" if call.pattern else "(no lines)"))
    if read.first_offset:
        parts.append(f"Lines before offset {read.first_offset} are no longer kept.")
    if count < len(lines) and tail:
        parts.append(f"Only the last {count} fit in one result.")
    elif count < len(lines):
        parts.append(f"There is more: go on with offset={read.lines[count].number - 1}.")
    elif read.has_more and not tail:
        parts.append(f"There is more: go on with offset={read.next_offset}.")
    hints = frozenset([_COLUMN_HINT] if any(each.truncated for each in excerpts) else [])
    text = joined(*parts, *(hints - seen.hints), untold_leftovers(session, seen))
    return Reply(text, {session.id: Seen(exit=session.HasField("exit"), hints=hints)})


def screen(session_id: str, shown: GetScreenResponse, budget: int) -> str:
    """Format a screen with its size and cursor position, cut to fit in one result."""
    text = escape_controls("\n".join(shown.lines))
    kept = head_bytes(text, budget)
    return joined(
        f"{session_id}: {shown.size.rows} rows by {shown.size.columns} columns, cursor at row "
        f"{shown.cursor.row + 1}, column {shown.cursor.column + 1}",
        fenced(kept) or "(blank)",
        "The rest of the screen does not fit in max_text_bytes." if kept != text else "",
    )


def listing(sessions: Sequence[Session], seen: Callable[[str], Seen]) -> Reply:
    """List the newest sessions, running ones last."""
    shown = sorted(sessions, key=lambda session: not session.HasField("exit"))[-_LISTED_SESSIONS:]
    hidden = len(sessions) - len(shown)
    text = joined(
        f"({counted(hidden, 'older session')} left out)" if hidden else "",
        *(joined(summary(each), untold_leftovers(each, seen(each.id))) for each in shown),
    )
    return Reply(text or "You have no sessions; pty_spawn starts one.", exits_of(shown))


def summary(session: Session) -> str:
    """Describe a session in one line."""
    title, lines = one_line(session.title), counted(session.total_lines, "line")
    text = f"{session.id} ({title}): {state_of(session)}, {runtime_of(session)}, {lines}"
    if session.controller:
        return f"{text}. {handover_text.has_control(session.controller, 'it')}."
    return text


def one_line(title: str) -> str:
    """Shorten a title or a script, and escape its newlines."""
    title = visible(title)
    return title if len(title) <= _TITLE_CHARACTERS else f"{title[:_TITLE_CHARACTERS]}..."


def untold_leftovers(session: Session, seen: Seen) -> str:
    """Name the processes that were ended with a session, unless its end has been told already."""
    return "" if seen.exit else note(leftovers_of(session))


def exit_advice(session: Session) -> str:
    if session.exit.cause == Cause.CAUSE_KILL:
        advice = "pty_read still has its output."
    elif session.shell:
        advice = "The shell itself has ended. pty_run with no id still works."
    elif session.exit.cause != Cause.CAUSE_FINISHED:
        advice = f"It did not finish. To see how far it got, {_SEARCH}."
    elif session.exit.code:
        advice = f"It failed. To find the cause, {_SEARCH}."
    else:
        advice = "It has finished."
    return joined(advice, note(leftovers_of(session)))


def held(session_id: str, description: str) -> str:
    return (
        f"{session_id}: held for approval\n{note(description)}\nAsk the user to answer it. Do not "
        "approve it yourself, and do not repeat the call: it goes on once it is approved, and you "
        "will be told. pty_wait with this id waits for that, and pty_kill withdraws it."
    )


def held_connection(call: HeldCall, description: str) -> Reply:
    """Tell of a sandboxed command that cannot connect until an approver has answered."""
    text = (
        f"{call.session_id}: a connection out of the sandbox is held for approval\n"
        f"{note(description)}\nAsk the user to answer it, and do not approve it yourself. The "
        "command runs on, and pty_wait waits for it."
    )
    return Reply(text, {call.session_id: Seen(hints=frozenset([call.ask_id]))})


def busy(session_id: str, script: str) -> str:
    return (
        f"Nothing was run, because {session_id} is busy with {quoted(script)} "
        '(SHELL_BUSY). Wait with pty_wait, type into it with pty_write (keys=["C-c"] interrupts), '
        "or use pty_spawn."
    )


def refusal(error: PtyrpcError) -> str:
    """Describe a failed call, with advice if its reason has any."""
    return f"{visible(str(error))}. {_ERROR_ADVICE.get(error.reason, '')}".strip()


def fenced(output: str) -> str:
    """Wrap a program's output in <output> tags, so that it cannot be mistaken for ptyrpc's text."""
    if not output.strip():
        return ""
    return "<output>\n{}\n</output>".format(output.rstrip("\n").replace("</output", "<\\/output"))


def note(description: str) -> str:
    """Make a sentence of a description that is shared with the command line. "" stays empty."""
    return f"Note: {description}." if description else ""


def joined(*parts: str) -> str:
    """Put each part that is not empty on a line of its own."""
    return "\n".join(filter(None, parts))
