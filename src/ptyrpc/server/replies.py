"""Converting the server's own objects into the protobuf messages of replies."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ptyrpc.access.approvals import Approval
from ptyrpc.access.asks import Ask
from ptyrpc.limits import PAYLOAD_BYTES, Limits
from ptyrpc.output.search.match_follower import Match
from ptyrpc.output.summary import Summary
from ptyrpc.output.text.lines import Line
from ptyrpc.protocol.commands import ShellCommand
from ptyrpc.protocol.state import Cause, Screen, State
from ptyrpc.sessions.playhead import Resized
from ptyrpc.sessions.store.record import Snapshot
from ptyrpc.sessions.wait_outcome import WaitOutcome
from ptyrpc.sessions.watching import Gap, Output
from ptyrpc.text import head_bytes
from ptyrpc.v1 import permission_service_pb2 as permission_pb2
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2, wait_pb2

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_STREAMS = (session_pb2.STREAM_UNSPECIFIED, session_pb2.STREAM_STDOUT, session_pb2.STREAM_STDERR)

WATCH_HEARTBEAT = pb2.WatchResponse(heartbeat=session_pb2.Heartbeat())

_FINAL_STATUSES = {Cause.FINISHED: session_pb2.STATUS_EXITED, Cause.LOST: session_pb2.STATUS_LOST}


def status(state: State) -> session_pb2.Status.ValueType:
    if state.exit:
        return _FINAL_STATUSES.get(state.exit.cause, session_pb2.STATUS_KILLED)
    return session_pb2.STATUS_KILLING if state.killing else session_pb2.STATUS_RUNNING


def session(snapshot: Snapshot) -> session_pb2.Session:
    record, state, extent, refused, controller = snapshot
    message = session_pb2.Session(
        id=record.id,
        principal=record.principal,
        owner=record.owner,
        title=record.title,
        description=record.description,
        command=record.argv[0],
        args=record.argv[1:],
        workdir=record.workdir,
        labels=record.labels,
        mode=session_pb2.MODE_PIPES if record.pipes else session_pb2.MODE_PTY,
        size=None if record.pipes else session_pb2.Size(rows=state.rows, columns=state.columns),
        pid=state.pid,
        status=status(state),
        notify_on_exit=record.notify_on_exit,
        timeout=_duration(record.timeout) if record.timeout else None,
        create_time=_timestamp(record.create_time_ns),
        total_bytes=extent.total_bytes,
        total_lines=extent.total_lines,
        first_position=extent.first_position,
        stdin=record.stdin,
        shell=record.shell,
        sandbox=record.sandbox,
        sandbox_gaps=record.sandbox_gaps,
        controller=controller,
    )
    for each in refused:
        message.refused_connections.add(
            destination=each.destination, cause=each.cause, time=_timestamp(each.time_ns)
        )
    if end := state.exit:
        message.end_time.CopyFrom(_timestamp(end.time_ns))
        message.exit.CopyFrom(
            session_pb2.Exit(
                code=end.code,
                signal=end.signal,
                cause=session_pb2.Cause.Value(f"CAUSE_{end.cause}"),
                leftovers=end.leftovers,
                survivors=end.survivors,
                unsaved_bytes=end.unsaved_bytes,
            )
        )
    return message


def line(found: Line) -> pb2.Line:
    return pb2.Line(
        number=found.offset + 1,
        text=found.text,
        truncated=found.truncated,
        stream=_STREAMS[found.stream],
        match_column=found.match_column,
    )


def wait_result(
    outcome: WaitOutcome, snapshot: Snapshot, stopped: list[str]
) -> wait_pb2.WaitResult:
    return wait_pb2.WaitResult(
        reason=wait_pb2.Reason.Value(f"REASON_{outcome.stop.name}"),
        line=outcome.match.line if outcome.match else "",
        groups=outcome.match.groups if outcome.match else (),
        position=outcome.position,
        dropped_bytes=outcome.dropped_bytes,
        secret=outcome.secret,
        session=session(snapshot),
        alternate=outcome.alternate,
        stopped=stopped,
        ports=[wait_pb2.Port(**port._asdict()) for port in outcome.ports],
        command=shell_command(outcome.command) if outcome.command else None,
        **outcome.text._asdict(),
    )


def shell_command(command: ShellCommand) -> wait_pb2.ShellCommand:
    message = wait_pb2.ShellCommand(
        number=command.number,
        script=command.script,
        workdir=command.workdir,
        start_position=command.start_position,
        start_time=_timestamp(command.start_time_ns),
    )
    if end := command.end:
        message.exit_code, message.end_position = end.exit_code, end.position
        message.end_time.CopyFrom(_timestamp(end.time_ns))
    return message


def watch_event(event: Output | Resized | Gap | Match | None) -> pb2.WatchResponse:
    if isinstance(event, Output):
        response = pb2.WatchResponse()
        output = response.output  # Filling this in place avoids a copy of the data.
        output.position, output.data = event.position, event.data
        output.stream = _STREAMS[event.stream]
        if event.time_ns:
            output.time.FromNanoseconds(event.time_ns)
        if event.size:
            output.size.rows, output.size.columns = event.size
        return response
    if isinstance(event, Resized):
        size = session_pb2.Size(rows=event.size[0], columns=event.size[1])
        time = _timestamp(event.time_ns) if event.time_ns else None
        return pb2.WatchResponse(
            resize=pb2.ResizeEvent(position=event.position, size=size, time=time)
        )
    if isinstance(event, Gap):
        return pb2.WatchResponse(gap=pb2.GapEvent(start=event.start, end=event.end))
    return pb2.WatchResponse(match=pb2.MatchEvent(**event._asdict())) if event else WATCH_HEARTBEAT


def exit_event(snapshot: Snapshot, summary: Summary) -> pb2.WatchResponse:
    return pb2.WatchResponse(exit=pb2.ExitEvent(session=session(snapshot), **summary._asdict()))


def screen(shown: Screen) -> pb2.GetScreenResponse:
    message = pb2.GetScreenResponse(
        lines=shown.lines,
        cursor=pb2.Cursor(row=shown.cursor_row, column=shown.cursor_column),
        alternate=shown.alternate,
        size=session_pb2.Size(rows=shown.rows, columns=shown.columns),
        position=shown.position,
        # A drawing that could never fit is not copied whole, only to be dropped.
        ansi=shown.ansi[:PAYLOAD_BYTES],
    )
    if message.ByteSize() > PAYLOAD_BYTES:
        message.ansi, message.truncated = b"", True
        message.lines[:] = [head_bytes(text, PAYLOAD_BYTES // shown.rows) for text in shown.lines]
    return message


def limits(in_force: Limits) -> pb2.Limits:
    return pb2.Limits(**{**vars(in_force), "retention": _duration(in_force.retention)})


def ask(pending: Ask) -> permission_pb2.Ask:
    check = pending.check
    return permission_pb2.Ask(
        id=pending.id,
        principal=check.scope.principal,
        owner=check.scope.owner,
        action=check.action,
        resources=check.for_approvers(),
        command=check.command,
        workdir=check.workdir,
        description=check.description,
        labels=check.labels,
        message=pending.message,
        session_id=check.session_id,
        create_time=_timestamp(pending.create_time_ns),
        secret=check.has_hidden_text,
        call_id=pending.call_id,
        asks_in_call=pending.asks_in_call,
    )


def approval(stored: Approval) -> permission_pb2.Approval:
    return permission_pb2.Approval(
        id=stored.id,
        principal=stored.principal,
        action=stored.action,
        resources=stored.resources,
        patterns=stored.patterns,
        command=stored.command,
        approver=stored.approver,
        project=stored.project,
        create_time=_timestamp(stored.create_time_ns),
    )


def page(
    items: Iterable[tuple[int, T]],
    start_ns: int,
    convert: Callable[[T], M],
    most: int | None = None,
) -> tuple[list[M], str]:
    """Return one page of a list, oldest first, and the next page's token.

    Each item comes with its creation time. The page starts at the time `start_ns`, and a token is
    the time at which the next page starts.
    """
    messages: list[M] = []
    size = 0
    for created_ns, item in sorted(items, key=lambda pair: pair[0]):
        if created_ns >= start_ns:
            message = convert(item)
            size += message.ByteSize() + 8
            if messages and (size > PAYLOAD_BYTES or len(messages) == most):
                return messages, f"{created_ns:019d}"
            messages.append(message)
    return messages, ""


def _timestamp(nanoseconds: int) -> Timestamp:
    seconds, nanos = divmod(nanoseconds, 1_000_000_000)
    return Timestamp(seconds=seconds, nanos=nanos)


def _duration(span: float) -> Duration:
    seconds, micros = divmod(round(span * 1e6), 1_000_000)
    return Duration(seconds=seconds, nanos=1000 * micros)
