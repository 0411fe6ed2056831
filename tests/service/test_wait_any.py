"""WaitAny: the first of several sessions in which a condition holds."""

import pytest

from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import eventually, refused, seconds
from tests.service.test_listening import SERVE


def targets(*session_ids):
    return [{"id": session_id} for session_id in session_ids]


def test_the_first_session_to_end_is_returned_with_its_own_output(api):
    first, second = (api.prompt("sh", "-c", f"read x; echo {name}") for name in ("one", "two"))
    waiting = api.WaitAny.future(targets=targets(first, second))
    eventually(lambda: api.GetServerInfo().usage.streams)
    api.Write(id=second, text="\n")
    result = waiting.result().result
    assert (result.reason, result.session.id, result.text) == (pb.REASON_EXIT, second, "\ntwo\n")


def test_each_target_has_its_own_position(api):
    sessions = [api.prompt("sh", "-c", f"echo ready {n}; read x") for n in (1, 2)]
    positions, lines = dict.fromkeys(sessions, 0), []
    for _ in sessions:
        waited_on = [{"id": key, "position": position} for key, position in positions.items()]
        result = api.WaitAny(targets=waited_on, wait={"pattern": "ready"}).result
        positions[result.session.id] = result.position
        lines.append(result.line)
    assert lines == ["ready 1", "ready 2"]


def test_the_order_of_the_list_decides_even_if_the_first_takes_longer_to_search(api):
    long = api.run("seq 1000000; echo found").session.id
    short = api.run("echo found").session.id
    for order in ([long, short], [short, long]):
        result = api.WaitAny(targets=targets(*order), wait={"pattern": "fo+und"}).result
        assert (result.reason, result.session.id) == (pb.REASON_MATCH, order[0])


@pytest.mark.parametrize(
    ("script", "condition", "reason"),
    [
        ("read x", {"input_wanted": True}, pb.REASON_INPUT_WANTED),
        (SERVE, {"listening": True}, pb.REASON_LISTENING),
    ],
    ids=["input", "port"],
)
def test_other_conditions_apply_to_each_session(api, script, condition, reason):
    sessions = [api.spawn("sleep", "100"), api.sh(script)]
    result = api.WaitAny(targets=targets(*sessions), wait=condition).result
    assert (result.reason, result.session.id) == (reason, sessions[1])


def test_an_expired_wait_returns_the_first_target(api):
    sessions = [api.prompt("sh", "-c", f"echo {name}; read x") for name in ("one", "two")]
    result = api.WaitAny(targets=targets(*sessions), wait={"timeout": seconds(0.05)}).result
    assert (result.reason, result.session.id) == (pb.REASON_WAIT_EXPIRED, sessions[0])
    assert result.text == "one\n"


def test_it_counts_as_one_stream_and_gives_it_back_when_cancelled(serve):
    api = serve("[limits]\nstreams_per_principal = 1").api()
    sessions = [api.spawn("cat") for _ in range(4)]
    waiting = api.WaitAny.future(targets=targets(*sessions * 16))
    eventually(lambda: api.GetServerInfo().usage.streams == 1)
    assert not waiting.done()
    waiting.cancel()
    eventually(lambda: api.GetServerInfo().usage.streams == 0)


def test_bad_targets_are_named(api, server):
    mine, other = api.spawn("cat"), server.api(owner="someone-else")
    with refused("INVALID_FIELD", "targets"):
        api.WaitAny()
    with refused("INVALID_FIELD", "targets", 64):
        api.WaitAny(targets=targets(mine) * 65)
    with refused("INVALID_FIELD", "targets[1].id"):
        api.WaitAny(targets=targets(mine, ""))
    with refused("INVALID_FIELD", "targets[0].position"):
        api.WaitAny(targets=[{"id": mine, "position": -1}])
    with refused("POSITION_PAST_END", mine):
        api.WaitAny(targets=[{"id": mine, "position": 1}])
    with refused("SESSION_NOT_FOUND", mine):
        other.WaitAny(targets=targets(mine))
