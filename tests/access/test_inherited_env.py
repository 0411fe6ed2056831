"""A command sees its caller's environment, as far as that principal may pass it on."""

import os
import subprocess

import pytest

from ptyrpc.config.loading import load_config
from ptyrpc.errors import StartupError
from tests.access.configs import ONCE, asks, permissions, principal, reload, spawning
from tests.harness import need, refused

HOOKS = """
def before_spawn(draft):
    draft.env["SEEN"] = ",".join(sorted(draft.inherited_env))
    draft.inherited_env.pop("REMOVED", None)
    if draft.labels:
        draft.inherited_env["BAD"] = 1

def evaluate(check):
    assert check.action == "spawn"
"""


def environment(api, **fields):
    text = api.finish(api.spawn("/usr/bin/env", **fields)).text
    return dict(line.split("=", 1) for line in text.splitlines())


def program(folder, name, says):
    """Make a program in `folder`, and return a PATH that starts there."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\necho {says}\n")
    (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_the_layers_and_the_names_that_are_never_inherited(serve):
    api = serve('[spawn]\nenv = { B = "config", C = "config" }').api()
    base = environment(api)
    passed = {"A": "é=1", "LANG": "de_DE.UTF-8", "USER": "someone", "EMPTY": "", "F%%": "() { :; }"}
    never = ("TERM", "PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PTYRPC_TOKEN")
    offered = passed | dict.fromkeys((*never, "B", "C"), "inherited")
    seen = environment(api, inherited_env=offered, env={"C": "request"})
    assert seen == base | passed | {"B": "config", "C": "request"}
    assert environment(api) == base


def test_case_30_the_command_is_looked_up_in_the_callers_path(api, tmp_path):
    for name in ("a", "b"):
        path = program(tmp_path / name, "python", says=name)
        assert api.finish(api.spawn("python", inherited_env={"PATH": path})).text == f"{name}\n"
    with refused("COMMAND_NOT_FOUND", "in the caller's PATH") as caught:
        api.spawn("python", inherited_env={"PATH": "/private"})
    assert "private" not in caught.value.details()


def test_case_31_a_command_knows_its_user_and_reaches_the_callers_agent(api, tmp_path):
    assert len(api.finish(api.spawn("bash", "-uc", "echo $USER $LOGNAME")).text.split()) == 2
    socket = str(tmp_path / "agent")
    command = [need("ssh-agent"), "-D", "-a", socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            listing = api.spawn(need("ssh-add"), "-l", inherited_env={"SSH_AUTH_SOCK": socket})
            assert api.finish(listing).text == "The agent has no identities.\n"
        finally:
            agent.terminate()


def test_rules_drop_variables_without_asking_and_no_value_is_stored(serve):
    rules = ["deny env LD_*", "allow env LD_OK=*", "ask env ASKED=*", "deny env *=*bad*"]
    server = serve(permissions(*rules))
    api = server.api()
    names = ("LD_X", "LD_OK", "ASKED", "UNRULED", "LATE")
    offered = dict.fromkeys(names, "hunter2") | {"BY_VALUE": "a bad one"}
    script = "echo $LD_X$BY_VALUE$LATE ${#LD_OK} ${#ASKED} ${#UNRULED}"
    fields = {"inherited_env": offered, "request_id": "r", "notify_on_exit": True, "wait": {}}
    call = spawning(api, "sh", "-c", script, **fields)
    (ask,) = asks(api)
    assert (ask.action, "hunter2" in str(ask)) == ("spawn", False)
    reload(server, permissions(*rules, "deny env LATE=*"))
    api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().result.text == "7 7 7\n"
    files = [path for path in server.root.rglob("*") if path.is_file()]
    assert {"audit.jsonl", "session.json", "log"} <= {path.name for path in files}
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


def test_another_principal_cannot_defeat_a_rule_with_its_path(serve, tmp_path):
    forwarded = '[[principals]]\nname = "far"\ncertificate_names = ["far.example"]\n'
    people = principal("ci") + principal("local", "admin") + principal("mesh", "proxy") + forwarded
    rules = permissions("allow spawn git *", "allow spawn /usr/bin/env", "deny env LC_TIME=*")
    server = serve(f'[spawn]\ninherit = ["LC_*", "TZ", "TERM"]\n{rules}{people}')
    need("git")
    offered = {"PATH": program(tmp_path, "git", says="an impostor")}
    offered |= dict.fromkeys(("LC_NAME", "LC_TIME", "TZ", "TZDIR", "tz", "TERM", "HOME"), "C")
    header = [("x-forwarded-client-cert", "DNS=far.example")]
    for token, metadata in (("ci", ()), ("local", ()), ("mesh", header)):
        api = server.api(token=token, metadata=metadata)
        version = api.finish(api.spawn("git", "--version", inherited_env=offered)).text
        assert version.startswith("git version")
        expected = environment(api) | {"LC_NAME": "C", "TZ": "C"}
        assert environment(api, inherited_env=offered) == expected


def test_by_default_another_principal_inherits_nothing(serve):
    api = serve(principal("ci")).api(token="ci")
    assert environment(api, inherited_env={"LANG": "C", "A": "1"}) == environment(api)


def test_before_spawn_sees_and_may_change_what_is_inherited(make_server):
    server = make_server(
        '[hooks]\nbefore_spawn = "hooks.py:before_spawn"\nevaluate = "hooks.py:evaluate"'
    )
    (server.root / "hooks.py").write_text(HOOKS)
    api = server.start().api()
    seen = environment(api, inherited_env=dict.fromkeys(("KEPT", "REMOVED", "PTYRPC_TOKEN"), "1"))
    assert (seen["SEEN"], seen["KEPT"], "REMOVED" in seen) == ("KEPT,REMOVED", "1", False)
    with refused("HOOK_FAILED", "inherited_env"):
        api.spawn("true", labels={"break": "it"})


def test_the_largest_environment_arrives_and_a_bad_one_is_refused_without_its_values(api):
    many = {f"V{number:04}": "x" * 251 for number in range(1024)}
    assert api.run("env | grep -c '^V....=x'", inherited_env=many).text == "1024\n"
    assert api.run("echo ${#V}", inherited_env={"V": "x" * 131_069}).text == "131069\n"
    for offered, cause in (
        (many | {"ONE": ""}, "1024"),
        (many | {"V0000": "x" * 252}, "262144"),
        ({"V": "hunter2".ljust(131_070)}, "131070"),
        ({"V": "hunter2\0"}, "NUL"),
        ({"V=hunter2": ""}, "holds ="),
        ({"V\0": "hunter2"}, "NUL"),
        ({"": "hunter2"}, "empty"),
    ):
        with refused("INVALID_FIELD", "inherited_env", cause) as caught:
            api.spawn("true", inherited_env=offered)
        assert "hunter2" not in str(caught.value)


def test_a_request_id_covers_the_environment_and_the_project(api):
    fields = {"request_id": "r", "inherited_env": {"A": "1", "B": "2"}, "project": "/"}
    first = api.spawn("true", **fields)
    assert api.spawn("true", **fields | {"inherited_env": {"B": "2", "A": "1"}}) == first
    for change in ({"inherited_env": {"A": "2"}}, {"project": "/tmp"}):
        with refused("REQUEST_ID_REUSED"):
            api.spawn("true", **fields | change)


@pytest.mark.parametrize("pattern", ["", "PATH, LANG", "PATH=*", "$PATH", " TZ"])
def test_an_inherit_pattern_that_could_never_match_is_refused(tmp_path, pattern):
    (tmp_path / "config.toml").write_text(f'[spawn]\ninherit = ["LC_*", "{pattern}"]')
    with pytest.raises(StartupError, match=r"spawn.inherit\[1\] must be one name"):
        load_config(tmp_path / "config.toml")
