"""What a command starts with, and what happens when it cannot start."""

import getpass
import os
import sys

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import children_of, eventually, refused, seconds

MODES = [pb.MODE_PTY, pb.MODE_PIPES]
both_modes = pytest.mark.parametrize("mode", MODES, ids=["pty", "pipes"])


def script(path, text, mode=0o755):
    path.write_text(text)
    path.chmod(mode)
    return path


def test_a_session_describes_itself(api, server):
    session = api.Spawn(
        command="sh",
        args=["-c", "cat; echo 'a b'"],
        description="a demonstration",
        labels={"task": "demo"},
        timeout=seconds(90.5),
    ).session
    assert len(session.id) == 12
    assert int(session.id.removeprefix("pty_"), 16) >= 0
    assert (session.principal, session.owner) == ("local", api.owner)
    assert session.title == """sh -c 'cat; echo '"'"'a b'"'"''"""
    assert (session.command, session.workdir) == ("sh", str(server.project))
    assert (session.size.rows, session.size.columns, session.mode) == (40, 120, pb.MODE_PTY)
    assert session.timeout.ToTimedelta() == seconds(90.5)
    assert (session.status, dict(session.labels)) == (pb.STATUS_RUNNING, {"task": "demo"})
    assert session.pid in server.processes()
    assert not session.HasField("exit")
    assert api.Get(id=session.id).session == session


@both_modes
def test_only_the_base_environment_reaches_a_command(api, server, mode):
    text = api.finish(api.spawn("env", mode=mode, env={"PAGER": "more", "EXTRA": "é=1"})).text
    assert dict(line.split("=", 1) for line in text.splitlines()) == {
        "HOME": str(server.home),
        "USER": os.environ.get("USER") or getpass.getuser(),
        "LOGNAME": getpass.getuser(),
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "SHELL": "/bin/sh",
        "TERM": "xterm-256color",
        "PAGER": "more",
        "GIT_PAGER": "cat",
        "EXTRA": "é=1",
    }


def test_the_configs_env_lies_between_the_base_and_the_callers(serve):
    api = serve('[spawn]\nenv = { A = "config", B = "config", TERM = "dumb" }').api()
    assert api.run("echo $A $B $TERM", env={"B": "caller"}).text == "config caller dumb\n"


@both_modes
def test_a_command_inherits_no_signal_state_or_descriptor(serve, mode):
    ignoring = (
        "import os, signal, sys;"
        "[signal.signal(s, signal.SIG_IGN) for s in (1, 2, 3, 17, 20, 40)];"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2]);"
        "os.dup2(1, 40); os.execv(sys.argv[1], sys.argv[1:])"
    )
    api = serve(prefix=[sys.executable, "-c", ignoring]).api()
    status = api.finish(api.spawn("grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status", mode=mode))
    assert [int(line.split()[1], 16) for line in status.text.splitlines()] == [0, 0]
    waiting = api.Get(id=api.spawn("sleep", "30", mode=mode)).session
    eventually(lambda: sorted(os.listdir(f"/proc/{waiting.pid}/fd")) == ["0", "1", "2"])


def test_a_closed_pipe_ends_its_writer_quietly(api):
    assert api.run("yes | head -1").text == "y\n"


@both_modes
def test_argv_arrives_untouched(api, mode):
    args = ["", "a b", "$HOME", "*", "'", "é", "-n"]
    assert api.run("echo $0", mode=mode).text == "sh\n"
    printed = api.finish(api.spawn("printf", "[%s]", *args, mode=mode)).text
    assert printed == "".join(f"[{arg}]" for arg in args)


def test_the_terminal_has_its_size_and_utf8_input(api):
    text = api.run("stty -a; test -t 0 && echo >/dev/tty tty", size={"rows": 7}).text
    assert "rows 7; columns 120" in text
    assert " iutf8" in text
    assert text.endswith("tty\n")


def test_pipes_have_no_terminal_and_keep_streams_apart(api):
    result = api.run("cat; test -t 1 || echo out; printf err >&2", mode=pb.MODE_PIPES)
    session_id = result.session.id
    assert api.lines(session_id, stream=pb.STREAM_STDOUT) == ["out"]
    assert api.lines(session_id, stream=pb.STREAM_STDERR) == ["err"]
    assert not result.session.HasField("size")
    for call in (api.Write, api.GetScreen):
        with refused("NO_TERMINAL"):
            call(id=session_id)


@both_modes
def test_a_command_is_found_by_its_own_workdir_and_path(api, tmp_path, mode):
    script(tmp_path / "t", "#!/bin/sh\necho found\n")
    for fields in (
        {"command": "./t", "workdir": str(tmp_path)},
        {"command": "t", "env": {"PATH": str(tmp_path)}},
        {"command": "t", "env": {"PATH": "/nowhere:."}, "workdir": str(tmp_path)},
    ):
        assert api.finish(api.spawn(mode=mode, **fields)).text == "found\n"
    with refused("COMMAND_NOT_FOUND", "/nowhere"):
        api.spawn("sh", env={"PATH": "/nowhere"}, mode=mode)


def test_a_relative_workdir_starts_at_the_project(api, server):
    (server.project / "sub").mkdir(exist_ok=True)
    assert api.run("pwd", workdir="sub").text == f"{server.project}/sub\n"


@both_modes
def test_what_cannot_start_says_why_and_leaves_nothing(api, tmp_path, mode):
    for reason, words, fields in (
        ("COMMAND_NOT_FOUND", "no shell", {"command": "ls -l"}),
        ("COMMAND_NOT_FOUND", "not found", {"command": "./absent"}),
        ("CANNOT_EXECUTE", "regular file", {"command": str(tmp_path)}),
        ("CANNOT_EXECUTE", "permission", {"command": str(script(tmp_path / "a", "", 0o644))}),
        ("CANNOT_EXECUTE", "#!", {"command": str(script(tmp_path / "b", "echo no"))}),
        (
            "CANNOT_EXECUTE",
            "carriage return",
            {"command": str(script(tmp_path / "c", "#!/bin/sh\r\n"))},
        ),
        ("BAD_WORKDIR", "No such", {"command": "true", "workdir": "absent"}),
        ("BAD_WORKDIR", "Not a dir", {"command": "true", "workdir": str(tmp_path / "a")}),
    ):
        with refused(reason, words):
            api.spawn(mode=mode, **fields)
    assert api.ids() == []


def test_spawns_that_end_or_fail_leak_nothing(serve):
    server = serve()
    api = server.api()

    def census():
        processes = server.processes()
        files = sorted(server.state_dir.rglob("*"))
        return server.descriptors(), sorted(processes.values()), len(children_of(processes)), files

    api.Kill(id=api.spawn("cat"), cleanup=True)
    eventually(lambda: server.processes("ptyrpc-spare"))
    eventually(lambda: not server.processes("ptyrpc-keeper"))
    before = census()
    for number in range(50):
        api.Kill(id=api.spawn("cat", mode=MODES[number % 2]), cleanup=True)
        with refused("COMMAND_NOT_FOUND"):
            api.spawn("no-such-program", notify_on_exit=True)
    eventually(lambda: census() == before)
