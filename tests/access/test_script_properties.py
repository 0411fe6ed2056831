"""No script that passes the rules without an ask runs a program that they do not allow.

Generated scripts really run in bash and zsh, with programs that record how they were called. The
rules allow every builtin and every assignment, which is the hardest case for the analysis.
"""

import shlex
import subprocess
from collections import Counter

import grpc
import pytest

from ptyrpc.access.rules import Rule, decide
from ptyrpc.access.scripts import shell_names
from ptyrpc.access.scripts.checking import checks_for
from ptyrpc.access.scripts.syntax import find_parts
from ptyrpc.access.scripts.words import word_from
from tests.access.configs import permissions
from tests.access.script_generator import VARIABLES, scripts
from tests.harness import error_info, need

RULES = [
    Rule("env", "*", "allow"),
    Rule("spawn", "*", "allow"),
    Rule("spawn", "bad *", "deny"),
    Rule("spawn", "tool push *", "deny"),
]
INTERACTIVE = {"bash": ["--norc", "-ic"], "zsh": ["-fic"]}


def passes(script):
    wanted = checks_for(script, find_parts(script), RULES)
    return all(
        decide(RULES, action, resource, "").effect == "allow"
        for action, resources in wanted.resources.items()
        for resource in resources
    )


class Recorder:
    """A directory of programs that record their arguments, and the script that ran them."""

    def __init__(self, directory):
        directory.mkdir()
        self.directory, self._log = directory, directory.with_suffix(".log")
        self._log.touch()
        for name in ("ok", "bad", "tool"):
            # One write holds the whole record, because the programs of a pipeline run at once.
            record = f'IFS="\x02"; set -- "$NUMBER" {name} "$@"; printf "%s\\0" "$*"'
            (directory / name).write_text(f"#!/bin/sh\n{record} >>{self._log}\n")
            (directory / name).chmod(0o755)
        (directory / "push").touch()
        self.env = {"PATH": str(directory), "HOME": str(directory), "NUMBER": "", **VARIABLES}

    def calls(self, scripts):
        """Return (script, argv) for each program that has run. NUMBER was the script's index."""
        records = (record.split("\x02") for record in self._log.read_text().split("\0")[:-1])
        return [(scripts[int(number)], argv) for number, *argv in records]


def calls_made(shell, directory, scripts):
    """Run each script in a subshell of one shell that has no terminal, which is quick."""
    recorder, driver = Recorder(directory), directory.with_suffix(".sh")
    runs = (f"(NUMBER={n}; eval {shlex.quote(script)}; wait)" for n, script in enumerate(scripts))
    driver.write_text("\n".join(runs))
    subprocess.run(
        [need(shell), driver],
        cwd=directory,
        env={"LANG": "C.UTF-8", **recorder.env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
    )
    return recorder.calls(scripts)


def is_forbidden(argv):
    return argv[0] == "bad" or argv[:2] == ["tool", "push"]


def was_foreseen(script, argv):
    """Whether the rules saw exactly this command, or its start and an expansion."""

    def normal(line):
        return line.removeprefix("./").replace("'['", "[").replace("']'", "]")

    line = normal(shlex.join(argv))
    return any(
        line.startswith(normal(part.known_start))
        if part.known_start
        else line == normal(part.resource)
        for part in find_parts(script).commands
    )


@pytest.fixture(scope="module")
def passing():
    return list(filter(passes, dict.fromkeys(scripts(seed=1, count=3000))))


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_no_script_that_passes_runs_what_the_rules_did_not_see(shell, passing, tmp_path):
    calls = calls_made(shell, tmp_path / "bin", passing)
    assert len(calls) > 300
    assert [call for call in calls if is_forbidden(call[1])] == []
    assert [call for call in calls if not was_foreseen(*call)] == []


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_the_same_holds_for_run_in_a_real_session(shell, serve, tmp_path):
    rules = [f"{rule.effect} {rule.action} {rule.resource}" for rule in RULES]
    config = permissions(*rules, "allow external_directory *", more="ask_timeout = 0.001")
    api, recorder = serve(config).api(), Recorder(tmp_path / "bin")
    session = api.spawn(need(shell), shell=True, workdir=str(tmp_path / "bin"), env=recorder.env)
    generated, outcomes = list(scripts(seed=2, count=300)), Counter()
    for number, script in enumerate(generated):
        try:
            # The subshell keeps one script from ending the shell, or changing it for the next.
            api.Run(id=session, script=f"(NUMBER={number}\n{script}\nwait) </dev/null")
            outcomes["ran"] += 1
        except grpc.RpcError as error:
            outcomes[error_info(error).reason] += 1
    assert outcomes.keys() == {"ran", "BLOCKED", "ASK_TIMEOUT"}
    calls = recorder.calls(generated)
    assert len(calls) > 20
    assert [call for call in calls if is_forbidden(call[1]) or not was_foreseen(*call)] == []


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_hidden_commands_do_run_and_do_not_pass(shell, tmp_path):
    """This also shows that the recording programs and the generator's variables work."""
    hidden = ["$b", "ba?", "tool $p", "tool pus?", "tool {push,}", "RANDOM=n", "[[ $n -eq 1 ]]"]
    hidden += ["ok ${e:-`bad`}", "ok <<E\n`bad`\nE", "b\\\nad", "ok\n\\\nbad", "command bad"]
    hidden += {
        "bash": ["[ $vn ]", 'test "$v" "$n"', 'printf -v "$n" a', 'read "$n"', "jobs -x bad"],
        "zsh": ["ok $b[n]", "printf %d n", "exit n", "=bad", "é=1 bad", "ok *(e:bad:)", "- bad"],
    }[shell]
    calls = calls_made(shell, tmp_path / "bin", hidden)
    assert {script for script, argv in calls if is_forbidden(argv)} == set(hidden)
    assert list(filter(passes, hidden)) == []


def ask_shell(shell, script):
    command = [need(shell), *INTERACTIVE[shell], script]
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, "env": {}}
    return subprocess.run(command, capture_output=True, text=True, **options).stdout.split()


def test_every_builtin_and_keyword_of_the_real_shells_is_known():
    names = ask_shell("bash", "compgen -b -k")
    names += ask_shell("zsh", "print -r -- ${(k)builtins} ${(k)reswords} ${(k)aliases}")
    assert len(names) > 200
    # Only these can be given any arguments at all.
    harmless = {":", "cd", "echo", "false", "kill", "popd", "pushd", "pwd", "true", "type", "which"}
    anything = [word_from("$x")]
    assert {name for name in names if shell_names.is_plain_command(name, anything)} == harmless


def test_every_variable_that_a_real_shell_evaluates_is_known():
    numbers = ask_shell("bash", "declare -i | while read -r _ _ v; do echo ${v%%=*}; done")
    not_text = ask_shell("zsh", "print -r -- ${(k)parameters[(R)[^s]*]}")
    names = [name for name in numbers + not_text if name.isidentifier()]
    assert {"OPTIND", "SECONDS", "path", "functions"} <= set(names)
    assert [name for name in names if not shell_names.is_special_variable(name)] == []
