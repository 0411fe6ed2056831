"""Quotas hold when calls race, and one principal cannot use up another's share."""

from collections import Counter

import pytest

from ptyrpc.v1 import wait_pb2
from tests.access.configs import principal, spawning
from tests.harness import error_info, eventually, refused


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("sessions_per_owner", "OWNER_QUOTA"),
        ("running_per_principal", "PRINCIPAL_QUOTA"),
        ("running_sessions", "SERVER_QUOTA"),
        ("spawns_per_minute", "RATE_LIMIT"),
    ],
)
def test_racing_spawns_cannot_overshoot(serve, key, reason):
    server = serve(f"[limits]\n{key} = 2")
    owners = [server.api("one" if key == "sessions_per_owner" else f"o{n}") for n in range(10)]
    calls = [spawning(api, "cat") for api in owners]
    outcomes = Counter(error_info(call).reason if call.exception() else "OK" for call in calls)
    assert outcomes == {"OK": 2, reason: 8}
    assert len(server.processes("cat")) == 2
    with refused(reason, key, 2):
        owners[0].spawn("cat")


def test_the_oldest_ended_session_makes_room_once_the_new_one_has_started(serve):
    api = serve("[limits]\nsessions_per_owner = 3").api()
    running = api.spawn("cat")
    older, newer = (api.run("true").session.id for _ in range(2))
    with refused("COMMAND_NOT_FOUND"):
        api.spawn("no-such-program")
    assert api.ids() == [running, older, newer]
    latest = api.spawn("cat")
    assert api.ids() == [running, newer, latest]


def test_one_principal_cannot_crowd_out_another(serve):
    server = serve(principal("greedy") + principal("modest"))
    modest = server.api(token="modest")
    theirs = modest.run("true").session.id
    for number in range(10):
        server.api(f"invented-{number}", "greedy").spawn("cat")
    with refused("PRINCIPAL_QUOTA", 10):
        server.api("one more", "greedy").spawn("cat")
    assert modest.ids() == [theirs]
    modest.spawn("cat")
    info = modest.GetServerInfo()
    assert (info.limits.running_per_principal, info.limits.retention.seconds) == (10, 86_400)
    assert (info.usage.owner_sessions, info.usage.running_sessions) == (2, 1)


def test_a_wait_is_counted_before_anything_is_done(serve):
    api = serve("[limits]\nstreams_per_principal = 2").api()
    session_id = api.spawn("cat")
    watch, wait = api.Watch(id=session_id), api.Wait.future(id=session_id)
    eventually(lambda: api.GetServerInfo().usage.streams == 2)
    for attempt in (
        lambda: next(api.Watch(notices=True)),
        lambda: api.wait(session_id),
        lambda: api.spawn("true", wait={}),
        lambda: api.type(session_id, "never typed\n"),
    ):
        with refused("STREAM_QUOTA", 2):
            attempt()
    api.Write(id=session_id, keys=["C-d"])
    assert (wait.result().result.reason, wait.result().result.text) == (wait_pb2.REASON_EXIT, "")
    assert next(watch).exit.session.id == session_id
    assert api.ids() == [session_id]


def test_searches_beyond_the_limit_queue(serve):
    api = serve("[limits]\nsearches = 1").api()
    session_id = api.run("seq 200000").session.id
    calls = [api.Read.future(id=session_id, pattern=rf"^{n}9{{5}}$") for n in ("", "1") * 4]
    assert [call.result().lines[0].text for call in calls] == ["99999", "199999"] * 4
