"""`ptyrpc spawn --shell`, `exec` and `history`."""

import re
import signal
import socket
import sys

import pytest

from tests.harness import need


@pytest.fixture
def shell(api):
    return api.spawn("bash", shell=True)


@pytest.mark.parametrize("program", ["bash", "zsh"])
def test_commands_share_a_shell_and_are_listed(cli, tmp_path, program):
    shell = cli("spawn", "--shell", *[need("zsh")] * (program == "zsh"))[0].strip()
    assert cli("exec", shell, f"cd {tmp_path}; word=a") == ("", "")
    assert cli("exec", shell, "printf $word; sleep .2; pwd; (exit 3)", status=3) == (
        f"a{tmp_path}\n",
        "",
    )
    assert cli("exec", shell, stdin=b"cat <<E\n\tb!\nE\nprintf c") == ("\tb!\nc", "")
    rows = [re.split(" {2,}", row) for row in cli("history", shell)[0].splitlines()]
    assert [row[:2] for row in rows] == [["NUMBER", "EXIT"], ["1", "0"], ["2", "3"], ["3", "0"]]
    assert rows[3][3:] == [str(tmp_path), r"cat <<E\n\tb!\nE\nprintf c"]
    assert "exited 7" in cli("exec", shell, "exit 7", status=7)[1]
    assert [command["exit_code"] for command in cli.json("history", shell)[:3]] == [0, 3, 0]


def test_several_words_are_a_program_and_its_arguments(cli, shell):
    assert cli("exec", shell, "--wait", "60", "echo", "-n", "$HOME  *", "--json")[0] == (
        "$HOME  * --json"
    )
    result = cli.json("exec", shell, "echo a; false", "--wait", "60", status=1)
    assert (result["text"], result["command"]["exit_code"]) == ("a\n", 1)


def test_output_streams_whole_and_without_the_prompt(cli, api, shell):
    process = cli.start("exec", shell, "echo first; read -s x; seq 300000")
    assert process.stdout.readline() == b"first\n"
    assert (
        f"waiting for input; answer with `ptyrpc write {shell}"
        in process.stderr.readline().decode()
    )
    api.Write(id=shell, text="\n")
    assert process.stdout.read().decode() == "".join(f"{n}\n" for n in range(1, 300_001))
    assert process.wait(60) == 0


def test_a_command_runs_on_after_its_wait(cli, shell):
    out, err = cli("exec", shell, "--input-wanted", "echo name; read x; (exit $x)")
    position = re.search(r"waiting for input; next position (\d+)", err)[1]
    assert out == "name\n"
    assert re.search("--command-done.*SHELL_BUSY", cli.fails("exec", shell, "true"))
    assert "running" in cli("history", shell)[0]
    cli("write", shell, "6", "--enter")
    err = cli("wait", shell, "--command-done", "--position", position, status=6)[1]
    assert "command 1 exited 6" in err
    assert "still running" in cli("exec", shell, "--wait", "100ms", "sleep 300", status=124)[1]


def test_an_interrupt_goes_to_the_command_and_the_shell_lives_on(cli, shell):
    process = cli.start("exec", shell, "sh -c 'echo up; exec sleep 300'")
    assert process.stdout.readline() == b"up\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert cli("exec", shell, "--rendered", r"printf 'old\rnew\n'")[0] == "new\n"


def test_a_reader_that_leaves_interrupts_the_command(cli, shell):
    cli("exec", shell, "true")
    assert "command 1 exited 0" in cli("wait", shell, "--command-done")[1]
    process = cli.start("exec", shell, "while :; do echo y; sleep .01; done")
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait(60) == 128 + signal.SIGPIPE
    assert "command 2 exited 130" in cli("wait", shell, "--command-done", status=130)[1]


def test_a_wait_for_a_port(cli, shell):
    assert "exited 0 before a port was opened" in cli.fails("exec", "--listening", shell, "true")
    code = "import socket; server = socket.create_server(('127.0.0.1', 0)); input()"
    err = cli("exec", "--listening", shell, sys.executable, "-c", code)[1]
    host, port = re.search(r"listening on (\S+):(\d+);", err).groups()
    socket.create_connection((host, int(port))).close()


def test_what_is_not_a_shell_says_so(cli, api, shell):
    error = cli.fails("exec", api.spawn("cat"), "true")
    assert re.search("`ptyrpc spawn --shell`.*NOT_A_SHELL", error)
    assert "not passed on" in cli("exec", shell, "true", stdin=b"a")[1]
    assert re.search("^shell: +yes", cli("get", shell)[0], re.M)
