"""Seeing that a program wants input, after it has been stopped and on kernels that show less."""

import os
import signal
import sys
from pathlib import Path

import pytest

from ptyrpc.v1 import wait_pb2
from tests.harness import Server, eventually, seconds
from tests.service.programs import LIBRARY, compile_c


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@pytest.fixture(scope="module")
def waiter(tmp_path_factory):
    return compile_c("waiter", tmp_path_factory.mktemp("waiter"))


@pytest.mark.parametrize(
    ("call", "reads"),
    [
        *((call, True) for call in ("poll", "poll_nine", "ppoll", "select", "read")),
        *((call, False) for call in ("poll_other", "nanosleep", "clock_nanosleep", "futex")),
    ],
)
def test_a_program_that_was_stopped_and_continued_is_judged_as_before(api, waiter, call, reads):
    session_id = api.spawn(waiter, call)
    pid = api.expect(session_id, "waiting").session.pid
    for signum, state in ((0, "S"), (signal.SIGSTOP, "T"), (signal.SIGCONT, "S")):
        os.kill(pid, signum)
        eventually(lambda state=state: state_of(pid) == state)
    result = api.wait(session_id, input_wanted=True, timeout=seconds(20 if reads else 0.2))
    assert result.reason == (
        wait_pb2.REASON_INPUT_WANTED if reads else wait_pb2.REASON_WAIT_EXPIRED
    )


@pytest.fixture(scope="module", params=["ENOTTY", "EINVAL"])
def limited(request, tmp_path_factory):
    """A client of a server that sees a kernel like gVisor's; see programs/lesser_kernel.c."""
    directory = tmp_path_factory.mktemp("limited")
    flags = [*LIBRARY, f"-DIOCTL_ERROR={request.param}"]
    server = Server(env={"LD_PRELOAD": compile_c("lesser_kernel", directory, *flags)}, fork=False)
    try:
        yield server.start().api()
    finally:
        server.close()


def test_a_lesser_kernel_still_gives_a_terminal_and_shows_a_password_prompt(limited):
    program = (
        "import fcntl, getpass, os\n"
        "try: fcntl.ioctl(os.open('/dev/ptmx', os.O_RDWR), 0x5441, os.O_RDWR)\n"
        "except OSError as error: print('TIOCGPTPEER', error.errno)\n"
        "print(len(getpass.getpass())); input('Name: ')"
    )
    session_id = limited.spawn(sys.executable, "-c", program)
    asked = limited.wait(session_id, input_wanted=True)
    assert (asked.reason, asked.secret) == (wait_pb2.REASON_INPUT_WANTED, True)
    assert asked.text in ("TIOCGPTPEER 25\nPassword: ", "TIOCGPTPEER 22\nPassword: ")
    named = limited.type(session_id, "hunter2\n", pattern="Name")
    assert named.text.split() == ["7", "Name:"]
    # An ordinary prompt cannot be told from a sleep.
    unseen = limited.wait(session_id, named.position, input_wanted=True, timeout=seconds(0.2))
    assert unseen.reason == wait_pb2.REASON_WAIT_EXPIRED
    limited.Signal(id=session_id, signal="TERM")
    assert limited.finish(session_id).session.exit.signal == "SIGTERM"


def test_only_a_lesser_kernel_is_reported_as_limited(api, limited):
    assert "input_wanted_limited" in limited.GetServerInfo().features
    assert "input_wanted_limited" not in api.GetServerInfo().features


def test_a_busy_program_with_echo_off_is_not_at_a_password_prompt(limited):
    session_id = limited.sh("stty -echo; echo busy; while :; do :; done")
    limited.expect(session_id, "busy")
    result = limited.wait(session_id, input_wanted=True, timeout=seconds(0.2))
    limited.Kill(id=session_id)
    assert result.reason == wait_pb2.REASON_WAIT_EXPIRED
