"""A launcher or a keeper that is stopped or stuck holds up no call for long."""

import os
import signal
import sys
from pathlib import Path

import pytest

from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.timeline import TIMELINE_FILE
from ptyrpc.protocol import messages
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import folder, keeper_of, launcher_of, stop_launcher, until_gone
from tests.harness import eventually, refused, seconds

STOPS_ITS_KEEPER = "trap '' TERM HUP; echo up; while :; do kill -STOP $PPID; done"


def test_case_56_a_stopped_launcher_holds_up_neither_a_spawn_nor_the_servers_stop(serve):
    server = serve()
    api = server.api()
    stop_launcher(server)
    assert api.run("echo one").text == "one\n"

    stop_launcher(server)
    folders = set(server.state_dir.glob("sessions/*"))
    spawn = api.Spawn.future(command="cat", description="a test")
    eventually(lambda: set(server.state_dir.glob("sessions/*")) - folders)
    assert server.stop() == 0
    assert spawn.code().name in ("OK", "UNAVAILABLE")
    eventually(lambda: not server.processes())


@pytest.mark.parametrize("sandbox", ["none", "read-only"])
def test_a_stopped_spare_keeper_and_its_child_are_resumed(serve, sandbox):
    server = serve()
    api = server.api()
    # A spare has a child only if the last command had a sandbox when the spare was forked.
    for _ in range(2):
        api.run("true", sandbox="read-only")
    eventually(lambda: len(server.processes("ptyrpc-spare")) == 2)
    for pid in server.processes("ptyrpc-spare"):
        os.kill(pid, signal.SIGSTOP)
    assert api.run("echo one", sandbox=sandbox).text == "one\n"


async def test_a_launcher_that_hangs_is_replaced(tmp_path, monkeypatch):
    hanging = tmp_path / "python"
    hanging.write_text(f"#!/bin/sh\necho $$ >{tmp_path}/pid\nexec sleep 300\n")
    hanging.chmod(0o700)
    launcher = LauncherClient(tmp_path / "scratch")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(hanging))
        launcher.start()
    try:
        job = messages.Replay(str(tmp_path), 1024, Extent(), 2, 10)
        # The first job goes down with the launcher, which tells its caller to try again.
        assert await launcher.run_job(job) is None
        assert (await launcher.run_job(job)).screen.lines == ["", ""]
    finally:
        launcher.close(timeout=20)
    until_gone(int((tmp_path / "pid").read_text()))


def test_a_keeper_on_a_hung_disk_holds_up_no_call_and_a_retry_types_once(serve):
    server = serve()
    api = server.api()
    stuck, killed = sessions = [api.prompt("sh", "-c", "echo up; exec cat") for _ in range(2)]
    resizes = []
    for session_id in sessions:
        # A resize makes the keeper open this file, and opening a pipe waits for a reader.
        os.mkfifo(folder(server, session_id) / f"{TIMELINE_FILE}.new")
        resizes.append(api.Resize.future(id=session_id, size={"rows": 5, "columns": 9}))
        wchan = Path(f"/proc/{keeper_of(api, session_id)}/wchan")
        eventually(lambda wchan=wchan: wchan.read_text() in ("wait_for_partner", "fifo_open"))
    command = api.Get(id=killed).session.pid
    kill, screen = api.Kill.future(id=killed), api.GetScreen.future(id=stuck)
    request = {"id": stuck, "text": "once\n", "request_id": "w"}
    for call in (lambda: api.Write(**request), lambda: api.Write(**request), resizes[0].result):
        with refused("KEEPER_UNRESPONSIVE"):
            call()
    assert screen.result().lines[0] == "up"

    pipe = (folder(server, stuck) / f"{TIMELINE_FILE}.new").rename(server.root / "pipe")
    pipe.read_bytes()
    api.expect(stuck, "once")
    eventually(lambda: not api.Write.future(**request).exception())
    api.type(stuck, "last\n")
    assert api.lines(stuck) == ["up", "once", "once", "last", "last"]

    assert kill.result().session.status == pb.STATUS_LOST
    until_gone(command)


def test_calls_resume_a_stopped_keeper_even_if_its_launcher_has_gone(serve):
    server = serve()
    api = server.api()
    write, screen, resize, closed = sessions = [api.prompt("cat") for _ in range(4)]
    os.kill(launcher_of(server), signal.SIGKILL)
    for session_id in sessions:
        os.kill(keeper_of(api, session_id), signal.SIGSTOP)
    typing = api.Write.future(id=write, text="hi\n", wait={"input_wanted": True})
    showing = api.GetScreen.future(id=screen)
    resizing = api.Resize.future(id=resize, size={"rows": 5, "columns": 9})
    assert typing.result().result.text == "hi\nhi\n"
    assert showing.result().size.rows == 40
    assert resizing.result().session.size.rows == 5
    api.CloseOwner(keep_output=True)
    assert api.Get(id=closed).session.exit.cause == pb.CAUSE_OWNER_CLOSED


def test_a_command_that_keeps_stopping_its_keeper_ends_with_its_real_status(api):
    killed = api.sh(STOPS_ITS_KEEPER)
    timed_out = api.sh(STOPS_ITS_KEEPER, timeout=seconds(1))
    ended = api.finish(timed_out).session.exit
    assert (ended.cause, ended.signal) == (pb.CAUSE_TIMEOUT, "SIGKILL")
    ended = api.Kill(id=killed).session.exit
    assert (ended.cause, ended.signal) == (pb.CAUSE_KILL, "SIGKILL")


def test_case_52_kill_does_not_wait_for_abandoned_screens(api):
    paint = r"print('\033[31mx\033[32my' * 499_999, end=''); input()"
    session_id = api.prompt(sys.executable, "-c", paint, size={"rows": 1000, "columns": 1000})
    for _ in range(100):
        api.GetScreen.future(0.01, id=session_id).exception()
    ended = api.Kill(id=session_id).session.exit
    assert (ended.cause, ended.signal) == (pb.CAUSE_KILL, "SIGTERM")
