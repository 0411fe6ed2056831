"""A call that reaches the wrong node says which is the right one, and does nothing."""

import re

import pytest

from tests.harness import Server, error_info, refused

# One worker runs all of these, so that their shared server starts once.
pytestmark = pytest.mark.xdist_group("wrong-node")

ELSEWHERE = "pty_0badcafe.west.example"


@pytest.fixture(scope="module")
def east():
    node = Server(args=["--node", "east.example"])
    try:
        yield node.start()
    finally:
        node.close()


def test_ids_carry_the_nodes_name(east):
    api = east.api("ids", metadata=[("ptyrpc-node", "east.example")])
    session_id = api.spawn("true")
    assert re.fullmatch(r"pty_[0-9a-f]{8}\.east\.example", session_id)
    assert api.GetServerInfo().node == "east.example"
    assert api.Get(id=session_id).session.id == session_id


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("Get", {}),
        ("Read", {}),
        ("Wait", {}),
        ("Watch", {}),
        ("Write", {"text": "x"}),
        ("Kill", {}),
        ("Resize", {"size": {"rows": 5, "columns": 5}}),
        ("Signal", {"signal": "INT"}),
        ("GetScreen", {}),
        ("AnswerAsk", {"decision": "DECISION_ONCE"}),
    ],
)
def test_another_nodes_id_is_refused(east, method, fields):
    call = getattr(east.api(), method)
    with refused("WRONG_NODE", "west.example", "ptyrpc-node") as caught:
        next(call(id=ELSEWHERE, **fields))
    assert error_info(caught.value).metadata["node"] == "west.example"


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("Spawn", {"command": "true", "description": "a test"}),
        ("List", {}),
        ("Watch", {"notices": True}),
        ("Acknowledge", {"ids": [ELSEWHERE]}),
        ("CloseOwner", {}),
        ("GetServerInfo", {}),
        ("ListAsks", {}),
        ("WatchAsks", {}),
        ("RevokeApproval", {"id": ELSEWHERE}),
    ],
)
def test_a_call_that_names_another_node_is_refused(east, method, fields):
    kept = east.api(method).spawn("true")
    call = getattr(east.api(method, metadata=[("ptyrpc-node", "west")]), method)
    with refused("WRONG_NODE", "west", "east.example"):
        next(call(**fields))
    assert east.api(method).ids() == [kept]


@pytest.mark.parametrize("session_id", ["pty_0badcafe.east.example", "pty_0badcafe"])
def test_an_absent_id_that_names_no_other_node_is_not_found(east, session_id):
    with refused("SESSION_NOT_FOUND"):
        east.api().Get(id=session_id)


def test_a_node_without_a_name_refuses_a_named_id(api):
    with refused("WRONG_NODE", "west.example", "no name"):
        api.Get(id=ELSEWHERE)
