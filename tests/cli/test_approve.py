"""`ptyrpc approve` and `ptyrpc approvals`."""

import json
import re

import pytest

from tests.cli.conftest import ASK_ALWAYS, HOSTILE, HOSTILE_AS_TEXT
from tests.harness import eventually, refused


@pytest.fixture
def strict(serve):
    return serve(ASK_ALWAYS)


@pytest.fixture
def approver(make_cli, strict):
    return make_cli(PTYRPC_ADDRESS=strict.address)


def hold(api, *args):
    """Begin a Spawn of `echo`, and return its future once the server has raised an ask for it."""
    before = {ask.id for ask in api.ListAsks().asks}
    held = api.Spawn.future(command="echo", args=args, description="a test")
    eventually(lambda: {ask.id for ask in api.ListAsks().asks} - before)
    return held


def test_a_conversation_in_a_terminal(strict, approver, terminal):
    api = strict.api()
    window = terminal("approve", env=approver.variables, rows=60)
    window.shows("waiting for asks")
    window.type("o", "Enter")  # No ask is showing, so this must not answer a later one.
    window.shows("\no\n")
    window.api.wait(window.id, input_wanted=True)

    held = hold(api, HOSTILE)
    window.shows(f"spawn: echo '{HOSTILE_AS_TEXT}'", "[o]nce")
    window.type("what", "Enter")
    window.type("r use printf", "Enter")
    with refused("CORRECTED", "use printf"):
        held.result()

    held = hold(api, "withdrawn")
    window.shows("echo withdrawn")
    held.cancel()
    window.shows("no longer pending")

    held = hold(api, "fine")
    window.shows("echo fine")
    window.type("a echo *", "Enter")
    assert held.result().session.args == ["fine"]
    window.shows("allowed, and stored as")
    assert api.ListApprovals().approvals[0].resources == ["echo *"]
    window.type("", "C-c")
    assert window.exit_code() == 130


def test_answers_from_a_pipe_go_in_order(strict, approver):
    first, second = hold(strict.api("a"), "1"), hold(strict.api("b"), "2")
    approver("approve", stdin=b"once\nreject\n")
    assert first.result().session.args == ["1"]
    with refused("DECLINED"):
        second.result()


def test_answering_by_id_then_listing_and_revoking(strict, approver):
    api = strict.api()
    held = hold(api, "[red]a")
    (ask,) = approver.json("approve", "--list")
    approval_id = approver("approve", ask["id"], "--always")[0].strip()
    assert held.result().session.args == ["[red]a"]
    assert "ASK_NOT_FOUND" in approver.fails("approve", ask["id"])

    row = approver("approvals", "list")[0].splitlines()[1]
    assert row.split() == [approval_id, "local", "spawn", "exact", "echo", "'[red]a'"]
    assert approver("approvals", "revoke", approval_id)[0] == f"{approval_id}: revoked\n"
    assert json.loads(approver("approvals", "list", "--json")[0]) == []
    assert "no such approval" in approver.fails("approvals", "revoke", approval_id)


def hold_with_env(api, word):
    """Begin a Spawn that raises two asks, and return its future and those asks."""
    held = api.Spawn.future(command="echo", args=[word], env={"A": word}, description="a test")
    return held, eventually(lambda: api.ListAsks().asks)


def test_a_calls_asks_are_one_question(strict, approver):
    api = strict.api()
    held, _ = hold_with_env(api, "one")
    out = approver("approve", stdin=b"always echo *\n")[0]
    assert "\n  env: A=one\n  spawn: echo one\n" in out
    assert out.count("[o]nce") == 1
    assert held.result().session.args == ["one"]
    (stored,) = api.ListApprovals().approvals
    assert (stored.action, stored.resources) == ("spawn", ["echo *"])


def test_a_calls_id_answers_all_its_asks_and_an_asks_id_only_one(strict, approver):
    api = strict.api()
    held, (env, spawn) = hold_with_env(api, "two")
    assert approver("approve", "--list")[0].startswith(f"{env.call_id} from local")
    assert f"ptyrpc approve {env.call_id}" in approver("approve", env.id)[1]
    assert [ask.id for ask in api.ListAsks().asks] == [spawn.id]
    approver("approve", env.call_id)
    held.result()
    assert "no pending ask" in approver.fails("approve", env.call_id)

    # This follows the hint that a held command prints.
    command = approver.start("run", "--env", "A=1", "echo", "three")
    hint = command.stderr.readline().decode()
    stored = approver.json("approve", re.findall(r"call_\w+", hint)[0], "--always")["approvals"]
    assert {approval["action"] for approval in stored} >= {"env", "spawn"}
    assert command.wait(60) == 0
