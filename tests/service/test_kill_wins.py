"""A session ends with its real status and leaves no process, whatever it prints or forks."""

import os
import resource
import signal
import sys

import pytest

from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.protocol import messages
from ptyrpc.sessions.keeper_client import connect_to_keeper
from ptyrpc.v1 import session_pb2 as pb
from tests.harness import eventually, is_alive, parent_of, seconds
from tests.protocol.peers import message, receive
from tests.service.programs import LIBRARY, compile_c

LARGEST = {"rows": 1000, "columns": 1000}
REPEATS = r"printf '\033[6n\033[?69h\033[1;2sa'; printf '\033[65535b%.0s' $(seq 600)"
SCROLLS = (
    r"printf '\033[?69h\033[2;1000s\033[1000;2H'; printf '\v%.0s' $(seq 30000); printf '\033[6n'"
)


@pytest.fixture(scope="module")
def forker(tmp_path_factory):
    return compile_c("forker", tmp_path_factory.mktemp("forker"))


def has_no_writer(fifo):
    try:
        return os.read(fifo, 1) == b""
    except BlockingIOError:
        return False


@pytest.mark.parametrize("ended_by", ["Kill", "its own exit", "the keeper's death"])
def test_a_program_cannot_escape_by_forking(api, forker, tmp_path, ended_by):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as fifo:
        session = api.expect(api.spawn(forker, str(tmp_path / "fifo")), "up").session
        assert not has_no_writer(fifo.fileno())
        if ended_by == "Kill":
            api.Kill(id=session.id)
        elif ended_by == "its own exit":
            os.kill(session.pid, signal.SIGTERM)
        else:
            os.kill(parent_of(session.pid), signal.SIGKILL)
            eventually(lambda: has_no_writer(fifo.fileno()))
        assert api.finish(session.id).session.exit.survivors == []
        assert has_no_writer(fifo.fileno())


def test_what_cannot_be_killed_is_named_and_the_launcher_goes_on(serve, tmp_path):
    guard = tmp_path / "guard"
    library = compile_c("refuse_kill", tmp_path, *LIBRARY, f'-DGUARD="{guard}"')
    api = serve(env={"LD_PRELOAD": library}, fork=False).api()
    guard.touch()
    try:
        result = api.run("trap '' HUP; sleep 100 & echo $!; exit 3")
        survivor = int(result.text)
        assert (result.session.exit.code, result.session.exit.survivors) == (3, [survivor])
        assert is_alive(survivor)
    finally:
        guard.unlink()
    eventually(lambda: not is_alive(survivor))


def test_a_keeper_with_no_free_descriptor_still_ends_everything(api, server):
    script = r"trap '' HUP TERM; setsid sleep 100 & read x; printf '\033[6n'; echo asked; sleep 100"
    session = api.Get(id=api.prompt("sh", "-c", script)).session
    api.type(session.id, "a", idle=seconds(0.01))  # The log's files are opened at the first output.
    # poll refuses to watch more descriptors than the limit, so that cannot be zero.
    resource.prlimit(parent_of(session.pid), resource.RLIMIT_NOFILE, (6, 6))
    api.type(session.id, "\n", pattern="asked")
    api.wait(session.id, input_wanted=True, timeout=seconds(0.05))
    end = api.Kill(id=session.id).session.exit
    assert (end.cause, end.signal, end.survivors) == (pb.CAUSE_KILL, "SIGKILL", [])
    assert not server.processes("sleep")


@pytest.mark.parametrize(
    ("output", "size"),
    [(REPEATS, {}), (REPEATS, LARGEST), (SCROLLS, LARGEST)],
    ids=["repeats", "repeats on the largest screen", "scrolls between margins"],
)
def test_costly_output_does_not_hold_up_a_timeout_or_a_kill(api, output, size):
    # Emulating this takes more than a minute, and a server gives up on a keeper after 15 s.
    script = f"{output}; {output}; echo; echo printed; sleep 100"
    timed = api.sh(script, size=size, timeout=seconds(1))
    end = api.wait(timed, timeout=seconds(14), max_text_bytes=1).session.exit
    assert (end.cause, end.signal) == (pb.CAUSE_TIMEOUT, "SIGTERM")
    killed = api.sh(script, size=size)
    eventually(lambda: api.Get(id=killed).session.total_lines > 1)
    end = api.Kill(id=killed).session.exit
    assert (end.cause, end.signal) == (pb.CAUSE_KILL, "SIGTERM")


@pytest.mark.parametrize("repeat", [b"\x1b[65535b", b"\x1b[0099999999b", b"\x1b[30\r001b"])
def test_a_repeat_that_is_done_in_parts_gives_the_same_screen(repeat):
    output = b"ab\x1b[3b" + repeat + b"b1b\x1b]0;b\x07\x1b[2;3b"
    whole, in_parts = (Emulator(100, 7, lambda reply: None) for _ in range(2))
    whole.feed(output)
    for piece in (output[:10], output[10:]):
        fed = calls = 0
        while fed < len(piece):
            fed, calls = in_parts.feed_briefly(piece, fed), calls + 1
    assert calls > 4
    assert in_parts.screen(0) == whole.screen(0)


def test_queued_requests_for_a_large_screen_do_not_hold_up_the_end(serve):
    server = serve()
    program = "print(''.join(f'\\033[38;5;{n % 200}mx' for n in range(200_000))); input()"
    session_id = server.api().prompt(sys.executable, "-c", program, size=LARGEST)
    server.crash()
    # This stands for a server that passes on every GetScreen, as the first release does.
    with connect_to_keeper(f"{server.state_dir}/sessions/{session_id}") as keeper:
        keeper.settimeout(60)
        shows = (message(call, "Show") for call in range(1, 101))
        keeper.sendall(b"".join(shows) + message(0, "End", cause="KILL"))
        with keeper.makefile("rb") as reports:
            assert receive(reports)[1]["version"] == messages.VERSION
            kinds = []
            while not (report := receive(reports)[1]).get("state", {}).get("exit"):
                kinds.append(report["type"])
    assert kinds.count("Shown") <= 1
    api = server.start().api()
    assert api.Get(id=session_id).session.exit.signal == "SIGTERM"
    assert api.GetScreen(id=session_id).lines[199] == "x" * 1000


def test_a_command_that_stops_its_keeper_still_times_out(api):
    session_id = api.sh("sleep .2; kill -STOP $PPID; sleep 100", timeout=seconds(1))
    eventually(lambda: api.Get(id=session_id).session.HasField("exit"))
    assert api.Get(id=session_id).session.exit.cause == pb.CAUSE_TIMEOUT
