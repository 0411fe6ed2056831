"""TakeControl reserves a session's input for one caller, until its stream closes."""

import signal
import subprocess
import sys

import grpc
import pytest

from ptyrpc.v1 import session_pb2, wait_pb2
from tests.access.configs import principal, reload
from tests.harness import SHELL, error_info, refused, seconds

SMALL, LARGE = session_pb2.Size(rows=10, columns=50), session_pb2.Size(rows=50, columns=150)
RELEASED = wait_pb2.REASON_CONTROL_RELEASED


def take(api, session_id):
    """Take control, and return the stream and its token."""
    stream = api.TakeControl(id=session_id)
    return stream, next(stream).control_token


def until_released(api, session_id):
    result = api.wait(session_id, control_released=True)
    assert (result.reason, result.session.controller) == (RELEASED, "")
    return result.session


def release(api, session_id, stream):
    stream.cancel()
    return until_released(api, session_id)


def test_only_the_token_can_write_run_and_resize(api):
    shell = api.Spawn(shell=True, description="a test", size=SMALL).session.id
    stream = api.TakeControl(id=shell)
    first = next(stream)
    assert first.session.controller == api.Get(id=shell).session.controller == "local"
    calls = [
        (api.Resize, {"size": LARGE}),
        (api.Run, {"script": "stty size"}),
        (api.Write, {"text": "echo typed\n"}),
    ]
    for call, fields in calls:
        for wrong in ("", "wrong", "é"):
            with refused("SESSION_CONTROLLED", "local", "control_released") as caught:
                call(id=shell, control_token=wrong, **fields)
            assert error_info(caught.value).metadata["controller"] == "local"
        call(id=shell, control_token=first.control_token, **fields)
    with refused("SESSION_CONTROLLED"):
        take(api, shell)
    api.expect(shell, "^typed$")
    assert "50 150" in api.lines(shell)
    assert release(api, shell, stream).size == SMALL
    for call, fields in calls:
        with refused("CONTROL_ENDED"):
            call(id=shell, control_token=first.control_token, **fields)
    assert api.Run(id=shell, script="stty size").result.text.strip() == "10 50"


def test_a_token_is_for_one_session_one_principal_and_one_stream(serve):
    server = serve(principal("agent") + principal("other") + principal("ops", "admin"))
    agent, other, ops = (server.api("task", name) for name in ("agent", "other", "ops"))
    cat, second = agent.spawn("cat"), agent.spawn("cat")
    with refused("SESSION_NOT_FOUND"):
        take(other, cat)
    (stream, token), (second_stream, _) = take(ops, cat), take(ops, second)
    assert agent.List().sessions[0].controller == "ops"
    with refused("SESSION_CONTROLLED", "ops"):
        agent.Write(id=cat, text="x", control_token=token)
    with refused("SESSION_CONTROLLED"):
        ops.Write(id=second, text="x", control_token=token)
    ops.Write(id=cat, text="hello\n", control_token=token)
    assert ops.Resize(id=cat, size=LARGE, control_token=token).session.size == LARGE
    release(agent, cat, stream)
    stream, _ = take(ops, cat)
    with refused("SESSION_CONTROLLED"):
        ops.Write(id=cat, text="x", control_token=token)
    assert agent.expect(cat, "hello")
    assert second_stream.is_active()
    assert token not in server.log_file.read_text() + str(server.audit())


def test_a_principal_can_control_the_sessions_of_any_of_its_owners(server, api):
    cat, person = api.spawn("cat"), server.api("somebody-else")
    stream, token = take(person, cat)
    person.Write(id=cat, text="hello\n", control_token=token)
    api.expect(cat, "hello")
    release(api, cat, stream)
    with refused("SESSION_NOT_FOUND"):
        person.Write(id=cat, text="hello\n")


def test_every_kind_of_wait_can_wait_for_the_release(api):
    spawned = api.Spawn(command="cat", description="a test", wait={"control_released": True})
    assert spawned.result.reason == RELEASED
    cat = spawned.session.id
    stream, token = take(api, cat)
    wait = {"control_released": True}
    assert api.wait(cat, timeout=seconds(0.05), **wait).reason == wait_pb2.REASON_WAIT_EXPIRED
    calls = [
        api.Wait.future(id=cat, wait=wait),
        api.WaitAny.future(targets=[{"id": cat}], wait=wait),
        api.Write.future(id=cat, text="typed\n", control_token=token, wait=wait),
    ]
    api.expect(cat, "typed")
    assert not any(call.done() for call in calls)
    stream.cancel()
    assert [call.result().result.reason for call in calls] == [RELEASED] * 3


def test_a_repeated_request_gets_its_first_result_whoever_has_control(api):
    cat = api.spawn("cat")
    before = api.Write(id=cat, text="one\n", request_id="before")
    stream, token = take(api, cat)
    assert api.Write(id=cat, text="one\n", request_id="before") == before
    during = api.Write(id=cat, text="two\n", request_id="during", control_token=token)
    with refused("REQUEST_ID_REUSED"):
        api.Write(id=cat, text="other\n", request_id="during", control_token=token)
    release(api, cat, stream)
    assert api.Write(id=cat, text="two\n", request_id="during", control_token=token) == during
    api.Write(id=cat, keys=["C-d"])
    api.finish(cat)
    assert sorted(api.lines(cat)) == ["one", "one", "two", "two"]


def test_control_covers_the_closing_of_stdin(api):
    cat = api.spawn("cat", mode=session_pb2.MODE_PIPES, stdin=True)
    stream, token = take(api, cat)
    with refused("SESSION_CONTROLLED"):
        api.Write(id=cat, close_stdin=True)
    api.Write(id=cat, text="mine\n", close_stdin=True, control_token=token)
    assert (api.finish(cat).text, list(stream)) == ("mine\n", [])


def test_signal_and_kill_still_work_and_the_stream_ends_with_the_session(api):
    shell = api.prompt(*SHELL)
    stream, _ = take(api, shell)
    waiting = api.Wait.future(id=shell, wait={"control_released": True})
    api.Signal(id=shell, signal="INT")
    assert api.Kill(id=shell).session.controller == ""
    assert (list(stream), stream.code()) == ([], grpc.StatusCode.OK)
    assert waiting.result().result.reason == wait_pb2.REASON_EXIT
    with refused("NOT_RUNNING"):
        take(api, shell)


def test_the_stream_has_heartbeats_and_counts_against_the_quota(serve):
    api = serve("[server]\nheartbeat = 0.05\n[limits]\nstreams_per_principal = 1").api()
    cat, other = api.spawn("cat"), api.spawn("cat")
    stream, _ = take(api, cat)
    beat = next(stream)
    assert beat.HasField("heartbeat")
    assert not beat.control_token
    with refused("STREAM_QUOTA"):
        take(api, other)
    assert api.Get(id=other).session.controller == ""


def test_a_client_that_dies_releases_control(server, api):
    cat = api.spawn("cat", size=SMALL)
    program = (
        "import sys, grpc; from ptyrpc.v1 import pty_service_pb2 as m, pty_service_pb2_grpc as g\n"
        "stub = g.PtyServiceStub(grpc.insecure_channel(sys.argv[1]))\n"
        "for reply in stub.TakeControl(m.TakeControlRequest(id=sys.argv[2])):\n"
        "    print(reply.control_token, flush=True)"
    )
    command = [sys.executable, "-c", program, server.address, cat]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        try:
            api.Resize(id=cat, size=LARGE, control_token=client.stdout.readline().strip())
        finally:
            client.kill()
    assert until_released(api, cat).size == SMALL


def test_revoking_the_controller_releases_control(serve):
    server = serve(principal("agent") + principal("ops", "admin"))
    agent, ops = server.api(token="agent"), server.api(token="ops")
    cat = agent.spawn("cat", size=SMALL)
    stream, token = take(ops, cat)
    ops.Resize(id=cat, size=LARGE, control_token=token)
    reload(server, principal("agent") + principal("ops", "admin") + principal("new"))
    assert agent.Get(id=cat).session.controller == "ops"
    reload(server, principal("agent") + principal("ops", "user"))
    with refused("BAD_CREDENTIALS"):
        next(stream)
    assert until_released(agent, cat).size == SMALL
    entries = [e for e in server.audit() if e["action"].endswith("Control")]
    assert [(e["action"], e["principal"], e["session"], e["by"]) for e in entries] == [
        ("TakeControl", "ops", cat, "role"),
        ("ReleaseControl", "ops", cat, "server"),
    ]


@pytest.mark.parametrize("ending", ["stop", "drain", "crash"])
def test_control_ends_with_the_server_and_the_size_comes_back(serve, ending):
    server = serve('[server]\non_stop = "keep"')
    api = server.api()
    shell = api.prompt(*SHELL, size=SMALL)
    stream, token = take(api, shell)
    api.Resize(id=shell, size=LARGE, control_token=token)
    if ending == "drain":
        api.Drain(timeout=seconds(0.1))
        server.process.wait(60)
    else:
        server.stop(signal.SIGTERM if ending == "stop" else signal.SIGKILL)
    with pytest.raises(grpc.RpcError) as caught:
        next(stream)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
    api = server.start().api()
    with refused("CONTROL_ENDED"):
        api.Write(id=shell, text="x", control_token=token)
    result = api.type(shell, "stty size\n", pattern=r"^\d+ \d+$")
    assert (result.line, result.session.size, result.session.controller) == ("10 50", SMALL, "")
    # The size is given back only once.
    api.Resize(id=shell, size=LARGE)
    assert server.restart().api().type(shell, "stty size\n", pattern=r"^\d+ \d+$").line == "50 150"


def test_no_racing_write_or_resize_lands_after_the_token_is_sent(api):
    cat = api.prompt("sh", "-c", "stty -echo; cat", size=SMALL)
    racing = [api.Write.future(id=cat, text="agent\n") for _ in range(40)]
    racing += [api.Resize.future(id=cat, size={"rows": 11 + n, "columns": 50}) for n in range(10)]
    stream = api.TakeControl(id=cat)
    racing += [api.Write.future(id=cat, text="agent\n") for _ in range(40)]
    first = next(stream)
    api.Resize(id=cat, size=LARGE, control_token=first.control_token)
    api.Write(id=cat, text="person\n", control_token=first.control_token)
    errors = [call.exception() for call in racing]
    assert {error_info(error).reason for error in errors if error} <= {"SESSION_CONTROLLED"}
    assert release(api, cat, stream).size == first.session.size
    api.Write(id=cat, keys=["C-d"])
    api.finish(cat)
    typed = errors[:40].count(None) + errors[50:].count(None)
    assert api.lines(cat) == ["agent"] * typed + ["person"]
