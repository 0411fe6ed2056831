"""PtyService's unary calls. Each becomes a method of both clients."""

import os
from collections.abc import Iterable, Mapping, Sequence

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.errors import NotFoundError, PtyrpcError, UnavailableError, ran_unconfined
from ptyrpc.client.feature_checks import require
from ptyrpc.client.requests import (
    Span,
    Until,
    build,
    condition,
    duration,
    invalid,
    new_request_id,
    size,
    spawn_request,
    strings,
)
from ptyrpc.client.settings import File
from ptyrpc.client.steps import (
    Backoff,
    Steps,
    Unary,
    acknowledge_exits,
    by_node,
    paged,
    pin_node,
    retried,
    server_info,
)
from ptyrpc.names import node_of
from ptyrpc.text import quoted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Mode, Session, Status, Stream
from ptyrpc.v1.wait_pb2 import ShellCommand, WaitResult


def spawn(
    client: BaseClient,
    command: File = "",
    *args: File,
    description: str = "",
    title: str = "",
    workdir: File = "",
    env: Mapping[str, str] | None = None,
    mode: Mode.ValueType = Mode.MODE_PTY,
    rows: int = 0,
    columns: int = 0,
    timeout: Span | None = None,
    notify_on_exit: bool = False,
    labels: Mapping[str, str] | None = None,
    wait: Until | None = None,
    request_id: str = "",
    inherited_env: Mapping[str, str] | None = None,
    project: File = "",
    stdin: bool = False,
    shell: bool = False,
    sandbox: str = "",
    default_sandbox: str = "",
) -> Steps[pb2.SpawnResponse]:
    """Start a command. No shell reads `command` or `args`.

    With `wait`, the call also waits for that condition, and the reply's `result` has the outcome.
    `inherited_env` is the part of your own environment that the command should see, and `project`
    is your project's directory. The server's config decides how much of them counts.

    With `MODE_PIPES`, `stdin` gives the command a pipe for `write` and `feed`. `shell` starts a
    shell for `run`, and `command` is then bash (the default) or zsh. `sandbox` names the profile
    that confines the command. `default_sandbox` applies if `sandbox` is empty, and makes any other
    profile need permission.
    """
    request = spawn_request(
        [command, *args],
        description=description,
        title=title,
        workdir=os.fspath(workdir),
        env=env,
        mode=mode,
        size=size(rows, columns) if rows or columns else None,
        timeout=duration("timeout", timeout),
        notify_on_exit=notify_on_exit,
        labels=labels,
        wait=condition(wait),
        request_id=request_id,
        inherited_env=inherited_env,
        project=os.fspath(project),
        stdin=stdin,
        shell=shell,
        sandbox=sandbox,
        default_sandbox=default_sandbox,
    )
    return (yield from send_spawn(client, request))


def send_spawn(
    client: BaseClient,
    request: pb2.SpawnRequest,
    late_replies: list[pb2.SpawnResponse] | None = None,
) -> Steps[pb2.SpawnResponse]:
    """Send a Spawn to the owner's node, and check that it got the sandbox that it asked for."""
    yield from pin_node(client, request)
    response: pb2.SpawnResponse = yield from retried(
        client, "Spawn", request, late_replies=late_replies
    )
    client._pin(node_of(response.session.id))
    profile = request.sandbox or request.default_sandbox
    if profile not in ("", "none") and not response.session.sandbox:
        # The server that took the Spawn is not the one that passed the feature check.
        try:
            yield from kill(client, response.session.id)
        except PtyrpcError as error:
            raise ran_unconfined(profile, response.session.id, killed=False) from error
        raise ran_unconfined(profile, response.session.id, killed=True)
    # Only a wait's result counts as delivering the exit. A quick command may have ended already,
    # but an application that did not wait still expects its exit notice.
    yield from acknowledge_exits(client, [response.result.session])
    return response


def write(
    client: BaseClient,
    session_id: str,
    data: str | bytes = "",
    *,
    keys: str | Sequence[str] = (),
    escaped: str = "",
    paste: bool = False,
    wait: Until | None = None,
    request_id: str = "",
    close_stdin: bool = False,
) -> Steps[pb2.WriteResponse]:
    """Send at most 64 KiB of input to a session's terminal, or to its `stdin` pipe.

    `data` is sent as it is, whereas `escaped` has its backslash escapes decoded first. The `keys`,
    such as "Enter" and "C-c", are sent after the text. `close_stdin` then closes the pipe.
    """
    request = build(
        pb2.WriteRequest,
        id=session_id,
        **{"text" if isinstance(data, str) else "raw_bytes": data},
        escaped=escaped,
        keys=strings(keys),
        paste=paste,
        close_stdin=close_stdin,
        wait=condition(wait),
        request_id=request_id or new_request_id(),
    )
    response: pb2.WriteResponse = yield from retried(client, "Write", request, session_id)
    yield from acknowledge_exits(client, [response.result.session])
    return response


def read(
    client: BaseClient,
    session_id: str,
    *,
    offset: int = 0,
    limit: int = 0,
    tail: bool = False,
    pattern: str = "",
    ignore_case: bool = False,
    context: int = 0,
    stream: Stream.ValueType = Stream.STREAM_UNSPECIFIED,
    column: int = 0,
) -> Steps[pb2.ReadResponse]:
    """Return a page of output as lines of clean text, or the lines that match `pattern`.

    If the reply has `has_more`, pass its `next_offset` as `offset` to get the next page. If a
    line is `truncated`, pass a higher `column` to get more of it.
    """
    request = build(
        pb2.ReadRequest,
        id=session_id,
        offset=offset,
        limit=limit,
        tail=tail,
        pattern=pattern,
        ignore_case=ignore_case,
        context=context,
        stream=stream,
        column=column,
    )
    response: pb2.ReadResponse = yield from retried(client, "Read", request, session_id)
    yield from acknowledge_exits(client, [response.session])
    return response


def wait(
    client: BaseClient, session_id: str, until: Until | None = None, *, position: int = 0
) -> Steps[WaitResult]:
    """Wait until the session meets `until`, looking at its output from `position` on.

    Without `until`, wait up to 30 seconds for the session to end.
    """
    wanted = condition(until or Until())
    request = build(pb2.WaitRequest, id=session_id, position=position, wait=wanted)
    response: pb2.WaitResponse = yield from retried(client, "Wait", request, session_id)
    yield from acknowledge_exits(client, [response.result.session])
    return response.result


def wait_any(
    client: BaseClient, targets: Mapping[str, int] | Iterable[str], until: Until | None = None
) -> Steps[WaitResult]:
    """Wait until any one of up to 64 sessions meets `until`. The result's `session` says which.

    `targets` holds session ids, or maps each id to the position from which its output counts.
    """
    positions = targets if isinstance(targets, Mapping) else dict.fromkeys(strings(targets), 0)
    request = build(
        pb2.WaitAnyRequest,
        targets=[build(pb2.WaitTarget, id=key, position=at) for key, at in positions.items()],
        wait=condition(until or Until()),
    )
    one_on_each_node = list({node_of(key): key for key in positions}.values())
    if len(one_on_each_node) > 1:
        first, second = map(quoted, one_on_each_node[:2])
        raise invalid(
            "targets", f"must be on one node, but {first} and {second} are not; wait on each node"
        )
    routing_id = next(iter(positions), "")
    response: pb2.WaitAnyResponse = yield from retried(client, "WaitAny", request, routing_id)
    yield from acknowledge_exits(client, [response.result.session])
    return response.result


def run(
    client: BaseClient,
    session_id: str,
    script: str,
    *,
    wait: Until | None = None,
    request_id: str = "",
) -> Steps[WaitResult]:
    """Run a script in a session that was spawned with `shell`, and wait for the script to end.

    The result's `text` is the output, and its `command` has the exit code and the directory. If
    `wait` ends first, as it does after 30 seconds by default, the script runs on. Wait for its end
    with `Until(command_done=True)`, from the result's `position`.
    """
    request = build(
        pb2.RunRequest,
        id=session_id,
        script=script,
        wait=condition(wait or Until()),
        request_id=request_id or new_request_id(),
    )
    response: pb2.RunResponse = yield from retried(client, "Run", request, session_id)
    yield from acknowledge_exits(client, [response.result.session])
    return response.result


def list_commands(client: BaseClient, session_id: str) -> Steps[list[ShellCommand]]:
    """Return a shell session's last 1,000 commands, oldest first."""
    request = build(pb2.ListCommandsRequest, id=session_id)
    return (yield from paged(client, "ListCommands", request, "commands", session_id))


def acknowledge(client: BaseClient, *session_ids: str) -> Steps[None]:
    """Discard these sessions' exit notices."""
    for ids in by_node(session_ids):
        yield from retried(client, "Acknowledge", build(pb2.AcknowledgeRequest, ids=ids), ids[0])


def list_sessions(
    client: BaseClient,
    *,
    statuses: Sequence[Status.ValueType] = (),
    labels: Mapping[str, str] | None = None,
    all_owners: bool = False,
) -> Steps[list[Session]]:
    """Return the owner's sessions that have one of `statuses` and all `labels`, oldest first."""
    request = build(pb2.ListRequest, statuses=statuses, labels=labels, all_owners=all_owners)
    sessions = yield from paged(client, "List", request, "sessions")
    yield from acknowledge_exits(client, sessions)
    return sessions


def get(client: BaseClient, session_id: str) -> Steps[Session]:
    """Return a session's current state."""
    request = build(pb2.GetRequest, id=session_id)
    response: pb2.GetResponse = yield from retried(client, "Get", request, session_id)
    yield from acknowledge_exits(client, [response.session])
    return response.session


def kill(client: BaseClient, session_id: str, *, cleanup: bool = False) -> Steps[pb2.KillResponse]:
    """End a session and all its processes. With `cleanup`, also remove it and its output.

    If a retry finds that an earlier attempt has already removed the session, the reply's `session`
    has only its id.
    """
    request, backoff = build(pb2.KillRequest, id=session_id, cleanup=cleanup), Backoff(client)
    may_be_removed = False
    while True:
        try:
            response: pb2.KillResponse = yield Unary("Kill", request, client._metadata(session_id))
        except UnavailableError as error:
            may_be_removed = cleanup
            yield backoff.after(error)
        except NotFoundError:
            if not may_be_removed:
                raise
            gone = Session(id=session_id)
            return pb2.KillResponse(session=gone, outcome=pb2.OUTCOME_ALREADY_ENDED)
        else:
            yield from acknowledge_exits(client, [response.session])
            return response


def resize(client: BaseClient, session_id: str, *, rows: int, columns: int) -> Steps[Session]:
    """Change the terminal's size. The program gets SIGWINCH."""
    request = build(pb2.ResizeRequest, id=session_id, size=size(rows, columns))
    response: pb2.ResizeResponse = yield from retried(client, "Resize", request, session_id)
    yield from acknowledge_exits(client, [response.session])
    return response.session


def signal(client: BaseClient, session_id: str, name: str) -> Steps[None]:
    """Send a signal such as "INT" to the foreground process group. It is sent at most once."""
    request = build(pb2.SignalRequest, id=session_id, signal=name)
    # Signal is not safe to repeat, so first retry a Get until the server is reachable.
    yield from retried(client, "Get", pb2.GetRequest(id=session_id), session_id)
    yield Unary("Signal", request, client._metadata(session_id))


def screen(client: BaseClient, session_id: str) -> Steps[pb2.GetScreenResponse]:
    """Return what the terminal shows now, or what it showed when the session ended."""
    request = build(pb2.GetScreenRequest, id=session_id)
    response: pb2.GetScreenResponse = yield from retried(client, "GetScreen", request, session_id)
    return response


def close_owner(client: BaseClient, *, keep_output: bool = False) -> Steps[None]:
    """End and remove the owner's sessions, exit notices and asks.

    The server then refuses this owner's spawns until its `retention` has passed. The exception is
    the owner "default", which can spawn again at once. With `keep_output`, the sessions end but
    stay readable until `retention` has passed.
    """
    request = build(pb2.CloseOwnerRequest, keep_output=keep_output)
    yield from pin_node(client, request)
    yield from retried(client, "CloseOwner", request)


def require_features(client: BaseClient, *names: str) -> Steps[None]:
    """Check that the server has every named feature.

    If one is missing, raise `FailedPreconditionError` with the reason `SERVER_TOO_OLD`. Each call
    asks the server again, because a server can be replaced while a client is connected.
    """
    if not all(isinstance(name, str) for name in names):
        raise invalid("names", 'must be separate strings, as in require_features("a", "b")')
    require((yield from server_info(client)), names)
