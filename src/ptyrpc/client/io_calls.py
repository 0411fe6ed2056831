"""The calls on a session's input, output and terminal. Each becomes a method of both clients."""

from collections.abc import Iterable, Mapping, Sequence

from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.requests import (
    Until,
    build,
    condition,
    invalid,
    new_request_id,
    size,
    strings,
)
from ptyrpc.client.steps import (
    Steps,
    acknowledge_exits,
    paged,
    retried,
)
from ptyrpc.names import node_of
from ptyrpc.text import quoted
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1.session_pb2 import Session, Stream
from ptyrpc.v1.wait_pb2 import ShellCommand, WaitResult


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
    control_token: str = "",
) -> Steps[pb2.WriteResponse]:
    """Send at most 64 KiB of input to a session's terminal, or to its `stdin` pipe.

    `data` is sent as it is, whereas `escaped` has its backslash escapes decoded first. The `keys`,
    such as "Enter" and "C-c", are sent after the text. `close_stdin` then closes the pipe. While
    someone has control of the session, the call needs the `control_token` from `take_control`.
    """
    request = build(
        pb2.WriteRequest,
        id=session_id,
        **{"text" if isinstance(data, str) else "raw_bytes": data},
        escaped=escaped,
        keys=strings(keys),
        paste=paste,
        close_stdin=close_stdin,
        control_token=control_token,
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
    control_token: str = "",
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
        control_token=control_token,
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


def resize(
    client: BaseClient, session_id: str, *, rows: int, columns: int, control_token: str = ""
) -> Steps[Session]:
    """Change the terminal's size. The program gets SIGWINCH."""
    request = build(
        pb2.ResizeRequest, id=session_id, size=size(rows, columns), control_token=control_token
    )
    response: pb2.ResizeResponse = yield from retried(client, "Resize", request, session_id)
    yield from acknowledge_exits(client, [response.session])
    return response.session


def screen(client: BaseClient, session_id: str) -> Steps[pb2.GetScreenResponse]:
    """Return what the terminal shows now, or what it showed when the session ended."""
    request = build(pb2.GetScreenRequest, id=session_id)
    response: pb2.GetScreenResponse = yield from retried(client, "GetScreen", request, session_id)
    return response
