"""Run, `command_done` and ListCommands."""

import os
import sys
import time

import pytest

from ptyrpc.limits import LISTED_COMMANDS, SCRIPT_BYTES
from ptyrpc.v1 import wait_pb2
from tests.harness import need, refused, seconds
from tests.shell.support import Shell, done

LISTEN = (
    f"{sys.executable} -c 'import socket; s = socket.create_server((\"127.0.0.1\", 0)); input()'"
)


def test_a_result_describes_its_command(api, tmp_path):
    session = api.Spawn(shell=True, description="a test", workdir=str(tmp_path)).session
    assert (session.shell, session.command, session.args) == (True, "bash", [])
    before = time.time_ns()
    result = api.Run(id=session.id, script="echo a; cd /; false").result
    command = done(result).command
    assert (command.number, command.exit_code, command.workdir) == (1, 1, "/")
    assert (result.text, command.end_position - command.start_position) == ("a\n", 3)
    times = [command.start_time.ToNanoseconds(), command.end_time.ToNanoseconds()]
    assert before <= times[0] <= times[1] <= time.time_ns()


def test_no_start_up_file_is_read_and_no_history_is_written(api, program, tmp_path):
    names = [".bashrc", ".bash_profile", ".profile", ".zshenv", ".zshrc", ".bash_history"]
    for name in names:
        (tmp_path / name).write_text("LOADED=yes\n")
    (tmp_path / ".inputrc").write_text('"e": "LOADED"\n')
    shell = Shell(api, program, env={"HOME": str(tmp_path), "HISTFILE": f"{tmp_path}/history"})
    assert shell.outcome("echo ${LOADED-no}; fc -l 2>&1 | grep -c LOADED") == ("no\n0\n", 1)
    assert api.type(shell.id, "exit\n", timeout=seconds(30)).reason == wait_pb2.REASON_EXIT
    assert sorted(os.listdir(tmp_path)) == sorted([*names, ".inputrc"])
    assert (tmp_path / ".bash_history").read_text() == "LOADED=yes\n"


def test_the_terminal_shows_the_script_as_text(shell):
    shell.run("printf one")
    shell.run(": '\x1b[2J\x9b\u202e'\necho two")
    lines = shell.api.lines(shell.id)
    assert lines[0].endswith(" printf one")
    assert lines[2].endswith(r" : '\x1b[2J\x9b\u202e'")
    assert (lines[1], lines[3:5]) == ("one", ["echo two", "two"])
    assert not any("ptyrpc" in line or "/dev/fd" in line for line in lines)


def test_a_command_runs_on_and_takes_input(shell):
    asking = shell.reading("printf 'name? '; read name; echo \"hi $name\"")
    assert (asking.text, asking.command.HasField("exit_code")) == ("name? ", False)
    with refused("SHELL_BUSY", "command 1", "command_done"):
        shell.start("true")
    answered = shell.type("Ann\n")
    assert (answered.text, answered.command.number) == ("Ann\nhi Ann\n", 1)


def test_the_prompt_is_not_a_wish_for_input_and_does_not_match(shell):
    shell.run("PS1='PROMPT> '")
    for _ in range(20):
        shell.run("true # PROMPT", input_wanted=True, pattern="PROMPT")


def test_a_pattern_ends_the_wait_first(shell):
    matched = shell.start("echo ready; read line", pattern="^ready")
    assert (matched.reason, matched.text) == (wait_pb2.REASON_MATCH, "ready\n")
    shell.type("\n")


def test_command_done_goes_by_position(shell, tmp_path):
    shell.run("mkfifo go")
    # The first ends with no output since the wait's position, and the second with none at all.
    waiting = shell.start("echo a; cat go", pattern="a")
    (tmp_path / "go").write_text("")
    first = shell.finish(waiting.position)
    assert (first.command.number, first.text) == (2, "")
    later = [shell.run(script).command for script in ["true", *["echo b"] * 6]]
    position = first.position
    for command in later:
        result = shell.finish(position)
        assert result.command == command
        position = result.position
    expired = shell.api.wait(shell.id, position, command_done=True, timeout=seconds(0.05))
    assert (expired.reason, expired.HasField("command")) == (wait_pb2.REASON_WAIT_EXPIRED, False)
    assert shell.finish(0).command.number == 1


def test_wait_any_returns_the_shell_whose_command_ends(api):
    shells = [Shell(api), Shell(api)]
    targets = [{"id": s.id, "position": s.reading("read line").position} for s in shells]
    waiting = api.WaitAny.future(targets=targets, wait={"command_done": True})
    api.Write(id=shells[1].id, text="\n")
    assert done(waiting.result().result).session.id == shells[1].id


@pytest.mark.parametrize("strict", [False, True])
def test_ctrl_c_ends_the_script(shell, strict):
    shell.run("set -e" if strict else ":")
    for script in [
        "cat",
        "read line",
        "while :; do cat; done",
        "(cat; echo no)",
        "f() { cat; }; f",
    ]:
        shell.reading(f"{script}; echo no")
        result = shell.type(keys=["C-c"])
        assert (result.command.exit_code, "no" in result.text) == (130, False), script
        assert shell.outcome("false; echo a") == (("", 1) if strict else ("a\n", 0)), script


def test_ctrl_c_at_any_moment_of_a_run_leaves_the_shell_usable(shell):
    shell.run("true")
    for number in range(40):
        racing = shell.api.Run.future(id=shell.id, script="/bin/true")
        time.sleep(number / 4000)  # This spreads the key over the steps of starting a script.
        shell.api.Write(id=shell.id, keys=["C-c"])
        done(racing.result().result)
        assert shell.outcome(f"echo {number}") == (f"{number}\n", 0)
    assert len(shell.commands()) == 81


def test_a_shell_in_a_sandbox(api, program, tmp_path):
    shell = Shell(api, program, sandbox="read-only", workdir=str(tmp_path))
    assert shell.run("touch made").command.exit_code == 1
    assert shell.outcome("cat <<E\na\nE\nls /proc/self/fd | wc -l") == ("a\n4\n", 0)
    assert shell.type("(exit 3)\n").command.exit_code == 3


def test_ctrl_z_stops_a_job_and_fg_resumes_it(shell):
    shell.reading("cat")
    stopped = shell.type(keys=["C-z"])
    assert stopped.command.exit_code == 148
    shell.reading("fg")
    assert shell.type(keys=["C-d"]).command.exit_code == 0


def test_typed_commands_are_reported(shell):
    shell.type("cd /; echo a!\n")
    shell.type("if true\nthen (exit 3)\nfi\n")
    assert shell.type("fi\n").command.exit_code != 0
    shell.api.type(shell.id, "\n")
    pasted = shell.api.Write(
        id=shell.id,
        text="echo a\necho b; false",
        paste=True,
        keys=["Enter"],
        wait={"command_done": True},
    )
    assert done(pasted.result).command.exit_code == 1
    assert pasted.result.text.endswith("\na\nb\n")
    commands = shell.commands()
    scripts = ["cd /; echo a!", "if true\nthen (exit 3)\nfi", "fi", "echo a\necho b; false"]
    assert [command.script for command in commands] == scripts
    assert (commands[0].workdir, commands[1].exit_code) == ("/", 3)


def test_a_command_that_has_just_been_typed_makes_the_shell_busy(shell):
    shell.api.Write(id=shell.id, text="cat\n")
    with refused("SHELL_BUSY"):
        shell.start("true")
    assert shell.type(keys=["C-d"]).command.script == "cat"


@pytest.mark.parametrize(
    "half", ["touch made", "touch made \\\n", "touch made '\n", "\x1b", "\x12"]
)
def test_a_half_typed_command_is_discarded(shell, half):
    shell.api.Write(id=shell.id, text=half)
    assert shell.outcome("ls") == ("", 0)
    assert [command.script for command in shell.commands()] == ["ls"]


def test_input_that_a_command_left_unread_is_discarded(shell):
    shell.reading("read line")
    shell.type("answer\ntouch made ")
    assert shell.outcome("ls") == ("", 0)


def test_the_terminals_replies_to_queries_do_not_reach_the_next_command(shell):
    for _ in range(5):
        shell.run("seq 3000; printf '\\033[6n\\033[c'")
        assert shell.outcome("echo a") == ("a\n", 0)


def test_a_half_typed_line_is_discarded_where_ctrl_c_is_ignored(shell):
    shell.run("trap '' INT")
    shell.api.Write(id=shell.id, text="touch made ")
    assert shell.outcome("ls") == ("", 0)


def test_of_runs_at_once_each_runs_whole_or_is_refused(shell):
    calls = [shell.api.Run.future(id=shell.id, script=f"echo {n}") for n in range(10)]
    ran = {n: call.result().result.text for n, call in enumerate(calls) if not call.exception()}
    assert ran
    assert ran == {n: f"{n}\n" for n in ran}
    assert all("busy" in call.exception().details() for call in calls if call.exception())
    assert len(shell.commands()) == len(ran)


def test_replaying_the_sessions_own_log_ends_nothing(shell, server):
    shell.run("echo a")
    shell.type("false\n")
    logs = f"{server.state_dir}/sessions/{shell.id}"
    replayed = shell.reading(
        f"cat {logs}/*.log {logs}/commands >copy; cat copy; read line; (exit 9)"
    )
    assert "echo a" in replayed.text
    assert shell.type("\n").command.exit_code == 9
    assert len(shell.commands()) == 3


def test_a_directory_that_is_not_utf_8(shell, tmp_path):
    result = shell.run("mkdir $'a\\xff\\nb'; cd a*")
    assert result.command.workdir == f"{tmp_path}/a\ufffd\nb"


def test_only_ports_opened_since_the_command_began_count(shell):
    idle = LISTEN.replace("input()", '__import__("signal").pause()')
    (old,) = shell.api.wait(shell.id, shell.run(f"{idle} &").position, listening=True).ports
    result = shell.start(LISTEN, listening=True)
    assert result.reason == wait_pb2.REASON_LISTENING
    assert [port != old for port in result.ports] == [True]
    shell.type("\n")
    (second,) = shell.api.wait(shell.id, shell.run(f"{idle} &").position, listening=True).ports
    typed = shell.api.type(shell.id, f"{LISTEN}\n", listening=True)
    assert [port not in (old, second) for port in typed.ports] == [True]


def test_the_last_thousand_commands_are_listed_in_pages_after_the_end(api):
    shell = Shell(api)
    typed = LISTED_COMMANDS + 10
    shell.api.Write(id=shell.id, text=":\n" * (typed - 1) + "echo la''st\n")
    shell.finish(api.wait(shell.id, pattern="^last$", timeout=seconds(90)).position)
    large = [f": {n} #".ljust(SCRIPT_BYTES, "x") for n in range(40)]
    for script in large:
        shell.run(script)
    api.Kill(id=shell.id)
    assert api.ListCommands(id=shell.id).next_page_token
    commands, last = shell.commands(), typed + len(large)
    assert [c.number for c in commands] == list(range(last - LISTED_COMMANDS + 1, last + 1))
    assert [c.script for c in commands[-41:]] == ["echo la''st", *large]


def test_refusals(api):
    shell, plain = Shell(api), api.spawn("cat")
    wait = {"command_done": True}
    for call in (
        lambda: api.Run(id=plain, script="true"),
        lambda: api.ListCommands(id=plain),
        lambda: api.Wait(id=plain, wait=wait),
        lambda: api.WaitAny(targets=[{"id": shell.id}, {"id": plain}], wait=wait),
        lambda: api.Write(id=plain, text="a", wait=wait),
        lambda: api.spawn("cat", wait=wait),
    ):
        with refused("NOT_A_SHELL", "`shell`"):
            call()
    assert (len(api.ids()), api.Get(id=plain).session.total_bytes) == (2, 0)
    for script, words in (("", "required"), ("a\0b", "NUL"), ("é" * 32_769, SCRIPT_BYTES)):
        with refused("INVALID_FIELD", "script", words):
            shell.start(script)
    with refused("INVALID_FIELD", "page_token"):
        api.ListCommands(id=shell.id, page_token="x")
    api.Kill(id=shell.id)
    with refused("NOT_RUNNING"):
        shell.start("true")


def test_a_program_that_only_has_a_shells_name_ends_the_run(api, tmp_path):
    (tmp_path / "bash").symlink_to(need("false"))
    session_id = api.spawn(str(tmp_path / "bash"), shell=True)
    with refused("NOT_RUNNING"):
        api.Run(id=session_id, script="true")
