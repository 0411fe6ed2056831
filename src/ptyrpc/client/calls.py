"""The calls that start, list and end sessions. Each becomes a method of both clients."""

import os
from collections.abc import Mapping, Sequence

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
    size,
    spawn_request,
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
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Mode, Session, Status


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


def signal(client: BaseClient, session_id: str, name: str) -> Steps[None]:
    """Send a signal such as "INT" to the foreground process group. It is sent at most once."""
    request = build(pb2.SignalRequest, id=session_id, signal=name)
    # Signal is not safe to repeat, so first retry a Get until the server is reachable.
    yield from retried(client, "Get", pb2.GetRequest(id=session_id), session_id)
    yield Unary("Signal", request, client._metadata(session_id))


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
