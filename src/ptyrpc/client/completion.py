"""Running a command to its end in one call, in a session that is removed afterwards."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from ptyrpc import limits
from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.calls import get, send_spawn
from ptyrpc.client.errors import NotFoundError, PtyrpcError, UnavailableError, closed
from ptyrpc.client.feeding import feed_bytes
from ptyrpc.client.requests import Span, duration, input_bytes, invalid, size, spawn_request
from ptyrpc.client.settings import File
from ptyrpc.client.steps import LATE_REPLY_SECONDS, Background, Backoff, Pause, Steps, Unary
from ptyrpc.client.streams import ReconnectingStream
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Cause, Mode, Session, Stream

# How long a result or an interruption is delayed by a session that cannot be removed.
_REMOVE_SECONDS = 5.0


@dataclass(frozen=True, kw_only=True)
class Completed:
    """A command that has ended, with its output."""

    exit_code: int
    """The exit status, 128 plus a signal's number, or -1 if it is unknown."""
    stdout: bytes
    """The standard output, or with `MODE_PTY` everything that was written to the terminal."""
    stderr: bytes
    """The standard error. It is empty with `MODE_PTY`."""
    dropped_bytes: int
    """How much output is missing from `stdout` and `stderr`. If it is 0, they are whole."""
    timed_out: bool
    """Whether `timeout` ended the command."""
    session: Session
    """The session as it ended. It is no longer on the server."""


def run_to_end(
    client: BaseClient,
    command: File,
    *args: File,
    input: str | bytes | None = None,  # noqa: A002 (subprocess.run has the same name for it)
    max_output_bytes: int = 64 * limits.MIB,
    timeout: Span | None = None,
    workdir: File = "",
    env: Mapping[str, str] | None = None,
    inherited_env: Mapping[str, str] | None = None,
    project: File = "",
    sandbox: str = "",
    default_sandbox: str = "",
    mode: Mode.ValueType = Mode.MODE_PIPES,
    rows: int = 0,
    columns: int = 0,
    description: str = "",
    title: str = "",
    labels: Mapping[str, str] | None = None,
) -> Steps[Completed]:
    """Run a command to its end, however long it takes, and return its output and exit code.

    `input` is fed to its stdin, which is then closed. The first `max_output_bytes` of stdout, and
    as many of stderr, are kept. The other arguments are those of `spawn`. A command that fails is a
    result, and not an error. If this call is interrupted or fails, the command is killed.
    """
    mode = mode or Mode.MODE_PIPES
    content = b"" if input is None else input_bytes("input", input)
    if content and mode != Mode.MODE_PIPES:
        raise invalid("input", "needs MODE_PIPES, because a terminal would alter it")
    if not (isinstance(max_output_bytes, int) and max_output_bytes >= 0):
        raise invalid("max_output_bytes", f"is {max_output_bytes!r}, and must be an int, 0 or more")
    request = spawn_request(
        [command, *args],
        stdin=bool(content),
        timeout=duration("timeout", timeout),
        workdir=os.fspath(workdir),
        env=env,
        inherited_env=inherited_env,
        project=os.fspath(project),
        sandbox=sandbox,
        default_sandbox=default_sandbox,
        mode=mode,
        size=size(rows, columns) if rows or columns else None,
        description=description,
        title=title,
        labels=labels,
    )
    replies: list[pb2.SpawnResponse] = []
    try:
        session_id = yield from _start(client, request, replies)
        collector = _OutputCollector(client, session_id, max_output_bytes)
        # The server keeps only so much output, so it is collected while the input is being fed.
        yield from feed_bytes(client, session_id, content, request.stdin, collector.catch_up)
        completed = yield from collector.finish()
        if client._closing and completed.session.exit.cause == Cause.CAUSE_KILL:
            raise closed()
        return completed
    except GeneratorExit:
        replies.clear()  # Nothing runs this generator's steps any more.
        raise
    finally:
        if replies:
            yield Background(_remove(client, replies[0].session.id), awaited=True)


def _start(
    client: BaseClient, request: pb2.SpawnRequest, replies: list[pb2.SpawnResponse]
) -> Steps[str]:
    """Spawn a temporary session, and return its id. Even a late reply is added to `replies`."""
    client._temporary_spawns.add(request.request_id)
    try:
        if client._closing:
            raise closed()
        replies.append((yield from send_spawn(client, request, late_replies=replies)))
        return replies[0].session.id
    finally:
        client._temporary_sessions.update([reply.session.id for reply in replies])
        client._temporary_spawns.discard(request.request_id)


class _OutputCollector:
    """Reads a session's output from its start, and keeps the start of each stream."""

    def __init__(self, client: BaseClient, session_id: str, max_bytes: int) -> None:
        self._client, self._max_bytes = client, max_bytes
        self._request = pb2.WatchRequest(id=session_id)
        self._stream = ReconnectingStream(client, "Watch", self._request, session_id)
        self._stdout, self._stderr = bytearray(), bytearray()
        self._ended: Session | None = None

    def catch_up(self, position: int | None) -> Steps[None]:
        """Read up to `position`, or else to the present end. This never waits for the command."""
        if position is None:
            position = (yield from get(self._client, self._request.id)).total_bytes
        while self._ended is None and self._request.position < position:
            yield from self._read_event()

    def finish(self) -> Steps[Completed]:
        """Read until the session ends, and return the result."""
        while (session := self._ended) is None:
            yield from self._read_event()
        written = session.total_bytes + session.exit.unsaved_bytes
        return Completed(
            exit_code=session.exit.code,
            stdout=bytes(self._stdout),
            stderr=bytes(self._stderr),
            dropped_bytes=written - len(self._stdout) - len(self._stderr),
            timed_out=session.exit.cause == Cause.CAUSE_TIMEOUT,
            session=session,
        )

    def _read_event(self) -> Steps[None]:
        event = yield from self._stream.next()
        match event and event.WhichOneof("event"):
            case "output":
                data = event.output.data
                kept = self._stderr if event.output.stream == Stream.STREAM_STDERR else self._stdout
                kept += data[: self._max_bytes - len(kept)]
                self._request.position = event.output.position + len(data)
            case "gap":
                self._request.position = event.gap.end
            case "exit":
                self._ended = event.exit.session


def remove_temporary_sessions(client: BaseClient) -> Steps[None]:
    """Kill and remove the sessions of `run_to_end` that remain when a client is closed."""
    client._closing = True
    give_up_at = monotonic() + LATE_REPLY_SECONDS
    while client._temporary_spawns and monotonic() < give_up_at:
        yield Pause(0.01)
    for session_id in list(client._temporary_sessions):
        yield from _remove(client, session_id)


def _remove(client: BaseClient, session_id: str) -> Steps[None]:
    """Kill and remove a session. If that fails, closing the client tries again."""
    request = pb2.KillRequest(id=session_id, cleanup=True)
    backoff = Backoff(client, at_most=_REMOVE_SECONDS)
    with suppress(PtyrpcError):
        while session_id in client._temporary_sessions:
            try:
                with suppress(NotFoundError):
                    yield Unary("Kill", request, client._metadata(session_id), _REMOVE_SECONDS)
                client._temporary_sessions.discard(session_id)
            except UnavailableError as error:
                yield backoff.after(error)
