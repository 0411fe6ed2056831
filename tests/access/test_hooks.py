"""The operator's hooks, starting with the worked examples."""

import os

import pytest

from tests.access.configs import ONCE, asks, permissions, spawning
from tests.harness import ROOT, eventually, refused, seconds
from tests.shell.support import Shell

EXAMPLES = f"""
[hooks]
before_spawn = "{ROOT}/examples/hooks.py:cap_and_tag"
evaluate = "{ROOT}/examples/hooks.py:review"
after_call = "{ROOT}/examples/hooks.py:log_call"
"""


@pytest.fixture
def hooked(make_server):
    def start(name, source, config=""):
        server = make_server(f'{config}\n[hooks]\n{name} = "mine.py:hook"')
        (server.root / "mine.py").write_text(f"import asyncio, sys, time\n{source}")
        return server.start()

    return start


def test_the_worked_examples(serve):
    server = serve(permissions("allow spawn *") + EXAMPLES)
    api = server.api("agent-7")
    result = api.run("echo $AGENT_OWNER", timeout=seconds(9_999_999))
    assert (result.text, result.session.timeout.seconds) == ("agent-7\n", 600)
    call = spawning(api, "echo", "--force")
    (ask,) = asks(api)
    assert ask.message == "this uses --force"
    api.AnswerAsk(id=ask.id, decision=ONCE)
    call.result()
    with refused("COMMAND_NOT_FOUND"):
        api.spawn("no-such-program")
    wanted = {("Spawn", "OK"), ("Wait", "OK"), ("Spawn", "COMMAND_NOT_FOUND")}
    eventually(
        lambda: (
            wanted <= {(e["method"], e["outcome"]) for e in server.logged("call") if "method" in e}
        )
    )


def test_the_examples_wrapper_runs_but_rules_see_the_real_command(serve):
    api = serve(permissions("allow spawn *", "deny spawn rm *") + EXAMPLES).api()
    low = {"priority": "low"}
    assert api.finish(api.spawn("nice", labels=low)).text == f"{min(os.nice(0) + 5, 19)}\n"
    with refused("BLOCKED", "rm x"):
        api.spawn("rm", "x", labels=low)
    for program in ("bash", "zsh"):
        shell = Shell(api, program, labels=low)
        assert shell.outcome("nice") == (f"{min(os.nice(0) + 5, 19)}\n", 0)


def test_what_before_spawn_makes_is_what_is_validated_and_checked(hooked):
    source = "def hook(spawn): spawn.argv = [spawn.labels['as'].replace('0', chr(0))]"
    api = hooked("before_spawn", source, permissions("allow spawn *", "deny spawn rm *")).api()
    assert api.Get(id=api.spawn("rm", labels={"as": "true"})).session.command == "true"
    with refused("BLOCKED"):
        api.spawn("true", labels={"as": "rm"})
    with refused("INVALID_FIELD", "NUL"):
        api.spawn("true", labels={"as": "tr0ue"})


def test_evaluate_sets_the_effect_but_never_sees_a_rules_deny(hooked):
    source = "def hook(check): check.effect, check.message = check.labels['effect'], 'said so'"
    api = hooked("evaluate", source, permissions("allow spawn true", "deny spawn rm *")).api()
    api.spawn("ls", labels={"effect": "allow"})
    with refused("BLOCKED", "said so"):
        api.spawn("true", labels={"effect": "deny"})
    with refused("BLOCKED", "permissions.rules[1]"):
        api.spawn("rm", labels={"effect": "allow"})
    with refused("HOOK_FAILED"):
        api.spawn("true", labels={"effect": "yes"})


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("before_spawn", "def hook(spawn): raise ValueError(spawn.env)"),
        ("before_spawn", "def hook(spawn): spawn.argv = 'ls'"),
        ("before_spawn", "def hook(spawn): time.sleep(60)"),
        ("evaluate", "async def hook(check): sys.exit(1)"),
        ("evaluate", "def hook(check): raise StopIteration"),
        ("evaluate", "def hook(check): return 'deny'"),
        ("evaluate", "async def hook(check): await asyncio.sleep(60)"),
    ],
)
def test_a_broken_hook_denies_the_call(hooked, name, source):
    server = hooked(name, source, '[permissions]\nhook_timeout = "300ms"')
    api = server.api()
    with refused("HOOK_FAILED", name):
        api.spawn("true", env={"KEY": "hunter2"})
    assert (api.ids(), api.GetServerInfo().usage.running_sessions) == ([], 0)
    assert server.decisions()[-1]["by"] == f"hook:{name}"
    assert "hunter2" not in server.log_file.read_text()


def test_a_broken_after_call_hook_costs_nothing(hooked):
    server = hooked("after_call", "def hook(call): 1 / 0")
    assert server.api().run("echo fine").text == "fine\n"
    assert eventually(lambda: server.logged("hook failed"))[0]["where"].endswith("mine.py:2")


def test_slow_hooks_stall_no_other_call_and_cannot_outlast_their_owner(hooked, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    source = (
        "def hook(spawn):\n"
        "    if spawn.labels:\n"
        "        print('entered', file=sys.stderr, flush=True)\n"
        f"        open('{gate}').close()"
    )
    server = hooked("before_spawn", source)
    api = server.api()
    slow = [spawning(api, "cat", labels={"slow": "yes"}) for _ in range(50)]
    eventually(lambda: server.log_file.read_text().count("entered") == 50)
    assert api.run("echo unhindered").text == "unhindered\n"
    api.CloseOwner()
    with gate.open("w"):
        for call in slow:
            with refused("OWNER_CLOSED"):
                call.result()
