"""Wait: why it stops, and the text and position that it gives."""

import os
import shlex
import sys

import pytest

from ptyrpc.v1 import session_pb2
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import SHELL, need, seconds

PYTHON = f"exec {shlex.quote(sys.executable)} -c"
ACCEPT = 'import socket; s = socket.create_server(("127.0.0.1", 0)); print("up"); s.accept()'


def test_each_wait_goes_on_where_the_last_stopped(api):
    session_id = api.run(r"printf 'a\n\033[1mstep 1\033[0m\nb\nstep 2\nc'").session.id
    first = api.wait(session_id, pattern=r"step (\d)(x)?")
    assert (first.reason, first.line, first.groups) == (pb.REASON_MATCH, "step 1", ["1", ""])
    assert first.text == "a\nstep 1\n"
    second = api.wait(session_id, first.position, literals=["step", ".*"])
    assert (second.line, second.text) == ("step 2", "b\nstep 2\n")
    last = api.wait(session_id, second.position, pattern="step")
    assert (last.reason, last.text, last.position) == (
        pb.REASON_EXIT,
        "c",
        last.session.total_bytes,
    )


def test_a_prompt_matches_before_its_line_ends_but_never_twice(api):
    session_id = api.sh("printf 'ready> '; read x")
    first = api.expect(session_id, "> $")
    again = api.wait(session_id, first.position, pattern="> $", timeout=seconds(0.05))
    assert (again.reason, again.text, again.position) == (
        pb.REASON_WAIT_EXPIRED,
        "",
        first.position,
    )


def test_spawn_waits_from_the_start(api):
    reply = api.Spawn(command="echo", args=["hi"], description="a test", wait={})
    assert (reply.result.reason, reply.result.text) == (pb.REASON_EXIT, "hi\n")
    assert reply.session.status == session_pb2.STATUS_EXITED


def test_idle_and_expiry_return_the_output_so_far(api):
    session_id = api.prompt("sh", "-c", "echo partial; cat")
    for reason, condition in (
        (pb.REASON_IDLE, {"idle": seconds(0.05)}),
        (pb.REASON_WAIT_EXPIRED, {"idle": seconds(5), "timeout": seconds(0.05)}),
    ):
        result = api.wait(session_id, **condition)
        assert (result.reason, result.text) == (reason, "partial\n")


def test_a_wait_ends_before_the_calls_deadline(api):
    reply = api.Wait(id=api.spawn("cat"), wait={"timeout": seconds(60)}, deadline=1)
    assert reply.result.reason == pb.REASON_WAIT_EXPIRED


def test_a_flood_does_not_keep_a_wait_from_expiring(api):
    result = api.wait(api.spawn("yes"), pattern=r"^\d", timeout=seconds(0.2))
    assert (result.reason, result.text[:4]) == (pb.REASON_WAIT_EXPIRED, "y\ny\n")


def test_long_text_keeps_its_head_and_tail_and_read_has_the_rest(api):
    session_id = api.run("seq 1000").session.id
    result = api.wait(session_id, max_text_bytes=100)
    shown = result.text.splitlines()
    middle = api.lines(session_id, offset=result.omitted_offset, limit=result.omitted_lines)
    assert 90 <= len(result.text) <= 100
    whole = shown[: result.head_lines] + middle + shown[result.head_lines :]
    assert whole == [str(number) for number in range(1, 1001)]


def test_a_wait_says_how_much_was_dropped(serve):
    api = serve('[limits]\noutput_bytes = "8KiB"').api()
    session = api.run("seq 10000").session
    result = api.wait(session.id, 5, pattern="^9999$")
    assert (result.reason, result.dropped_bytes) == (pb.REASON_MATCH, session.first_position - 5)


def test_a_write_does_not_match_its_own_echo(api):
    shell = api.prompt(*SHELL)
    result = api.type(shell, "echo done\necho and done\n", pattern="done")
    assert result.line == "done"
    result = api.type(shell, "sleep .1; echo the end", keys=["Enter"], literals=["the end"])
    assert result.line == "the end"
    cat = api.prompt("cat")
    assert api.type(cat, "same\n", pattern="same").text == "same\nsame\n"


def test_an_echo_that_comes_slowly_does_not_match_either(api):
    editor = "while (c := os.read(0, 1)) != b'\\n': os.write(1, c); time.sleep(.01)"
    program = f"import os, time, tty; tty.setraw(0)\n{editor}\nprint('\\r\\nok, really')"
    session_id = api.prompt(sys.executable, "-c", program)
    assert api.type(session_id, "say ok please\n", pattern="ok").line == "ok, really"


def test_with_echo_off_there_is_no_echo_to_skip(api):
    session_id = api.prompt("sh", "-c", "stty -echo; cat")
    assert api.type(session_id, "word\n", pattern="word").reason == pb.REASON_MATCH


def test_a_password_prompt_is_secret(api):
    session_id = api.spawn("bash", "-c", "read -sp Password: x; read -p Name: y")
    result = api.wait(session_id, input_wanted=True)
    assert (result.reason, result.secret) == (pb.REASON_INPUT_WANTED, True)
    assert api.lines(session_id) == ["Password:"]
    result = api.type(session_id, "hunter2\n")
    assert (result.reason, result.secret, result.text) == (pb.REASON_INPUT_WANTED, False, "Name:")


@pytest.mark.parametrize(
    "script",
    [
        "cat",
        "cat </dev/tty | cat",
        "sleep 30 | sh -c 'read x </dev/tty'",
        f"{PYTHON} 'import select; select.select([0], [], [])'",
        f"{PYTHON} 'import select; p = select.poll(); p.register(0, 1); p.poll()'",
        f"{PYTHON} 'import select; p = select.epoll(); p.register(0, 1); p.poll()'",
        f"{PYTHON} 'import select as s; p = s.epoll(); p.register(0, 1); s.select([p], [], [])'",
        f"{PYTHON} 'import threading; threading.Thread(target=input).start()'",
    ],
)
def test_every_way_of_blocking_on_the_terminal_wants_input(api, script):
    assert api.wait(api.sh(script), input_wanted=True).reason == pb.REASON_INPUT_WANTED


@pytest.mark.parametrize(
    "script",
    [
        "echo up; sleep 30",
        "echo up; while :; do :; done",
        "echo up; sleep 30 | cat",
        "stty -echo; echo up; sleep 30",
        f"{PYTHON} '{ACCEPT}'",
        f"{PYTHON} 'import select; p = select.poll(); p.register(0, 2); print(\"up\"); p.poll()'",
    ],
)
def test_waiting_for_anything_else_does_not(api, script):
    session_id = api.sh(script)
    api.expect(session_id, "up")
    result = api.wait(session_id, input_wanted=True, timeout=seconds(0.3))
    assert result.reason == pb.REASON_WAIT_EXPIRED


def test_a_stopped_reader_does_not_want_input(api):
    session_id = api.prompt("cat")
    api.Signal(id=session_id, signal="STOP")
    result = api.wait(session_id, input_wanted=True, timeout=seconds(0.2))
    assert result.reason == pb.REASON_WAIT_EXPIRED
    api.Signal(id=session_id, signal="CONT")
    assert api.wait(session_id, input_wanted=True).reason == pb.REASON_INPUT_WANTED


def test_a_process_that_cannot_be_inspected_counts_at_a_password_prompt(serve):
    # Root can inspect any process, unless it drops CAP_SYS_PTRACE.
    modest = [need("setpriv"), "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    api = serve(prefix=modest).api()
    program = (
        "import ctypes, getpass; ctypes.CDLL(None).prctl(4, 0); input('Name: '); getpass.getpass()"
    )
    session_id = api.spawn(sys.executable, "-c", program)
    api.expect(session_id, "Name: ")
    result = api.wait(session_id, input_wanted=True, timeout=seconds(0.2))
    assert result.reason == pb.REASON_WAIT_EXPIRED
    result = api.type(session_id, "me\n")
    assert (result.reason, result.secret) == (pb.REASON_INPUT_WANTED, True)
