"""Run under the rules, through a real server and real shells."""

import pytest

from ptyrpc.v1 import wait_pb2
from tests.access.configs import ALWAYS, ONCE, REJECT, asks, permissions
from tests.harness import Server, need, refused, seconds

CONFIG = permissions(
    *("allow spawn *sh", "allow spawn echo *", "allow spawn cd *", "allow spawn cat"),
    *("allow env OK=*", "deny spawn rm *", "deny env LD_*", "deny input *shutdown*"),
)


@pytest.fixture(scope="module")
def strict():
    server = Server(CONFIG)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
def api(strict):
    yield (api := strict.api())
    api.CloseOwner()


@pytest.fixture
def shell(api):
    return api.spawn("bash", shell=True)


@pytest.mark.parametrize("program", ["bash", "zsh"])
def test_each_part_is_decided_and_a_refused_script_runs_nothing(strict, api, program):
    shell = api.spawn(need(program), shell=True)
    assert api.Run(id=shell, script="OK=1; echo a $OK | cat # ; rm x").result.text == "a 1\n"
    decided = [(entry["action"], entry["resources"]) for entry in strict.decisions()[-2:]]
    assert decided == [("env", ["OK"]), ("spawn", ["echo a $OK", "cat"])]
    for script, named in {
        "echo a && /bin/rm x": "/bin/rm x",
        "echo $(r'm' x)": "rm x",
        "exec rm x": "rm x",
        "export LD_PRELOAD=x": "LD_PRELOAD",
        "echo a; echo shut'down'": "input",
        "echo a > shutdown": "input",
    }.items():
        with refused("BLOCKED", named):
            api.Run(id=shell, script=script)
    assert len(api.ListCommands(id=shell).commands) == 1


def test_a_scripts_asks_come_together_and_are_not_repeated(strict, api, shell):
    script = "A=1; echo a && printf b >f"
    call = api.Run.future(id=shell, script=script, request_id="once")
    pending = asks(api, 3)
    assert [(ask.action, ask.resources) for ask in pending] == [
        ("env", ["A=1"]),
        ("spawn", ["echo a", "printf b"]),
        ("script", [script]),
    ]
    assert pending[2].message == "the script has a redirection to a file"
    assert {(ask.call_id, ask.session_id) for ask in pending} == {(pending[0].call_id, shell)}
    for ask in pending:
        assert not (strict.project / "f").exists()
        api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().result.command.exit_code == 0
    assert (strict.project / "f").read_text() == "b"
    assert api.Run(id=shell, script=script, request_id="once").result.command.number == 1


def test_an_approval_covers_commands_but_not_what_is_hidden_in_them(api, shell):
    call = api.Run.future(id=shell, script="basename a/b")
    api.AnswerAsk(id=asks(api)[0].id, decision=ALWAYS, save=["basename *"])
    assert call.result().result.text == "b\n"
    assert api.Run(id=shell, script="basename c/d; echo e").result.text == "d\ne\n"
    call = api.Run.future(id=shell, script="basename ${a:-`rm x`}")
    (ask,) = asks(api)
    assert ask.action == "script"
    api.AnswerAsk(id=ask.id, decision=REJECT, message="no backticks")
    with refused("CORRECTED", "no backticks"):
        call.result()


def test_a_held_script_is_asked_about_again_in_another_directory(strict, api, shell):
    call = api.Run.future(id=shell, script="pwd")
    (first,) = asks(api)
    api.Run(id=shell, script="cd /")
    api.AnswerAsk(id=first.id, decision=ONCE)
    (second,) = asks(api)
    assert (first.workdir, second.workdir) == (str(strict.project), "/")
    api.AnswerAsk(id=second.id, decision=ONCE)
    assert call.result().result.text == "/\n"


def test_nobody_is_asked_about_a_script_that_cannot_start(api, shell):
    call = api.Run.future(id=shell, script="A=1 pwd")
    asks(api, 2)
    reading = api.Run(id=shell, script="cat", wait={"input_wanted": True, "timeout": seconds(20)})
    assert reading.result.reason == wait_pb2.REASON_INPUT_WANTED
    with refused("SHELL_BUSY"):
        api.Run(id=shell, script="pwd")
    api.Kill(id=shell)
    with refused("NOT_RUNNING"):
        call.result()
    assert api.ListAsks().asks == []


def test_a_long_script_is_checked_to_its_end(api, shell):
    lines = "".join(f"echo {number}\n" for number in range(6000))
    assert api.Run(id=shell, script=lines).result.text.endswith("\n5999\n")
    with refused("BLOCKED", "rm x"):
        api.Run(id=shell, script=f"{lines}rm x")


@pytest.mark.parametrize("script", ["cat|" * 16_000, ")" * 65_000], ids=["memory", "time"])
def test_a_script_that_overwhelms_the_parser_is_asked_about(api, shell, script):
    call = api.Run.future(id=shell, script=script)
    assert api.Run(id=shell, script="echo meanwhile").result.text == "meanwhile\n"
    (ask,) = asks(api)
    assert (ask.action, ask.resources) == ("script", [script])
    assert "within the limits" in ask.message
    call.cancel()
    asks(api, 0)
