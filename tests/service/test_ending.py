"""How sessions end: all the output arrives before the exit, and no process is left."""

import os
import signal
import sys

import pytest

from ptyrpc.v1 import pty_service_pb2, wait_pb2
from ptyrpc.v1 import session_pb2 as pb
from tests.harness import SHELL, is_alive, parent_of, refused, seconds

both_modes = pytest.mark.parametrize("mode", [pb.MODE_PTY, pb.MODE_PIPES], ids=["pty", "pipes"])
STUBBORN = "trap '' HUP INT TERM; echo up; sleep 30"


def test_the_last_lines_always_come_before_the_exit(api):
    expected = b"".join(b"%d\r\n" % number for number in range(1, 20_001))
    assert len(expected) == 128_894
    for _ in range(200):
        output, end = api.output(api.spawn("seq", "20000"))
        assert output == expected
        assert (end.session.total_bytes, end.session.total_lines) == (128_894, 20_000)


@both_modes
def test_a_descendant_that_holds_the_terminal_is_ended_and_named(api, server, mode):
    result = api.run("trap '' HUP; sleep 20 & echo done", mode=mode)
    end = result.session.exit
    assert (result.text, end.code, end.cause) == ("done\n", 0, pb.CAUSE_FINISHED)
    assert (end.leftovers, result.session.status) == (["sleep"], pb.STATUS_EXITED)
    assert not server.processes("sleep")


def test_a_leftover_that_floods_and_ignores_signals_still_ends(api, server):
    result = api.run("trap '' HUP TERM; yes & exit 5")
    assert (result.session.exit.code, result.session.exit.leftovers) == (5, ["yes"])
    assert not server.processes("yes")


@both_modes
def test_closing_the_terminal_is_not_the_end(api, tmp_path, mode):
    os.mkfifo(gate := tmp_path / "gate")
    session_id = api.sh(f"exec </dev/null >/dev/null 2>&1; cat {gate}; exit 7", mode=mode)
    with gate.open("w"):
        quiet = api.wait(session_id, idle=seconds(0.3))
        assert (quiet.reason, quiet.session.status) == (wait_pb2.REASON_IDLE, pb.STATUS_RUNNING)
    assert api.finish(session_id).session.exit.code == 7


def test_output_after_the_terminal_is_reopened_is_kept(api):
    assert (
        api.run("exec </dev/null >/dev/null 2>&1; sleep .1; echo back >/dev/tty").text == "back\n"
    )


@pytest.mark.parametrize(("number", "name"), [(15, "SIGTERM"), (9, "SIGKILL"), (36, "SIGRTMIN+2")])
def test_death_by_a_signal_never_reads_as_success(api, number, name):
    session = api.run(f"kill -{number} $$").session
    assert (session.status, session.exit.cause) == (pb.STATUS_EXITED, pb.CAUSE_FINISHED)
    assert (session.exit.signal, session.exit.code) == (name, 128 + number)


def test_kill_reaches_a_shells_background_jobs(api, server):
    shell = api.prompt(*SHELL)
    api.type(shell, "nohup sleep 300 >/dev/null &\n")
    api.type(shell, "sleep 300 & kill -STOP $!\n")
    reply = api.Kill(id=shell)
    assert (reply.outcome, reply.session.exit.cause) == (
        pty_service_pb2.OUTCOME_KILLED,
        pb.CAUSE_KILL,
    )
    assert not server.processes("sleep")


@both_modes
def test_kill_reaches_a_daemon_in_another_session(api, server, mode):
    session_id = api.sh("(setsid sh -c 'echo up; exec sleep 300' &); sleep 300", mode=mode)
    api.expect(session_id, "up")
    assert api.Kill(id=session_id).session.exit.signal == "SIGTERM"
    assert not server.processes("sleep")


def test_kill_catches_a_process_that_keeps_forking(api, server):
    hopper = (
        "import os, signal, time\n"
        "[signal.signal(s, signal.SIG_IGN) for s in (1, 15)]\n"
        "if os.fork(): time.sleep(30)\n"
        "os.setsid(); print('up', flush=True); end = time.time() + 10\n"
        "while time.time() < end and not os.fork(): pass\n"
        "os._exit(0)"
    )
    session_id = api.spawn(sys.executable, "-S", "-c", hopper)
    api.expect(session_id, "up")
    assert api.Kill(id=session_id).session.exit.survivors == []
    others = {pid for pid, name in server.processes().items() if not name.startswith("ptyrpc-")}
    assert others == {server.process.pid}


def test_a_program_gets_to_clean_up_on_sigterm(api):
    program = (
        "import signal, sys, time\n"
        "signal.signal(15, lambda *_: (time.sleep(.2), print('saved'), sys.exit(3)))\n"
        "print('up'); time.sleep(30)"
    )
    session_id = api.spawn(sys.executable, "-c", program)
    api.expect(session_id, "up")
    assert api.Kill(id=session_id).session.exit.code == 3
    assert api.lines(session_id) == ["up", "saved"]


def test_two_kills_of_a_stubborn_command_both_return(api):
    session_id = api.sh(STUBBORN)
    api.expect(session_id, "up")
    kills = [api.Kill.future(id=session_id) for _ in range(2)]
    statuses = set()
    while not all(kill.done() for kill in kills):
        statuses.add(api.List().sessions[0].status)
    assert pb.STATUS_KILLING in statuses
    for kill in kills:
        assert kill.result().outcome == pty_service_pb2.OUTCOME_KILLED
        assert kill.result().session.status == pb.STATUS_KILLED
        assert kill.result().session.exit.signal == "SIGKILL"
    assert api.Kill(id=session_id).outcome == pty_service_pb2.OUTCOME_ALREADY_ENDED


def test_a_kill_after_the_commands_own_exit_leaves_that_standing(api):
    session_id = api.sh(
        "trap '' HUP TERM; (while kill -0 $$; do :; done; echo gone; sleep 9) & exit 4"
    )
    api.expect(session_id, "gone")
    reply = api.Kill(id=session_id)
    assert (reply.outcome, reply.session.exit.code) == (pty_service_pb2.OUTCOME_EXITED_FIRST, 4)


def test_kill_works_on_a_stopped_keeper(api):
    session = api.Get(id=api.spawn("cat")).session
    os.kill(parent_of(session.pid), signal.SIGSTOP)
    assert api.Kill(id=session.id).session.status == pb.STATUS_KILLED
    assert not is_alive(session.pid)


def test_a_timeout_ends_the_session(api):
    session = api.run("sleep 30", timeout=seconds(1)).session
    assert (session.status, session.exit.cause) == (pb.STATUS_KILLED, pb.CAUSE_TIMEOUT)
    assert session.end_time.ToDatetime() - session.create_time.ToDatetime() >= seconds(1)


def test_the_longest_timeout_is_usable(api):
    session_id = api.prompt("cat", timeout=seconds(2_147_483))
    assert api.type(session_id, "still here\n").text == "still here\nstill here\n"


def test_cleanup_removes_the_session_but_lets_a_watcher_finish(api, server):
    session_id = api.sh("trap 'echo bye; exit' TERM HUP; echo up; while :; do read x; done")
    watch = api.Watch(id=session_id)
    first = next(watch)
    api.expect(session_id, "up")
    api.Kill(id=session_id, cleanup=True)
    *events, last = first, *watch
    assert b"".join(event.output.data for event in events) == b"up\r\nbye\r\n"
    assert last.exit.last_line == "bye"
    assert not (server.state_dir / "sessions" / session_id).exists()
    with refused("SESSION_NOT_FOUND"):
        api.Get(id=session_id)


def test_an_ended_session_takes_no_input(api):
    session_id = api.run("true").session.id
    for call, fields in (
        (api.Write, {"text": "x"}),
        (api.Signal, {"signal": "INT"}),
        (api.Resize, {"size": {"rows": 5}}),
    ):
        with refused("NOT_RUNNING"):
            call(id=session_id, **fields)
