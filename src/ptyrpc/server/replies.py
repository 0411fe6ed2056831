"""From the server's own objects to the messages that clients get."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ptyrpc.access.approvals import Approval
from ptyrpc.access.asks import Ask
from ptyrpc.limits import PAYLOAD_BYTES, Limits
from ptyrpc.output.summary import Summary
from ptyrpc.output.text.lines import Line
from ptyrpc.protocol.state import Cause, Screen, State
from ptyrpc.sessions.store.record import Snapshot
from ptyrpc.sessions.waiting import Waited
from ptyrpc.text import head_bytes
from ptyrpc.v1 import permission_service_pb2 as permission_pb2
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import session_pb2, wait_pb2

T = TypeVar("T")
M = TypeVar("M", bound=Message)

STREAMS = (session_pb2.STREAM_UNSPECIFIED, session_pb2.STREAM_STDOUT, session_pb2.STREAM_STDERR)

_FINAL_STATUSES = {Cause.FINISHED: session_pb2.STATUS_EXITED, Cause.LOST: session_pb2.STATUS_LOST}


def status(state: State) -> session_pb2.Status.ValueType:
    if state.exit:
        return _FINAL_STATUSES.get(state.exit.cause, session_pb2.STATUS_KILLED)
    return session_pb2.STATUS_KILLING if state.killing else session_pb2.STATUS_RUNNING


def session(snapshot: Snapshot) -> session_pb2.Session:
    record, state, extent = snapshot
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
        stream=STREAMS[found.stream],
    )


def wait_result(waited: Waited, snapshot: Snapshot) -> wait_pb2.WaitResult:
    return wait_pb2.WaitResult(
        reason=wait_pb2.Reason.Value(f"REASON_{waited.stop.name}"),
        line=waited.found.line if waited.found else "",
        groups=waited.found.groups if waited.found else (),
        position=waited.position,
        dropped_bytes=waited.dropped_bytes,
        secret=waited.secret,
        session=session(snapshot),
        **waited.text._asdict(),
    )


def exit_event(snapshot: Snapshot, summary: Summary) -> pb2.WatchResponse:
    return pb2.WatchResponse(exit=pb2.ExitEvent(session=session(snapshot), **summary._asdict()))


def screen(shown: Screen) -> pb2.GetScreenResponse:
    message = pb2.GetScreenResponse(
        lines=shown.lines,
        cursor=pb2.Cursor(row=shown.cursor_row, column=shown.cursor_column),
        alternate=shown.alternate,
        size=session_pb2.Size(rows=shown.rows, columns=shown.columns),
        position=shown.position,
        ansi=shown.ansi,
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
        secret=check.secret,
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
        create_time=_timestamp(stored.create_time_ns),
    )


def page(
    items: Iterable[tuple[int, T]], token: str, convert: Callable[[T], M], most: int | None = None
) -> tuple[list[M], str]:
    """A page of items, each given with the time it was made, and the next page's token."""
    messages: list[M] = []
    size = 0
    for made_ns, item in sorted(items, key=lambda pair: pair[0]):
        if made_ns >= int(token or 0):
            message = convert(item)
            size += message.ByteSize() + 8
            if messages and (size > PAYLOAD_BYTES or len(messages) == most):
                return messages, f"{made_ns:019d}"
            messages.append(message)
    return messages, ""


def _timestamp(nanoseconds: int) -> Timestamp:
    seconds, nanos = divmod(nanoseconds, 1_000_000_000)
    return Timestamp(seconds=seconds, nanos=nanos)


def _duration(span: float) -> Duration:
    seconds, micros = divmod(round(span * 1e6), 1_000_000)
    return Duration(seconds=seconds, nanos=1000 * micros)
