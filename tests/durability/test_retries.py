"""A Spawn or Write with a request id happens once, however it is retried."""

import os
import signal

import grpc
import pytest

from ptyrpc.limits import REMEMBERED_WRITES
from ptyrpc.v1 import session_pb2 as pb
from ptyrpc.v1 import wait_pb2
from tests.durability.support import (
    keeper_of,
    kill,
    reboot,
    session_folders,
    stop_launcher,
    until_gone,
)
from tests.harness import eventually, refused

SETTLED = {"input_wanted": True}


def counted(tally, **fields):
    """A Spawn that adds a line to `tally` each time that it runs."""
    args = ["-c", f"echo ran >>{tally}; echo up; exec cat"]
    return {"command": "sh", "args": args, "description": "a test", "request_id": "s", **fields}


def test_spawns_at_once_and_later_start_one_command(api, tmp_path):
    request = counted(tally := tmp_path / "tally")
    racing = [api.Spawn.future(**request) for _ in range(20)]
    (session_id,) = {spawn.result().session.id for spawn in racing}
    again = api.Spawn(**request, wait={"pattern": "up"})
    assert (again.session.id, again.result.reason) == (session_id, wait_pb2.REASON_MATCH)
    api.Kill(id=session_id)
    assert api.Spawn(**request).session.status == pb.STATUS_KILLED
    assert (api.ids(), tally.read_text()) == ([session_id], "ran\n")


def test_writes_at_once_and_later_are_typed_once(api):
    session_id = api.prompt("cat")
    api.type(session_id, "first\n")
    request = {"id": session_id, "text": "once", "keys": ["Enter"], "request_id": "w"}
    racing = [api.Write.future(**request) for _ in range(20)]
    assert {(w.result().position, w.result().bytes_written) for w in racing} == {(14, 5)}
    assert api.Write(**request, wait=SETTLED).result.text == "once\nonce\n"
    api.Kill(id=session_id)
    late = api.Write(**request, wait={})
    assert (late.position, late.result.reason) == (14, wait_pb2.REASON_EXIT)
    assert api.lines(session_id) == ["first", "first", "once", "once"]


def test_an_id_is_refused_with_other_content_and_is_its_owners_alone(api, server, tmp_path):
    request = counted(tmp_path / "tally")
    one, two = api.Spawn(**request).session.id, api.prompt("cat")
    api.Write(id=one, text="a", request_id="w")
    for call, fields in (
        (api.Spawn, request | {"env": {"A": "b"}}),
        (api.Spawn, request | {"request_id": "w"}),
        (api.Write, {"id": one, "text": "b", "request_id": "w"}),
        (api.Write, {"id": two, "text": "a", "request_id": "w"}),
    ):
        with refused("REQUEST_ID_REUSED"):
            call(**fields)
    other = server.api(f"{api.owner}-other")
    assert other.Spawn(**request).session.id != one
    other.CloseOwner()


def test_a_request_that_was_refused_may_be_tried_again(api, tmp_path):
    request = {"command": str(tmp_path / "late"), "description": "a test", "request_id": "s"}
    with refused("COMMAND_NOT_FOUND"):
        api.Spawn(**request)
    (tmp_path / "late").symlink_to("/bin/true")
    assert api.Spawn(**request, wait={}).session.status == pb.STATUS_EXITED


def test_the_last_1024_writes_are_known_through_a_crash_and_a_reboot(serve, tmp_path):
    server = serve()
    api, spawn = server.api(), counted(tally := tmp_path / "tally")
    session_id = api.Spawn(**spawn, wait=SETTLED).session.id

    def write(number, **fields):
        fields = {"text": f"{number}\n", **fields}
        return api.Write(id=session_id, request_id=f"w{number}", **fields).position

    positions = [write(number) for number in range(REMEMBERED_WRITES + 5)]
    size = api.wait(session_id, **SETTLED).session.total_bytes
    for interrupt in (lambda: None, server.restart, lambda: (reboot(server), server.start())):
        interrupt()
        api = server.api()
        for number in (5, 6, 600, REMEMBERED_WRITES - 1, REMEMBERED_WRITES + 4):
            assert write(number) == positions[number]
        with refused("REQUEST_ID_REUSED"):
            write(5, text="other")
        again = api.Spawn(**spawn, wait=SETTLED).session
        assert (again.id, again.total_bytes) == (session_id, size)
    with refused("NOT_RUNNING"):  # This request id has been forgotten, so the write is new.
        write(4)
    assert tally.read_text() == "ran\n"


def test_a_spawn_that_the_server_did_not_live_to_answer_runs_once(serve, tmp_path):
    server = serve()
    api, request = server.api(), counted(tally := tmp_path / "tally")
    launcher = stop_launcher(server)
    spawn = api.Spawn.future(**request)
    eventually(lambda: list(server.state_dir.glob("sessions/*/keeper.sock")))
    api.List()  # The server has now done all that it can without the launcher.
    server.crash()
    assert spawn.code() == grpc.StatusCode.UNAVAILABLE
    os.kill(launcher, signal.SIGCONT)

    api = server.start().api()
    session_id = api.Spawn(**request, wait=SETTLED).session.id
    assert (api.ids(), session_folders(server)) == ([session_id], {session_id})
    assert tally.read_text() == "ran\n"


def test_a_spawn_that_the_launcher_did_not_live_to_start_runs_once(serve, tmp_path):
    server = serve()
    launcher = stop_launcher(server)
    spawn = server.api().Spawn.future(**counted(tally := tmp_path / "tally"), wait=SETTLED)
    eventually(lambda: list(server.state_dir.glob("sessions/*/keeper.sock")))
    kill(launcher)
    assert (spawn.result().result.text, tally.read_text()) == ("up\n", "ran\n")


def test_a_write_that_waits_for_the_emulator_through_a_crash_is_typed_once(serve, tmp_path):
    server = serve()
    api = server.api()
    # Each escape sequence repeats a character 65,535 times, which keeps the emulator busy for as
    # long as the server takes to restart.
    costly = r"printf 'x\033[65535b%.0s' $(seq 1500); echo; echo up"
    session_id = api.sh(f"{costly}; exec cat >{tmp_path}/read")
    api.expect(session_id, "up$")
    request = {"id": session_id, "text": "once\n", "paste": True, "request_id": "w"}
    keeper = keeper_of(api, session_id)
    os.kill(keeper, signal.SIGSTOP)
    write = api.Write.future(**request)
    api.List()
    server.crash()
    assert write.code() == grpc.StatusCode.UNAVAILABLE
    os.kill(keeper, signal.SIGCONT)

    api = server.start().api()
    api.Write(**request)
    api.Write(id=session_id, keys=["C-d"], wait={})
    assert (tmp_path / "read").read_text() == "once\n"


@pytest.mark.parametrize("command", ["cat", "no-such-command"])
def test_a_cancelled_spawn_leaves_a_listed_session_or_nothing(serve, command):
    server = serve(
        "[limits]\nsessions_per_owner = 100\nrunning_sessions = 100\nrunning_per_principal = 100"
    )
    api = server.api()
    api.Kill(id=api.spawn("true"), cleanup=True)
    descriptors = server.descriptors()
    launcher = stop_launcher(server)
    halfway = api.Spawn.future(command=command, description="a test")
    eventually(lambda: session_folders(server))
    halfway.cancel()
    api.List()
    os.kill(launcher, signal.SIGCONT)
    for number in range(40):
        api.Spawn.future(number / 4000, command=command, description="a test").exception()

    def settled():
        ids, counted = api.ids(), api.GetServerInfo().usage.running_sessions
        return set(ids) == session_folders(server) and len(ids) == counted

    eventually(settled)
    sessions = api.List().sessions
    assert {session.pid for session in sessions} == set(server.processes("cat"))
    assert bool(sessions) == (command == "cat")
    api.CloseOwner()
    until_gone(*server.processes("ptyrpc-keeper"))
    assert not session_folders(server)
    eventually(lambda: server.descriptors() == descriptors)
