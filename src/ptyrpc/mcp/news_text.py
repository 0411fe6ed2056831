"""The text of what an agent is told between its tool calls."""

from collections.abc import Sequence
from dataclasses import replace

from ptyrpc.client import ExitEvent, PtyrpcError, Session
from ptyrpc.client.descriptions import counted, escape_controls
from ptyrpc.limits import KIB
from ptyrpc.mcp import result_text
from ptyrpc.mcp.replies import Reply, Seen, exits_of
from ptyrpc.text import quoted, tail_bytes
from ptyrpc.v1.pty_service_pb2 import MatchEvent

_NOTICE_TAIL_BYTES, _NOTICE_TAIL_LINES = KIB, 10
_WHOLE_IN_BACKLOG = 10


def exit_notice(end: ExitEvent) -> Reply:
    """Tell of a session's end, with its last lines of output."""
    tail = "\n".join(filter(None, [end.tail.rstrip(), end.stderr_tail.rstrip()]))
    tail = tail_bytes(
        escape_controls("\n".join(tail.split("\n")[-_NOTICE_TAIL_LINES:])), _NOTICE_TAIL_BYTES
    )
    text = result_text.joined(
        f"Exit notice: {result_text.summary(end.session)}",
        result_text.fenced(tail),
        result_text.exit_advice(end.session),
    )
    return Reply(text, exits_of([end.session]))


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


def backlog(pieces: Sequence[Reply]) -> str:
    """Return one message for all the news that an idle agent has missed."""
    if not pieces:
        return ""
    whole, rest = pieces[:_WHOLE_IN_BACKLOG], pieces[_WHOLE_IN_BACKLOG:]
    headings = [piece.text.partition("\n")[0] for piece in rest]
    parts = [
        "ptyrpc, and not the user, sent this message about your background terminals.",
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
