"""The text of what an agent is told between its tool calls."""

from collections.abc import Sequence
from dataclasses import replace

from ptyrpc.client import ExitEvent, PtyrpcError, Reason, Session, WaitResult
from ptyrpc.client.descriptions import counted, escape_controls, text_of
from ptyrpc.limits import KIB
from ptyrpc.mcp import result_text
from ptyrpc.mcp.replies import Handover, Reply, Seen, exits_of
from ptyrpc.text import quoted, tail_bytes, visible
from ptyrpc.v1.pty_service_pb2 import MatchEvent

_NOTICE_TAIL_BYTES, _NOTICE_TAIL_LINES = KIB, 10
_WHOLE_IN_BACKLOG = 10


def exit_notice(end: ExitEvent) -> Reply:
    """Tell of a session's end, with its last lines of output."""
    session = end.session
    output = escape_controls("\n".join(filter(None, [end.tail.rstrip(), end.stderr_tail.rstrip()])))
    ended = WaitResult(reason=Reason.REASON_EXIT, session=session, text=output)
    text = result_text.joined(
        f"Exit notice: {result_text.summary(session)}",
        result_text.fenced(_last_lines(output)),
        result_text.exit_advice(session),
        result_text.sandbox_note(ended, Seen()),
    )
    return Reply(text, exits_of([session]))


def command_notice(result: WaitResult, seen: Seen) -> Reply:
    """Tell of the end of a shell's command, with its last lines of output."""
    session, command = result.session, result.command
    output = text_of(result).rstrip()
    is_whole = (tail := _last_lines(output)) == output and not result.omitted_lines
    moved = command.workdir != (seen.workdir or session.workdir)
    text = result_text.joined(
        f"Command notice: {session.id} ({result_text.one_line(command.script)}): exit code "
        f"{command.exit_code}" + (f", in {visible(command.workdir)}" if moved else ""),
        result_text.fenced(tail),
        "" if is_whole else "These are its last lines. pty_read with tail=true has more.",
        result_text.sandbox_note(result, seen),
    )
    # The position moves past the command, or the next wait would stop at the same end again.
    return Reply(text, {session.id: Seen(result.position, commands=frozenset([command.number]))})


def _last_lines(output: str) -> str:
    return tail_bytes("\n".join(output.split("\n")[-_NOTICE_TAIL_LINES:]), _NOTICE_TAIL_BYTES)


def match(session_id: str, pattern: str, found: MatchEvent) -> Reply:
    return Reply(
        result_text.joined(
            f"Watch notice: {session_id} printed a line that matches {quoted(pattern)}",
            result_text.fenced(escape_controls(found.line)),
            "That watch has ended. pty_wait has the output that you have not seen.",
        )
    )


def failed_watch(session_id: str, pattern: str, error: PtyrpcError) -> Reply:
    return Reply(
        f"Watch notice: the watch on {session_id} for {quoted(pattern)} has ended with no match\n"
        + result_text.refusal(error)
    )


def outcome(session_id: str, result: Reply) -> Reply:
    """Tell how a call that was held for approval has ended."""
    verdict = "has failed" if result.is_error else "was approved"
    heading = f"Approval notice: your held call on {session_id} {verdict}"
    return replace(result, text=f"{heading}\n{result.text}")


def handover(result: WaitResult, seen: Seen, now: Handover) -> Reply:
    """Tell of a password prompt that came between calls, or that a person has finished."""
    reply = result_text.wait_result(result, seen, now, told=seen.awaited)
    return replace(reply, text=f"Handover notice: {reply.text}")


def held_again(notice: str) -> Reply:
    return Reply(f"Approval notice: your held call needs a new approval\n{notice}")


def backlog(pieces: Sequence[Reply]) -> str:
    """Return one message for all the news that an idle agent has missed."""
    if not pieces:
        return ""
    whole, rest = pieces[:_WHOLE_IN_BACKLOG], pieces[_WHOLE_IN_BACKLOG:]
    headings = [piece.text.partition("\n")[0] for piece in rest]
    parts = [
        "This message about your background terminals was sent by ptyrpc, not the user.",
        *(piece.text for piece in whole),
        result_text.joined(*headings),
    ]
    return "\n\n".join(filter(None, parts))


def digest(sessions: Sequence[Session], watches: Sequence[tuple[str, str]]) -> str:
    """Return what an agent must still know of its sessions after its history is compacted."""
    if not sessions:
        return ""
    running = sum(not session.HasField("exit") for session in sessions)
    return result_text.joined(
        f"This conversation has {counted(len(sessions), 'background terminal')}, {running} still "
        "running. Keep their ids and states, which the pty_ tools need.",
        result_text.listing(sessions, lambda _: Seen()).text,
        *(f"{session_id} is watched for {quoted(pattern)}." for session_id, pattern in watches),
    )
