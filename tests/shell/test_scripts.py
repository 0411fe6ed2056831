"""A script runs in a shell session as it does in the same shell with no terminal."""

import re
import subprocess
import sys

import pytest

from ptyrpc.v1 import wait_pb2
from tests.harness import need
from tests.shell.scripts import REJECTED, SCRIPTS
from tests.shell.support import Shell

PLAIN = re.compile(rb"[ -~\t\n]*")
THEMES = {
    "bash": [
        "PROMPT_COMMAND='echo theme'; PS1='[\\u]$(false) '; PS0='start\\n'",
        "PROMPT_COMMAND=(true false); PS0=; unset MAILCHECK; HISTCONTROL=ignoreboth",
        "unset PROMPT_COMMAND PS0 PS1 PS2",
        "set +o history; HISTSIZE=0",
        "trap : DEBUG RETURN; PROMPT_COMMAND=(); PS0=; set -o vi; unalias -a",
    ],
    "zsh": [
        "precmd() { echo theme; }; preexec() { echo start; }; PROMPT='%F{red}%~%f> '; RPROMPT=x",
        "precmd_functions=(false); preexec_functions=(); zshaddhistory_functions=()",
        "unset precmd_functions preexec_functions; setopt prompt_sp prompt_cr prompt_subst",
        "unfunction -m '*'",
        "setopt ksh_arrays sh_word_split no_unset warn_create_global; bindkey -v",
    ],
}


def test_two_hundred_scripts_in_a_row(shell, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("no-terminal")
    options = ["-f"] if shell.program == "zsh" else []
    assert len(SCRIPTS) + len(REJECTED) >= 200
    ran = []
    for script in SCRIPTS + REJECTED:
        expected = subprocess.run(
            [need(shell.program), *options, "-c", script],
            cwd=elsewhere,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        result = shell.run(script, max_text_bytes=1 << 20)
        assert result.command.script == script
        assert result.command.exit_code == expected.returncode, script
        if script in REJECTED:
            assert result.text, script
        else:
            ran.append((result.command, expected.stdout))
            if PLAIN.fullmatch(expected.stdout):
                assert result.text == expected.stdout.decode(), script
        if script.startswith("set -"):
            shell.run("set +aCeu +o pipefail")
    shell.api.Kill(id=shell.id)
    log, _ = shell.api.output(shell.id)
    for command, output in ran:
        found = log[command.start_position : command.end_position]
        assert found == output.replace(b"\n", b"\r\n"), command.script


def test_state_persists(shell, tmp_path):
    (tmp_path / "sub").mkdir()
    first = shell.run("cd sub; declare v=1; export E=2; f() { echo f$1; }; alias a='echo alias'")
    assert (first.command.number, first.command.workdir) == (1, f"{tmp_path}/sub")
    assert shell.outcome("echo $v; printenv E; f 3; a; (exit 4)") == ("1\n2\nf3\nalias\n", 4)
    assert shell.outcome("echo $?") == ("4\n", 0)


def test_strict_options_stay_in_force_and_end_only_the_script(shell):
    shell.run("set -eu")
    assert shell.outcome("echo a; (exit 3); echo b") == ("a\n", 3)
    assert shell.outcome("false && true") == ("", 1)
    assert shell.type("echo typed\n").command.exit_code == 0
    assert shell.outcome("[[ $- == *e* && $- == *u* ]] && echo strict") == ("strict\n", 0)


@pytest.mark.parametrize("guard", ["set -u\necho $missing", "# comment\n: ${missing:?}"])
def test_an_unset_variable_ends_the_whole_script(shell, guard):
    text, code = shell.outcome(f"{guard}\necho after")
    assert ("missing" in text, "after" in text, code) == (True, False, 1)


@pytest.mark.parametrize("mistake", ["echo $missing", "f() { : ${missing:?}; }; f", "fi", "echo '"])
def test_bash_survives_a_mistake_under_strict_options(api, mistake):
    shell = Shell(api)
    for start in ("set -eu\n", ""):
        text, code = shell.outcome(f"{start}{mistake}\necho af''ter")
        assert (text.startswith("bash: "), "after" in text, code != 0) == (True, False, True)
        assert shell.outcome("echo $? $LINENO; set -eu") == (f"{code} 1\n", 0)
    assert shell.outcome("false; echo after") == ("", 1)


@pytest.mark.parametrize(
    ("earlier", "start"),
    [
        (":", "trap : ERR"),
        ("trap : ERR", ":"),
        ("f() { trap - ERR; }", "f"),
        ("echo 'trap : ERR' >file", ". ./file"),
    ],
)
def test_errexit_holds_whatever_becomes_of_the_err_trap(api, tmp_path, earlier, start):
    shell = Shell(api, workdir=str(tmp_path))
    shell.run(earlier)
    result = shell.start(f"set -e; {start}; (exit 3); echo after")
    assert ("after" in result.text, result.command.exit_code) == (False, 3)


def test_only_real_job_notices_are_left_out(shell):
    assert shell.outcome("echo '[4] 1234'") == ("[4] 1234\n", 0)
    assert shell.outcome("printf a; (exit 3) & wait $!") == ("a", 3)
    assert shell.outcome("true & wait; echo '[1] 1234'") == ("[1] 1234\n", 0)
    assert shell.outcome("true & /bin/sleep 0.05; echo b") == ("b\n", 0)
    assert "sleep 60" in shell.run("sleep 60 & jobs").text


def test_a_trace_shows_only_the_script(shell):
    shell.run("set -x")
    assert re.fullmatch(r"\+\S* echo a\na\n", shell.run("echo a").text)


def test_a_background_job_prints_later_and_ends_no_command(shell, tmp_path):
    shell.run("mkfifo go")
    started = shell.run("(cat go; echo la''te) &")
    (tmp_path / "go").write_text("")
    shell.api.expect(shell.id, "^.*late$", started.position)
    assert shell.run("wait $!").command.number == 3
    assert shell.outcome("/bin/echo next") == ("next\n", 0)


def test_a_flood_in_the_background_does_not_hold_up_a_run(shell):
    shell.run("yes &")
    assert shell.run("kill $!; wait $!; (exit 5)").command.exit_code == 5


def test_a_nested_shell_is_one_command(shell):
    shell.run("export PS0 PS1 PROMPT_COMMAND")
    shell.reading("bash --norc")
    inner = shell.api.type(shell.id, "echo in''side\n", command_done=True, input_wanted=True)
    assert (inner.reason, "inside" in inner.text) == (wait_pb2.REASON_INPUT_WANTED, True)
    assert "not found" not in inner.text
    command = shell.type("exit 6\n").command
    assert (command.number, command.exit_code) == (2, 6)


def test_a_virtualenv(shell, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    assert shell.outcome("source env/bin/activate") == ("", 0)
    assert shell.outcome("command -v python") == (f"{tmp_path}/env/bin/python\n", 0)
    assert shell.outcome("deactivate; echo ${VIRTUAL_ENV-none}") == ("none\n", 0)


@pytest.mark.parametrize("how", ["run", "typed", "interrupted"])
def test_prompt_themes_do_not_stop_the_reports(shell, tmp_path, how):
    for theme in THEMES[shell.program]:
        (tmp_path / "theme").write_text(theme)
        if how == "run":
            assert shell.run("source ./theme; (exit 3)").command.exit_code == 3
        elif how == "typed":
            assert shell.type("source ./theme; (exit 3)\n").command.exit_code == 3
        else:
            shell.reading("source ./theme; cat")
            assert shell.type(keys=["C-c"]).command.exit_code == 130
        assert shell.outcome("echo a; (exit 4)") == ("a\n", 4), theme
        for _ in range(2):
            typed = shell.type("(exit 5)\n").command
            assert (typed.script, typed.exit_code) == ("(exit 5)", 5), theme


def test_redefined_builtins_and_a_useless_path_do_no_harm(shell):
    names = ["printf", "print", "read", "eval", "source", "true", "set", "history", "local"]
    shell.run("; ".join(f"function {name} {{ echo wrong; }}" for name in names) + "; PATH=")
    shell.run("alias builtin=wrong eval=wrong")
    assert shell.outcome("echo a; (exit 2)") == ("a\n", 2)
    assert shell.type("(exit 3)\n").command.script == "(exit 3)"


@pytest.mark.parametrize("settings", ["-echo", "raw", "cols 12", "-icrnl -isig"])
def test_terminal_settings_do_no_harm(shell, settings):
    shell.run(f"stty {settings}")
    assert shell.outcome("printf a; (exit 2)") == ("a", 2)


@pytest.mark.parametrize("left_on", [r"\033[?1049h", r"\033(0", r"\033)0\016"])
def test_what_a_command_leaves_on_does_not_spoil_the_next_text(shell, left_on):
    shell.run(f"printf '{left_on}x'")
    assert shell.outcome("echo abc") == ("abc\n", 0)
    assert shell.outcome(r"printf 'x\n\033[Aabc\n'") == ("abc\n", 0)


@pytest.mark.parametrize(
    ("script", "text", "code"),
    [("echo bye; exit 7", "bye\n", 7), ("exec sh -c 'echo bye; exit 8'", "bye\n", 8)],
)
def test_exit_and_exec_end_the_session(shell, script, text, code):
    result = shell.start(script)
    assert (result.reason, result.text) == (wait_pb2.REASON_EXIT, text)
    assert result.session.exit.code == result.command.exit_code == code
    assert shell.commands() == [result.command]


def test_a_shell_that_loses_its_descriptors_says_so_and_exits(api):
    session_id = api.spawn("bash", shell=True)
    result = api.Run(id=session_id, script="exec 250<&- 251>&- 252<&-").result
    assert (result.reason, "descriptors" in result.text) == (wait_pb2.REASON_EXIT, True)
