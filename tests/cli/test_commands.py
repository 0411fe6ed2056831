"""The commands that start, read and end background sessions."""

import json
import os
import signal
import subprocess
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
        (["ps"], 2, "needs a terminal"),
        (["drain"], 1, "admin"),
    ],
)
def test_errors_are_one_plain_line(cli, args, status, words):
    assert words in cli.fails(*args, status=status)


def test_completion_offers_session_ids(cli, api):
    session_id = api.spawn("cat")
    env = {"_PTYRPC_COMPLETE": "complete_bash", "COMP_WORDS": "ptyrpc read pty", "COMP_CWORD": "2"}
    assert cli(env=env)[0].split() == [session_id]


def python(cli, code):
    command = [sys.executable, "-c", f"import sys\n{code}"]
    return subprocess.run(command, env=cli.env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("command", "module", "extra"), [("ps", "textual", "viewer"), ("mcp",) * 3]
)
def test_a_missing_extra_is_named(cli, command, module, extra):
    hide = f"sys.modules[{module!r}] = None; sys.argv[1:] = [{command!r}]"
    done = python(cli, f"{hide}; import ptyrpc.__main__")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"ptyrpc[{extra}]" in done.stderr


def test_commands_import_only_what_they_use(cli):
    at_start = python(cli, "import ptyrpc.cli.main; print(*sys.modules)").stdout.split()
    assert "click" in at_start
    assert not {"grpc", "asyncio", "rich", "google.protobuf"} & set(at_start)
    report = "import atexit; atexit.register(lambda: print(*sys.modules))"
    used = python(cli, f"{report}; sys.argv[1:] = ['run', 'true']; import ptyrpc.__main__")
    modules = set(used.stdout.split())
    assert "grpc" in modules
    assert not {"ptyrpc.server", "ptyrpc.keeper", "rich", "textual", "mcp"} & modules
