"""Piped input for a command that has no terminal."""

import os
import random
import subprocess

import pytest

from tests.harness import eventually

EVERY_BYTE = random.Random(1).randbytes(3_000_000)


@pytest.mark.parametrize("data", [b"", b"\x04\r\n\x03", EVERY_BYTE], ids=["empty", "keys", "large"])
def test_input_arrives_exactly_and_ends(cli, data):
    process = cli.start("run", "--pipes", "--stdin", "cat")
    assert (process.communicate(data), process.returncode) == ((data, b""), 0)


def test_a_command_may_stop_reading(cli):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        process = cli.start("run", "-i", "head", "-1", stdin=endless.stdout)
        assert (process.communicate(timeout=60), process.returncode) == ((b"y\n", b""), 0)


def test_a_slow_command_holds_up_the_writer(cli, api, tmp_path):
    (tmp_path / "input").write_bytes(EVERY_BYTE)
    os.mkfifo(tmp_path / "gate")
    with (tmp_path / "input").open("rb", buffering=0) as file:
        process = cli.start("run", "--stdin", "-c", "cat gate; wc -c", stdin=file, cwd=tmp_path)
        eventually(lambda: file.tell() > 256 * 1024)
        api.wait(*api.ids(), idle={"nanos": 300_000_000})
        assert file.tell() < 1024 * 1024
        (tmp_path / "gate").write_text("")
        assert process.communicate(timeout=60) == (b"3000000\n", b"")


def test_without_stdin_it_warns_and_consumes_nothing(cli, tmp_path):
    out, err = cli("run", "--pipes", "wc", "-c", stdin=b"lost")
    assert (out, err.count("\n")) == ("0\n", 1)
    assert "not passed on" in err
    assert "--stdin" in err
    (tmp_path / "input").write_text("kept")
    with (tmp_path / "input").open() as file:
        assert b"--stdin" in cli.start("run", "--pipes", "cat", stdin=file).communicate()[1]
        assert file.read() == "kept"


def test_write_feeds_and_closes_a_background_commands_input(cli, api):
    session_id = cli("spawn", "--stdin", "wc", "-c")[0].strip()
    cli("write", session_id, "--stdin", stdin=EVERY_BYTE)
    assert cli("write", session_id, "12", "--close-stdin", "--wait", "60")[0] == "3000002\n"
