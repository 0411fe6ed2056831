"""An owner's sessions end when it is closed or its lease runs out, and their output can be kept."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from ptyrpc.errors import Refusal
from ptyrpc.limits import KEPT_PER_PRINCIPAL
from ptyrpc.names import Scope
from ptyrpc.sessions.store.leases import Leases
from ptyrpc.v1 import session_pb2 as pb
from tests.access.configs import asks, permissions, principal, spawning
from tests.durability.disks import LimitedDisk
from tests.durability.support import QUICK_HEARTBEAT, noticed, session_folders
from tests.harness import ROOT, eventually, refused, seconds

CLIENT = """
import signal, sys, grpc
from ptyrpc.addresses import grpc_target
from ptyrpc.v1 import pty_service_pb2 as pb, pty_service_pb2_grpc as rpc
stub = rpc.PtyServiceStub(grpc.insecure_channel(grpc_target(sys.argv[1])))
request = pb.WatchRequest(notices=True, lease={"seconds": 1})
stream = stub.Watch(request, metadata=[("ptyrpc-owner", sys.argv[2])])
stream.initial_metadata()
print("holding", flush=True)
signal.pause()
"""


@contextmanager
def client_process(server, owner):
    """Another process, which holds a lease of one second."""
    command = [sys.executable, "-c", CLIENT, server.address, owner]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            assert process.stdout.readline() == b"holding\n"
            yield process
        finally:
            process.kill()


def hold(api, lease=None):
    """Open a notices stream, and return it once the server has taken it."""
    stream = api.Watch(notices=True, lease=lease and seconds(lease))
    stream.initial_metadata()
    return stream


def outlast_a_lease(server):
    """Return once a lease of one second, whose clock starts now, has run out."""
    witness = server.api("witness")
    session_id = witness.spawn("cat")
    hold(witness, 1).cancel()
    assert ended_with_owner(witness, session_id)


def ended_with_owner(api, session_id):
    return api.finish(session_id).session.exit.cause == pb.CAUSE_OWNER_CLOSED


def is_running(api, session_id):
    return api.Get(id=session_id).session.status == pb.STATUS_RUNNING


def lease_files(server):
    return list(server.state_dir.glob("leases/*.json"))


def test_kept_output_outlasts_restarts_until_a_plain_close(serve):
    server = serve(QUICK_HEARTBEAT)
    api = server.api("agent")
    ended = api.run("echo done", notify_on_exit=True).session.id
    running = api.prompt("sh", "-c", "echo working; cat", notify_on_exit=True)
    api.CloseOwner(keep_output=True)
    for _ in range(2):
        assert (api.lines(ended), api.lines(running)) == (["done"], ["working"])
        assert api.Get(id=running).session.exit.cause == pb.CAUSE_OWNER_CLOSED
        assert noticed(api) == []
        with refused("OWNER_CLOSED", "another owner"):
            api.spawn("true")
        api = server.restart().api("agent")
    # A released server removes the sessions of every owner that it finds in this folder.
    assert not list(server.state_dir.glob("closed-owners/*"))
    api.CloseOwner()
    assert (api.ids(), session_folders(server)) == ([], set())
    assert not list(server.state_dir.glob("kept-owners/*"))


def test_kept_output_goes_after_retention(serve):
    server = serve('[limits]\nretention = "300ms"')
    api = server.api("agent")
    api.spawn("cat")
    api.CloseOwner(keep_output=True)
    eventually(lambda: not api.ids() and not list(server.state_dir.glob("kept-owners/*")))


def test_the_next_server_completes_a_close_that_keeps_output(serve):
    server = serve(QUICK_HEARTBEAT)
    api = server.api("agent")
    session_id = api.prompt("sh", "-c", "echo working; cat", notify_on_exit=True)
    server.crash()
    # This leaves the state of a server that died between storing the close and acting on it.
    other = serve()
    other.api("agent").CloseOwner(keep_output=True)
    (other.state_dir / "kept-owners").rename(server.state_dir / "kept-owners")
    api = server.start().api("agent")
    assert ended_with_owner(api, session_id)
    assert (api.lines(session_id), noticed(api)) == (["working"], [])


def test_the_default_owner_keeps_its_output_and_stays_open(serve):
    server = serve(permissions("allow spawn cat"))
    api = server.api()
    first, held = api.spawn("cat"), spawning(api, "ls")
    asks(api)
    api.CloseOwner(keep_output=True)
    with refused("OWNER_CLOSED", "try again"):
        held.result()
    second = api.spawn("cat")
    api = server.restart().api()
    assert (ended_with_owner(api, first), is_running(api, second)) == (True, True)


def test_each_spawn_that_races_a_close_is_either_refused_or_ended_and_kept(api):
    calls = [spawning(api, "cat") for _ in range(5)]
    eventually(lambda: any(call.done() for call in calls))
    api.CloseOwner(keep_output=True)
    started = {call.result().session.id for call in calls if not call.exception()}
    causes = {session.id: session.exit.cause for session in api.List().sessions}
    assert started
    assert causes == dict.fromkeys(started, pb.CAUSE_OWNER_CLOSED)


def test_case_34_the_sessions_of_a_killed_client_end_after_its_lease(server, api):
    session_id = api.prompt("sh", "-c", "echo working; cat", notify_on_exit=True)
    with client_process(server, api.owner) as client:
        client.send_signal(signal.SIGSTOP)
        outlast_a_lease(server)
        assert is_running(api, session_id)
    assert ended_with_owner(api, session_id)
    assert api.lines(session_id) == ["working"]
    (entry,) = [e for e in server.audit() if (e.get("owner"), e["by"]) == (api.owner, "lease")]
    assert (entry["action"], entry["resources"]) == ("LeaseExpired", [session_id])

    # The lease is spent. An owner that comes back can spawn, and is told what it has lost.
    later = api.spawn("cat")
    stream = hold(api)
    assert next(stream).exit.session.id == session_id
    stream.cancel()
    outlast_a_lease(server)
    assert is_running(api, later)
    hold(api, 1).cancel()
    assert ended_with_owner(api, later)


def test_a_tcp_peer_that_falls_silent_counts_as_gone(serve):
    server = serve(QUICK_HEARTBEAT, listen="127.0.0.1:0", args=["--insecure"])
    api, healthy = server.api("agent"), server.api("healthy")
    session_id, spared, stream = api.spawn("cat"), healthy.spawn("cat"), hold(healthy, 1)
    with client_process(server, "agent") as client:
        client.send_signal(signal.SIGSTOP)
        assert ended_with_owner(api, session_id)
    assert (is_running(healthy, spared), stream.done()) == (True, False)


def test_any_notices_stream_holds_the_lease_and_the_latest_length_counts(server, api):
    session_id, plain = api.spawn("cat"), hold(api)
    hold(api, 3600).cancel()
    hold(api, 1).cancel()
    of_session = api.Watch(id=session_id)
    outlast_a_lease(server)
    assert is_running(api, session_id)
    plain.cancel()
    assert list(of_session)[-1].exit.session.exit.cause == pb.CAUSE_OWNER_CLOSED


def test_an_expiry_refuses_held_calls_and_spares_another_principals_owner(serve):
    people = principal("a") + principal("b", "user", "approver")
    server = serve(permissions("allow spawn cat") + people)
    a, b = server.api("same", "a"), server.api("same", "b")
    theirs, their_stream, held = b.spawn("cat"), hold(b), spawning(a, "ls")
    asks(b)
    hold(a, 1).cancel()
    with refused("OWNER_CLOSED", "lease"):
        held.result()
    assert (is_running(b, theirs), their_stream.done(), asks(b, 0)) == (True, False, [])
    eventually(lambda: not lease_files(server))


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGTERM])
def test_a_lease_survives_a_restart_and_does_not_run_meanwhile(serve, server, signum):
    leased = serve('[server]\non_stop = "keep"')
    api = leased.api("agent")
    session_id, stream = api.spawn("cat"), hold(api, 3)
    leased.stop(signum)
    for _ in range(3):
        outlast_a_lease(server)
    api = leased.start().api("agent")
    assert (stream.done(), is_running(api, session_id)) == (True, True)
    assert ended_with_owner(api, session_id)
    eventually(lambda: not lease_files(leased))


def test_a_lease_that_is_set_during_an_expiry_stays(server, api):
    stubborn = api.prompt("sh", "-c", "trap 'echo told' TERM HUP; while :; do read x; done")
    hold(api, 1).cancel()
    api.expect(stubborn, "told")
    stream, later = hold(api, 1), api.spawn("cat")
    assert ended_with_owner(api, stubborn)
    assert is_running(api, later)
    stream.cancel()
    assert ended_with_owner(api, later)


def test_a_damaged_lease_costs_only_itself_and_a_close_deletes_a_lease(serve):
    server = serve()
    owners = {name: server.api(name) for name in ("torn", "zero", "whole", "closed")}
    ids = {name: api.spawn("cat") for name, api in owners.items()}
    hold(owners["closed"], 3600).cancel()
    eventually(lambda: not owners["closed"].GetServerInfo().usage.streams)
    owners.pop("closed").CloseOwner(keep_output=True)
    streams = [hold(api, 1) for api in owners.values()]
    server.crash()
    files = {json.loads(path.read_text())["owner"]: path for path in lease_files(server)}
    assert (files.keys(), len(streams)) == (owners.keys(), 3)
    files["torn"].write_text("{")
    files["zero"].write_text(files["zero"].read_text().replace("1.0", "0.0"))
    server.start()
    assert ended_with_owner(server.api("whole"), ids["whole"])
    assert all(is_running(server.api(name), ids[name]) for name in ("torn", "zero"))
    assert len(server.logged("damaged record")) == 2


def test_leases_and_kept_output_work_on_a_full_disk():
    disk = LimitedDisk("")
    server = disk.server
    try:
        gone, staying, closing = map(server.start().api, ("gone", "staying", "closing"))
        expired, closed = gone.spawn("cat"), closing.spawn("cat")
        with disk.kept_full():
            stream = hold(staying, 1)
            hold(gone, 1).cancel()
            closing.CloseOwner(keep_output=True)
            assert ended_with_owner(gone, expired)
            assert ended_with_owner(closing, closed)
            assert not lease_files(server)
        (saved,) = eventually(lambda: lease_files(server))
        assert (json.loads(saved.read_text())["owner"], stream.done()) == ("staying", False)
    finally:
        server.close()


def test_at_the_limit_an_unused_lease_makes_way_and_one_in_use_never_does(tmp_path):
    leases = Leases(tmp_path / "leases")
    scopes = [Scope("a", str(number)) for number in range(KEPT_PER_PRINCIPAL)]
    for scope in scopes:
        leases.set(scope, 60, in_use=lambda _: True)
    with pytest.raises(Refusal, match="1000 leases in use"):
        leases.set(Scope("a", "new"), 60, in_use=lambda _: True)
    assert leases.set(Scope("a", "new"), 60, in_use=lambda scope: scope == scopes[0]) == scopes[1]
    assert leases.set(Scope("b", "new"), 60, in_use=lambda _: True) is None
    assert len(os.listdir(tmp_path / "leases")) == KEPT_PER_PRINCIPAL + 1


def test_a_bad_lease_is_refused(api):
    for fields, cause in (
        ({"id": api.spawn("cat"), "lease": seconds(5)}, "notices"),
        ({"lease": seconds(5)}, "notices"),
        ({"notices": True, "lease": seconds(0.5)}, "at least 1 s"),
        ({"notices": True, "lease": seconds(-1)}, "negative"),
        ({"notices": True, "lease": seconds(7 * 86_400 + 1)}, "604800"),
    ):
        with refused("INVALID_FIELD", "lease", cause):
            next(api.Watch(**fields))
