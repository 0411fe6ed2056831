"""`ptyrpc run`, in pipelines and in a terminal."""

import hashlib
import os
import signal
import subprocess
import sys

import pytest

from tests.cli.conftest import ASK_ALWAYS
from tests.harness import eventually, is_alive


@pytest.fixture(autouse=True)
def _no_session_is_left(api):
    yield
    assert api.ids() == []


def test_output_status_and_directory(cli, tmp_path):
    script = r"pwd; printf 'a\r\nb\r'; exit 7"
    assert cli("run", "--", "sh", "-c", script, status=7, cwd=tmp_path) == (
        f"{tmp_path}\na\r\nb\r",
        "",
    )


def test_pipes_keep_stderr_apart(cli):
    assert cli("run", "--pipes", "sh", "-c", "echo out; echo err >&2") == ("out\n", "err\n")


def test_a_flood_arrives_whole(cli):
    assert cli("run", "seq", "300000")[0] == "".join(f"{n}\n" for n in range(1, 300_001))


@pytest.mark.parametrize(
    "data",
    [b"", b"no newline", b"a\n" + b"x" * 100_000 + b"\nb", b"y" * 4095 * 3, b"line\n" * 150_000],
    ids=["empty", "unfinished", "long line", "exact pieces", "more than the queue"],
)
def test_piped_input_arrives_whole_and_ends(cli, tmp_path, data):
    cli("run", "sh", "-c", "sha256sum > sum", stdin=data, cwd=tmp_path)
    assert (tmp_path / "sum").read_text().split()[0] == hashlib.sha256(data).hexdigest()


def test_every_reader_finds_the_end_of_input(cli):
    assert cli("run", "sh", "-c", "cat; cat; echo both")[0] == "both\n"


def test_a_line_editor_finds_the_end_of_input(cli):
    assert "42" in cli("run", sys.executable, "-q", stdin=b"6 * 7\n")[0]


def test_a_closed_stdin_is_an_empty_one(cli):
    assert cli("run", "wc", "-c", preexec_fn=lambda: os.close(0))[0] == "0\n"


def test_input_that_nobody_reads_does_not_hold_it_up(cli):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        process = cli.start("run", "sleep", "0.3", stdin=endless.stdout, stdout=subprocess.DEVNULL)
        assert process.wait(60) == 0


def test_a_reader_that_leaves_ends_the_command(cli):
    process = cli.start("run", "yes")
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (128 + signal.SIGPIPE, b"")


def test_an_interrupt_goes_to_the_command(cli):
    process = cli.start(
        "run", "sh", "-c", "trap 'exit 9' INT; echo up; while :; do sleep .05; done"
    )
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 9


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_being_stopped_ends_the_command_even_with_stdout_full(cli, api, number):
    process = cli.start("run", "sh", "-c", "echo $$; seq 200000; exec sleep 300")
    pid = int(process.stdout.readline())
    api.expect(*api.ids(), "^200000$")
    process.send_signal(number)
    assert (process.wait(60), is_alive(pid)) == (128 + number, False)


def test_a_timeout_is_told(cli):
    assert "timed out" in cli.fails("run", "--timeout", "1", "sleep", "300", status=143)


def test_it_outlasts_a_crash_of_the_server(make_cli, serve):
    server = serve()
    process = make_cli(PTYRPC_ADDRESS=server.address).start(
        "run", "sh", "-c", "echo up; read x; exit $x"
    )
    assert process.stdout.readline() == b"up\n"
    server.restart()
    assert (process.communicate(b"5\n"), process.returncode) == ((b"5\n", b""), 5)


def test_an_interrupt_withdraws_a_held_spawn(make_cli, serve):
    server = serve(ASK_ALWAYS)
    approver = server.api()
    process = make_cli(PTYRPC_ADDRESS=server.address).start("run", "true")
    eventually(lambda: approver.ListAsks().asks)
    assert b"waiting for approval" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), process.stderr.read()) == (130, b"")
    eventually(lambda: not approver.ListAsks().asks)


def test_in_a_terminal(terminal):
    inner = "stty size; read x; echo got-$x; exec cat"
    script = 'before=$(stty -g); "$@"; echo "status $?"; [ $before = $(stty -g) ] && echo restored'
    window = terminal("run", "sh", "-c", inner, script=script, rows=21, columns=77)
    window.shows("21 77")
    window.type("it", "Enter")
    window.shows("got-it")
    window.type("", "C-c")
    window.shows("21 77\nit\ngot-it\n", "status 130\nrestored")


def test_a_query_is_answered_once(terminal):
    inner = (
        r"stty raw -echo; printf '\033[6n'; read -rd R; echo asked; read -rn1 key; echo key=$key"
    )
    window = terminal("run", "bash", "-c", inner)
    window.shows("asked")
    window.type("x")
    window.shows("key=x")
    assert window.exit_code() == 0
    assert b"\x1b[6n" not in window.api.output(window.id)[0]
