"""A call's asks are raised together."""

import pytest

from ptyrpc.limits import PENDING_ASKS
from tests.access.configs import ONCE, REJECT, asks, permissions, spawning
from tests.harness import Server, eventually, refused


@pytest.fixture(scope="module")
def strict():
    server = Server(
        permissions("allow spawn echo *") + "[limits]\nsessions_per_owner = 50\n"
        "running_sessions = 50\nrunning_per_principal = 50"
    )
    try:
        yield server.start()
    finally:
        server.close()


def three_asks(api):
    return spawning(api, "true", env={"A": "1"}, workdir="/")


def decisions(server, ask):
    entries = (entry for entry in server.decisions() if entry.get("session") == ask.session_id)
    return [(e["action"], e["decision"]) for e in entries if e["decision"] != "ask"]


def test_they_share_an_id_and_can_be_answered_one_at_a_time(strict):
    api = strict.api()
    call = three_asks(api)
    pending = asks(api, 3)
    assert [ask.action for ask in pending] == ["external_directory", "env", "spawn"]
    assert {(ask.call_id, ask.asks_in_call) for ask in pending} == {(pending[0].call_id, 3)}
    assert {held.call_id for held in api.GetServerInfo().held_calls} == {pending[0].call_id}
    alone = spawning(api, "false")
    last = asks(api, 4)[3]
    assert last.call_id == last.id
    for ask in (last, *reversed(pending)):
        assert pending[0].session_id not in api.ids()
        api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().session.id == pending[0].session_id
    alone.result()


def test_one_rejection_ends_them_all_with_its_feedback(strict):
    api = strict.api()
    call = three_asks(api)
    directory, _, spawn = asks(api, 3)
    api.AnswerAsk(id=directory.id, decision=ONCE)
    api.AnswerAsk(id=spawn.id, decision=REJECT, message="use echo")
    with refused("CORRECTED", "use echo"):
        call.result()
    assert api.ListAsks().asks == []
    wanted = [("external_directory", "allow"), ("env", "deny"), ("spawn", "deny")]
    assert decisions(strict, spawn) == wanted


def test_they_all_go_with_the_caller(strict):
    api = strict.api()
    call = three_asks(api)
    pending = asks(api, 3)
    call.cancel()
    asks(api, 0)
    assert decisions(strict, pending[0]) == [(ask.action, "withdrawn") for ask in pending]


def test_the_limit_counts_calls(strict):
    api = strict.api()
    calls = [three_asks(api) for _ in range(PENDING_ASKS)]
    pending = asks(api, 3 * PENDING_ASKS)
    with refused("PRINCIPAL_QUOTA"):
        three_asks(api).result()
    api.AnswerAsk(id=pending[0].id, decision=REJECT)
    for call in calls:
        with refused("DECLINED"):
            call.result()


def test_leaving_the_default_sandbox_is_asked_about_even_with_no_rules(api):
    call = spawning(api, "true", default_sandbox="read-only", sandbox="none")
    (ask,) = eventually(lambda: [ask for ask in api.ListAsks().asks if ask.owner == api.owner])
    assert (ask.action, ask.resources, ask.command) == ("sandbox", ["none"], "true")
    api.AnswerAsk(id=ask.id, decision=ONCE)
    assert call.result().session.sandbox == ""
