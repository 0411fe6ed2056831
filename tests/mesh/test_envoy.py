"""What the shipped Envoy config does for any client, seen through the bare stubs."""

import signal
import struct
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import grpc
import pytest

from ptyrpc.names import node_of
from ptyrpc.v1 import pty_service_pb2 as pb2
from ptyrpc.v1 import wait_pb2
from tests.harness import Api, eventually, refused, seconds
from tests.mesh.envoy import NODES, Mesh, replace_once

# One worker runs all of these, so that the shared meshes start once.
pytestmark = pytest.mark.xdist_group("envoy")

FIRST, SECOND, ABSENT = NODES
ENVOYS_DEFAULT_ROUTE_TIMEOUT = 15
HEARTBEAT = 0.25


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("envoy")) as shared:
        yield shared.start(FIRST, SECOND)


@pytest.fixture(scope="module", autouse=True)
def quiet(tmp_path_factory):
    """Calls that carry no data, on every route, for the last test of this file.

    That test needs them to be older than Envoy's time-outs, so they are opened before the others.
    """
    with Mesh(tmp_path_factory.mktemp("quiet"), f'server.heartbeat = "{HEARTBEAT}s"') as mesh:
        mesh.config = replace_once(mesh.config, "idle_timeout: 300s", "idle_timeout: 3s")
        mesh.nodes[SECOND].config_file.write_text('server.heartbeat = "1h"')
        mesh.start(FIRST, SECOND)
        owner = next(o for o in map(str, range(50)) if mesh.api(o).GetServerInfo().node == FIRST)
        apis = [mesh.api(owner), mesh.api(owner, FIRST)]
        session_id = apis[0].spawn("head", "-n1")
        call = {"id": session_id, "deadline": 600}
        yield SimpleNamespace(
            mesh=mesh,
            api=apis[0],
            session_id=session_id,
            watches=[api.Watch(**call) for api in apis],
            waits=[api.Wait.future(**call, wait={"timeout": seconds(600)}) for api in apis],
            without_heartbeat=mesh.api(owner, SECOND).Watch(notices=True),
        )


def unavailable():
    return pytest.raises(
        grpc.RpcError, check=lambda error: error.code() == grpc.StatusCode.UNAVAILABLE
    )


def test_a_named_node_beats_the_owners_hash(mesh):
    for node in (FIRST, SECOND):
        session_id = mesh.api("roams", node).sh("echo here")
        assert node_of(session_id) == node
        assert mesh.api("roams", node).finish(session_id).text == "here\n"


def test_no_owner_and_no_node_hash_as_the_default_owner(mesh):
    home = mesh.api("default").GetServerInfo().node
    for metadata in ([], [("ptyrpc-owner", "")], [("ptyrpc-node", "")]):
        api = Api(mesh.channel(), metadata=metadata)
        assert {api.GetServerInfo().node for _ in range(12)} == {home}


@pytest.mark.parametrize("node", [ABSENT, "ptyrpc-9", "ready", "PTYRPC-0", f"{FIRST},{SECOND}"])
def test_a_call_for_a_dead_or_unknown_node_reaches_no_other(mesh, node):
    with unavailable():
        mesh.api("astray", node).spawn("true")
    with unavailable():
        next(mesh.api("astray", node).Watch(notices=True))
    assert [mesh.api("astray", live).ids() for live in (FIRST, SECOND)] == [[], []]


def test_an_id_sent_to_the_wrong_node_is_refused_with_its_details(mesh):
    session_id = mesh.api("lost", FIRST).spawn("true")
    with refused("WRONG_NODE", FIRST):
        mesh.api("lost", SECOND).Get(id=session_id)


def test_a_caller_cannot_turn_retries_on(mesh):
    retry = [("x-envoy-retry-on", "5xx,connect-failure"), ("x-envoy-max-retries", "3")]
    with unavailable():
        Api(mesh.channel(), metadata=[("ptyrpc-node", ABSENT), *retry]).GetServerInfo()
    assert mesh.stat("cluster.named.upstream_rq_retry") == 0


def test_watchers_that_stop_reading_stall_nobody(mesh):
    api = mesh.api("flood", FIRST)
    session_id = api.sh("yes $(printf %099d 0) | head -c 48M", mode="MODE_PIPES")
    api.finish(session_id)
    paused = "cluster.named.upstream_flow_control_{}_reading_total"
    stalled = [mesh.api("flood", FIRST).Watch(id=session_id) for _ in range(4)]
    eventually(
        lambda: mesh.stat(paused.format("paused")) - mesh.stat(paused.format("resumed")) >= 4
    )
    output, _ = api.output(session_id, deadline=30)
    assert len(output) == 48 << 20
    assert all(watch.cancel() for watch in stalled)


def grpc_web(mesh, method, request, reply_type, headers):
    """Call over HTTP/1.1 as a browser does, and return the replies and the trailers."""
    message = request.SerializeToString()
    with closing(HTTPConnection(mesh.address, timeout=30)) as connection:
        connection.request(
            "POST",
            f"/ptyrpc.v1.PtyService/{method}",
            struct.pack(">BI", 0, len(message)) + message,
            {"content-type": "application/grpc-web+proto", "x-grpc-web": "1", **headers},
        )
        response = connection.getresponse()
        assert response.status == 200
        replies, trailers = [], dict(response.headers)
        while prefix := response.read(5):
            flags, length = struct.unpack(">BI", prefix)
            frame = response.read(length)
            if flags & 0x80:
                trailers = dict(line.split(":", 1) for line in frame.decode().splitlines())
            else:
                replies.append(reply_type.FromString(frame))
    return replies, trailers


def test_grpc_web_carries_calls_streams_and_errors(mesh):
    headers = {"ptyrpc-owner": "browser"}
    spawn = pb2.SpawnRequest(command="echo", args=["from the web"], description="a test")
    (reply,), trailers = grpc_web(mesh, "Spawn", spawn, pb2.SpawnResponse, headers)
    assert trailers["grpc-status"] == "0"

    headers["ptyrpc-node"] = node_of(reply.session.id)
    watch = pb2.WatchRequest(id=reply.session.id)
    events, trailers = grpc_web(mesh, "Watch", watch, pb2.WatchResponse, headers)
    assert b"".join(event.output.data for event in events) == b"from the web\r\n"
    assert events[-1].HasField("exit")
    assert trailers["grpc-status"] == "0"

    replies, trailers = grpc_web(mesh, "Get", pb2.GetRequest(), pb2.GetResponse, headers)
    assert (replies, trailers["grpc-status"]) == ([], "3")


def test_a_draining_node_keeps_its_callers_and_gets_no_new_owners(make_mesh):
    mesh = make_mesh().start(FIRST, SECOND)
    owners = [f"owner-{number}" for number in range(20)]
    assert {mesh.api(owner).GetServerInfo().node for owner in owners} == {FIRST, SECOND}
    api = mesh.api("staying", FIRST)
    session_id = api.spawn("head", "-n1")
    watch = api.Watch(id=session_id)
    watch.initial_metadata()

    mesh.nodes[FIRST].process.send_signal(signal.SIGUSR1)
    mesh.until_ready(SECOND)

    assert {node_of(mesh.api(owner).spawn("true")) for owner in owners} == {SECOND}
    with refused("DRAINING"):
        api.spawn("true")
    assert mesh.api("staying", SECOND).ids() == []
    api.Write(id=session_id, text="bye\n")
    assert b"".join(event.output.data for event in watch) == b"bye\r\n" * 2
    assert mesh.nodes[FIRST].process.wait(30) == 0


def test_quiet_calls_outlive_envoys_time_outs(quiet):
    for _ in range(int((ENVOYS_DEFAULT_ROUTE_TIMEOUT + 1) / HEARTBEAT)):
        assert [next(watch).WhichOneof("event") for watch in quiet.watches] == ["heartbeat"] * 2
    quiet.api.Write(id=quiet.session_id, text="done\n")

    for watch in quiet.watches:
        assert b"".join(event.output.data for event in watch) == b"done\r\n" * 2
    assert [wait.result().result.reason for wait in quiet.waits] == [wait_pb2.REASON_EXIT] * 2
    # Envoy closed the stream that had no heartbeat, so heartbeats are what kept the others open.
    assert quiet.without_heartbeat.done()
    assert quiet.mesh.stat("http.ptyrpc.downstream_rq_idle_timeout") == 1
