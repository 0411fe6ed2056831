"""Every process that is ended with a session is named, and no other."""

import errno
import os
import socket
import sys

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import SHELL, eventually, need

HANDLES_HANGUP = """
import signal, sys, time
signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
open("ready", "w").close()
time.sleep(100)
"""


def leftovers(api, session_id):
    return sorted(api.finish(session_id).session.exit.leftovers)


def wait_until_running(server, name, count=1):
    eventually(lambda: len(server.processes(name)) == count)


@pytest.mark.parametrize(
    ("start", "names"),
    [
        ("sleep 100 &", ["sleep"]),
        ("(sleep 100 &);", ["sleep"]),
        # This parent never waits. One that does may reap its child before the keeper can look.
        ("(sleep 100 & exec sleep 100) &", ["sleep", "sleep"]),
        ("(trap 'exit 0' HUP; (sleep 100 &); while :; do :; done) &", ["sh", "sleep"]),
        ("setsid sleep 100 &", ["sleep"]),
    ],
    ids=["child", "orphan", "grandchild", "handler", "own session"],
)
def test_what_ends_with_the_command_is_named(api, server, start, names):
    session_id = api.sh(f"{start} read x")
    wait_until_running(server, "sleep", names.count("sleep"))
    api.Write(id=session_id, text="\n")
    assert leftovers(api, session_id) == names
    assert not server.processes("sleep")


def test_a_program_that_exits_cleanly_on_the_hangup_is_named(api, tmp_path):
    script = '"$0" -c "$1" & read x'
    session_id = api.spawn(
        "sh", "-c", script, sys.executable, HANDLES_HANGUP, workdir=str(tmp_path)
    )
    eventually((tmp_path / "ready").exists)
    api.Write(id=session_id, text="\n")
    assert leftovers(api, session_id) == [os.path.basename(sys.executable)]


@pytest.mark.parametrize("mode", [pb.MODE_PTY, pb.MODE_PIPES], ids=["pty", "pipes"])
def test_a_daemon_is_named(api, tmp_path, mode):
    session_id = api.spawn(need("ssh-agent"), "-a", str(tmp_path / "agent"), mode=mode)
    assert leftovers(api, session_id) == ["ssh-agent"]
    # Its socket may remain, because a hang-up can reach it before it has set up its handlers.
    with socket.socket(socket.AF_UNIX) as client:
        assert client.connect_ex(str(tmp_path / "agent")) in (errno.ENOENT, errno.ECONNREFUSED)


@pytest.mark.parametrize(
    ("argv", "job"),
    [
        (SHELL, "sleep 100 &"),
        (SHELL, "sleep 100 & sleep .1; kill -STOP $!"),
        (["sh", "-i"], "sleep 100 &"),
        (["zsh", "-f"], "sleep 100 &"),
        (["fish", "--no-config"], "sleep 100 &"),
    ],
    ids=["bash", "bash, stopped", "sh", "zsh", "fish"],
)
def test_the_jobs_of_an_interactive_shell_are_named(api, server, argv, job):
    shell = api.prompt(need(argv[0]), *argv[1:])
    api.type(shell, f"{job}\n")
    wait_until_running(server, "sleep")
    # A shell may warn of its jobs and stay, until it is told a second time.
    if api.type(shell, "exit\n").session.status == pb.STATUS_RUNNING:
        api.Write(id=shell, text="exit\n")
    assert leftovers(api, shell) == ["sleep"]


@pytest.mark.parametrize(
    ("script", "mode"),
    [
        # Each child ends when the command does, because that closes the other end of its pipe.
        ("trap '' HUP; exec 3> >(cat); :", pb.MODE_PTY),
        ("exec 3> >(cat); :", pb.MODE_PIPES),
        ("(sleep 100 & kill -HUP $!); sleep .5", pb.MODE_PTY),
        ("true & exec sleep .3", pb.MODE_PTY),
    ],
    ids=["in the grace time", "on pipes", "long before", "never reaped"],
)
def test_a_child_that_ends_for_its_own_reasons_is_not_named(api, script, mode):
    assert leftovers(api, api.spawn("bash", "-c", script, mode=mode)) == []


def test_at_most_64_are_named(api):
    script = "trap '' HUP; for n in $(seq 70); do sleep 100 & done"
    assert len(leftovers(api, api.sh(script))) == 64
