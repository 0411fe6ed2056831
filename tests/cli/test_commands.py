"""The commands that start, read and end background sessions."""

import json
import os
import re
import signal
import socket
import sys

import pytest

from tests.cli.conftest import HOSTILE, HOSTILE_AS_TEXT


def test_a_conversation(cli, api, tmp_path):
    script = 'pwd; printf "$ASK"; read name; echo "hello $name"; exit 3'
    options = ["--env", "ASK", "--label", "a=b=c", "--input-wanted"]
    out, err = cli("spawn", *options, "sh", "-c", script, cwd=tmp_path, env={"ASK": "name? "})
    (session_id,) = out.split()
    assert err.startswith(f"{tmp_path}\nname? \nptyrpc: waiting for input")
    assert cli("screen", session_id)[0] == f"{tmp_path}\nname?\n"
    assert cli("write", session_id, "Ada", "--enter", "--pattern", "hello")[0] == "Ada\nhello Ada\n"

    result = cli.json("wait", session_id, status=3)
    assert (result["reason"], result["session"]["exit"]["code"]) == ("REASON_EXIT", 3)
    assert (result["position"], result["session"]["labels"]) == (
        api.finish(session_id).position,
        {"a": "b=c"},
    )
    assert cli("read", session_id, "-n", "-i", "--pattern", "HELLO")[0] == "3:hello Ada\n"


def test_write_takes_any_bytes(cli, api):
    session_id = api.prompt("sh", "-c", "stty raw -echo; head -c4 | od -An -tx1")
    cli("write", session_id, os.fsdecode(b"\xff"))
    cli("write", session_id, "--escaped", r"\x80")
    cli("write", session_id, "--stdin", "--key", "Tab", stdin=b"\0")
    assert api.finish(session_id).text.split() == ["ff", "80", "00", "09"]


def test_wait_says_by_its_status_whether_it_got_what_it_wanted(cli, api):
    cli("wait", api.spawn("cat"), "--timeout", "10ms", status=124)
    assert "exited 0" in cli("wait", api.spawn("true"), "--pattern", "ready", status=1)[1]


def test_read_prints_every_page(cli, api):
    session_id = api.run("seq 5000").session.id
    assert cli("read", session_id)[0].split() == [str(n) for n in range(1, 5001)]
    assert cli("read", session_id, "--tail", "2")[0] == "4999\n5000\n"
    assert cli.json("read", session_id, "--offset", "7", "--limit", "1")["lines"][0]["text"] == "8"


def test_a_reader_that_leaves_early_causes_no_error(cli, api):
    process = cli.start("read", api.run("seq 200000").session.id)
    assert process.stdout.readline() == b"1\n"
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (128 + signal.SIGPIPE, b"")


def test_watch_gives_raw_bytes_or_events(cli, api):
    session_id = api.sh(r"printf '\033[1ma\n'; exit 4")
    assert cli("watch", session_id, status=4) == ("\x1b[1ma\r\n", "")
    last = cli("watch", session_id, "--json", status=4)[0].splitlines()[-1]
    assert json.loads(last)["exit"]["last_line"] == "a"


def test_watch_follows_notices(cli):
    watcher = cli.start("watch", "--notices")
    session_id = cli("spawn", "--notify", "--title", "job", "sh", "-c", "echo oh; exit 2")[
        0
    ].strip()
    assert watcher.stdout.readline().decode() == f"{session_id} (job) exited 2: oh\n"
    watcher.send_signal(signal.SIGINT)
    assert (watcher.wait(), watcher.stderr.read()) == (130, b"")


def test_list_filters_and_keeps_titles_as_text(cli, api):
    ended = api.run("exit 2", title=HOSTILE + "x" * 300).session.id
    running = api.spawn("cat", labels={"kind": "repl"})
    heading, first, second = cli("list")[0].splitlines()
    assert heading.split() == ["ID", "STATE", "TIME", "LINES", "TITLE"]
    assert first.split()[:3] == [ended, "exited", "2"]
    assert first.endswith(HOSTILE_AS_TEXT + "x" * 300)
    assert second.split()[:2] == [running, "running"]
    assert cli("list", "-q", "--status", "exited")[0] == f"{ended}\n"
    assert [session["id"] for session in cli.json("list", "--label", "kind=repl")] == [running]


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour(cli, api, terminal, env, coloured):
    api.spawn("cat")
    listing = terminal("list", env=cli.variables | env)
    output = listing.api.output(listing.id)[0]
    assert b"running" in output
    assert (b"\x1b[32m" in output) == coloured


def test_kill_reports_each_outcome(cli, api):
    running, ended = api.spawn("cat"), api.run("exit 5").session.id
    out, err = cli("kill", running, "pty_00000000", ended, status=1)
    assert out.splitlines() == [f"{running}: killed", f"{ended}: already ended; exited 5"]
    assert err.startswith("ptyrpc: pty_00000000: ")
    reports = cli.json("kill", "--cleanup", running, "pty_00000000", status=1)
    assert reports[0]["outcome"] == "OUTCOME_ALREADY_ENDED"
    assert reports[1]["error"]["reason"] == "SESSION_NOT_FOUND"
    assert api.ids() == [ended]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["read", "pty_\x1b[31m"], 1, "SESSION_NOT_FOUND"),
        (["spawn", "no-such-program"], 127, "not found"),
        (["spawn", "echo", os.fsdecode(b"\xff")], 1, "args is not valid UTF-8"),
        (["spawn", "--label", "bare", "true"], 2, "NAME=VALUE"),
        (["spawn", "--timeout", "soon", "true"], 2, "--timeout"),
        (["spawn", "--rows", str(2**40), "true"], 1, "rows"),
        (["list", "--address", "nowhere"], 2, "not an address"),
        (["list", "--nonsense"], 2, "--nonsense"),
        (["write", "pty_00000000"], 2, "nothing to type"),
        (["watch"], 2, "--notices"),
        (["attach", "pty_00000000"], 2, "needs a terminal"),
        (["run"], 2, "give a command"),
        (["spawn", "-c", "echo", "a"], 2, "quote the whole line"),
        (["spawn", "--shell", "bash", "-l"], 2, "only a shell's name"),
        (["kill"], 2, "--all"),
        (["kill", "--all", "web"], 2, "not both"),
        (["logs", "--tail", "-1", "web"], 2, "number of lines"),
        (["wait", "a", "b", "--position", "1"], 2, "one session"),
        (["exec", "web"], 2, "give a script"),
        (["lst"], 2, "list"),
    ],
)
def test_errors_are_one_plain_line(cli, args, status, words):
    assert words in cli.fails(*args, status=status)


def test_get_shows_details_as_text(cli, api):
    session_id = api.run("exit 3", title=HOSTILE, labels={"a": "b"}).session.id
    lines = cli("get", session_id)[0].splitlines()
    fields = {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    expected = {"id": session_id, "title": HOSTILE_AS_TEXT, "state": "exited 3", "labels": "a=b"}
    assert fields.items() >= (expected | {"command": "sh -c 'exit 3'", "owner": api.owner}).items()
    assert cli.json("get", session_id)["exit"]["code"] == 3


def test_signal_takes_a_name_or_a_number(cli, api):
    session_id = api.sh("trap 'echo got-hup' HUP; echo up; while :; do read x; done")
    api.expect(session_id, "up")
    assert cli("signal", session_id, "hup") == ("", "")
    api.expect(session_id, "got-hup")
    assert "INVALID_FIELD" in cli.fails("signal", session_id, "NONSENSE")
    cli("signal", session_id, "9")
    assert api.finish(session_id).session.exit.signal == "SIGKILL"


def test_rm_leaves_a_running_session_unless_forced(cli, api):
    running, ended = api.spawn("cat"), api.run("true").session.id
    out, err = cli("rm", running, ended, status=1)
    assert (out, api.ids()) == (f"{ended}: removed\n", [running])
    assert "`rm -f`" in err
    assert (cli("rm", "-f", running)[0], api.ids()) == (f"{running}: removed\n", [])


def test_a_shell_line(cli):
    assert cli("run", "-c", "echo a b | tr ab xy; exit 4", status=4) == ("x y\n", "")
    assert cli.json("spawn", "-c", "true |\n cat")["session"]["title"] == "true | cat"
    assert "`ptyrpc run -c 'echo a | wc'`" in cli.fails("run", "echo a | wc", status=127)


def test_kill_after_ends_the_session_and_wait_does_not(cli, api):
    waited = cli.json("spawn", "--wait", "10ms", "--kill-after", "1h", "cat", status=124)["session"]
    assert (waited["status"], waited["timeout"]) == ("STATUS_RUNNING", "3600s")
    assert "still running" in cli("wait", waited["id"], "--wait", "10ms", status=124)[1]
    assert "timed out" in cli.fails("run", "--kill-after", "1", "sleep", "300", status=143)


def test_a_silent_servers_port_takes_one_command(cli):
    code = "import socket; server = socket.create_server(('127.0.0.1', 0)); input()"
    err = cli("spawn", "--listening", sys.executable, "-c", code)[1]
    host, port = re.search(r"listening on (\S+):(\d+);", err).groups()
    socket.create_connection((host, int(port))).close()
    assert "exited 0" in cli("spawn", "--listening", "true", status=1)[1]


@pytest.mark.parametrize("one_owner", [True, False])
def test_wait_returns_the_first_of_several(cli, api, other, one_owner):
    slow, quick = api.sh("echo slow; cat"), (api if one_owner else other).sh("read x; exit 5")
    assert cli("wait", slow, quick, "--wait", "10ms", status=124)[0] == ""
    waiting = cli.start("wait", slow, quick)
    (api if one_owner else other).Write(id=quick, text="go\n")
    assert (waiting.stdout.read().decode(), waiting.wait()) == (f"{quick}\ngo\n", 5)
