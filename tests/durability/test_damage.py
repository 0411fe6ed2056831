"""A damaged file affects only its own session or record. A format that is too new is refused."""

import json
import subprocess
from random import Random

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import (
    DAMAGES,
    QUICK_HEARTBEAT,
    damage,
    folder,
    noticed,
    session_folders,
    until_gone,
)
from tests.harness import eventually, refused

ROOMY = f'{QUICK_HEARTBEAT}[limits]\nsessions_per_owner = 500\noutput_bytes = "8KiB"\n'
FIRST, MIDDLE, LAST = (f"{start:016x}" for start in (0, 1024, 2048))
LOGS = [f"{segment}.{kind}" for segment in (FIRST, MIDDLE, LAST) for kind in ("log", "idx")]
FILES = {
    pb.MODE_PTY: ["session.json", "state.json", "screen.json", "receipts", *LOGS],
    pb.MODE_PIPES: LOGS,
}


def sample(api, mode):
    """An ended session with every kind of file, and three segments of output."""
    if mode == pb.MODE_PIPES:
        script = "for i in 1 2 3; do seq 150; seq 130 >&2; done; exit 3"
        return api.run(script, mode=mode, notify_on_exit=True).session.id
    session_id = api.sh("read line; seq 600; exit 3", notify_on_exit=True)
    api.Resize(id=session_id, size={"rows": 10, "columns": 40})
    api.Write(id=session_id, text="go\n", request_id=session_id, wait={})
    return session_id


def everything_about(api, session_id):
    """Make every call that reads a session, check the output's order, and return the replies."""
    session = api.Get(id=session_id).session
    events, position = [], 0
    for event in api.Watch(id=session_id, deadline=20):
        events.append(event)
        if not (event.HasField("exit") or event.HasField("heartbeat")):
            assert max(event.output.position, event.gap.start) == position
            assert event.output.data or event.gap.end > position
            position = event.gap.end or position + len(event.output.data)
    assert position == session.total_bytes
    queries = [{}, {"offset": 300}, {"tail": True}, {"pattern": "99", "context": 1}]
    return (
        session,
        [event for event in events if not event.HasField("heartbeat")],
        [api.Read(id=session_id, deadline=20, **query) for query in queries],
        api.Wait(id=session_id, deadline=20, wait={"pattern": "absent", "max_text_bytes": 100}),
        session.mode == pb.MODE_PTY and api.GetScreen(id=session_id, deadline=20),
    )


@pytest.mark.parametrize("mode", FILES, ids=["pty", "pipes"])
def test_any_damage_to_any_file_of_a_session_costs_that_session_only(serve, mode):
    server = serve(ROOMY)
    api, random = server.api(), Random(mode)
    bystander, talker = sample(api, mode), api.prompt("cat")
    before = everything_about(api, bystander)
    victims = {sample(api, mode): (file, kind) for file in FILES[mode] for kind in DAMAGES}
    server.crash()
    for session_id, (file, kind) in victims.items():
        damage(folder(server, session_id) / file, kind, random)

    api = server.start().api()
    listed = api.ids(page_size=1000)
    assert set(noticed(api)) == {bystander, *victims}
    for session_id, (file, kind) in victims.items():
        print(file, kind)  # pytest shows this if one of the next assertions fails.
        assert session_id in listed or file == "session.json"
        if session_id in listed:
            session, *_ = everything_about(api, session_id)
            if file in ("screen.json", "receipts", f"{FIRST}.log"):
                assert session.exit.code == 3
            api.Kill(id=session_id, cleanup=True)
            assert not folder(server, session_id).exists()
    assert everything_about(api, bystander) == before
    assert api.type(talker, "fine\n").text == "fine\nfine\n"


def test_records_that_parse_but_make_no_sense_spoil_no_list(serve):
    server = serve(ROOMY)
    api = server.api()
    edits = [
        ("sessions/{}/session.json", lambda record: record.update(create_time_ns=10**30)),
        ("sessions/{}/session.json", lambda record: record.update(timeout=1e300)),
        ("sessions/{}/session.json", lambda record: record.update(rows=2**40)),
        ("sessions/{}/state.json", lambda state: state.update(pid=2**40)),
        ("sessions/{}/state.json", lambda state: state["exit"].update(time_ns=10**30)),
        ("sessions/{}/state.json", lambda state: state["exit"].update(extent=[9, -5, 0, False])),
        ("notices/{}.json", lambda notice: notice["state"]["exit"].update(code=2**40)),
        ("notices/{}.json", lambda notice: notice["record"].update(id="pty_00000000")),
    ]
    ids = [api.run("echo kept", notify_on_exit=True).session.id for _ in edits]
    server.crash()
    for session_id, (pattern, edit) in zip(ids, edits, strict=True):
        path = server.state_dir / pattern.format(session_id)
        edit(content := json.loads(path.read_bytes()))
        path.write_text(json.dumps(content))

    api = server.start().api()
    statuses = {session.id: session.status for session in api.List().sessions}
    assert statuses == dict(
        zip(ids[3:], [pb.STATUS_LOST] * 3 + [pb.STATUS_EXITED] * 2, strict=True)
    )
    assert [api.lines(session_id) for session_id in statuses] == [["kept"]] * 5
    assert noticed(api) == ids[:6]


def test_a_running_session_that_loses_its_record_is_ended_and_in_time_removed(serve):
    server = serve('[limits]\nretention = "2s"')
    api = server.api()
    torn, stateless = (api.Get(id=api.prompt("cat")).session for _ in range(2))
    server.crash()
    damage(folder(server, torn.id) / "session.json", "torn", None)
    damage(folder(server, stateless.id) / "state.json", "zeroed", None)
    (server.state_dir / "sessions/pty_00000000/session.json").mkdir(parents=True)

    api = server.start().api()
    until_gone(torn.pid)
    assert list(api.List().sessions) == [stateless]
    assert [entry["path"] for entry in server.logged("damaged")] == [str(folder(server, torn.id))]
    eventually(lambda: session_folders(server) == {stateless.id})


def test_a_damaged_notice_closure_or_approval_costs_itself_only(serve):
    rules = '[permissions]\nrules = [{ action = "spawn", resource = "sh *", effect = "allow" }]'
    server = serve(ROOMY + rules)
    api, random = server.api(), Random(0)
    kinds = ["empty", "torn", "zeroed", "noise", "extended"]
    for number in range(len(kinds) + 1):
        api.run("true", notify_on_exit=True)
        server.api(f"owner{number}").CloseOwner()
        spawn = api.Spawn.future(command="echo", args=[str(number)], description="a test")
        (ask,) = eventually(lambda: api.ListAsks().asks)
        api.AnswerAsk(id=ask.id, decision="DECISION_ALWAYS")
        spawn.result()
    sessions = api.ids()
    server.crash()
    spared = {}
    for name in ("notices", "closed-owners", "approvals"):
        intact, *others = sorted((server.state_dir / name).iterdir())
        spared[name] = json.loads(intact.read_bytes())
        for path, kind in zip(others, kinds, strict=True):
            damage(path, kind, random)
        intact.with_suffix(".json.new").write_text('{"half')

    api = server.start().api()
    assert api.ids() == sessions
    assert noticed(api) == [spared["notices"]["record"]["id"]]
    assert [approval.id for approval in api.ListApprovals().approvals] == [
        spared["approvals"]["id"]
    ]
    with refused("OWNER_CLOSED"):
        server.api(spared["closed-owners"]["owner"]).sh("true")
    assert len(server.logged("damaged record")) == 3 * len(kinds)
    assert not list(server.state_dir.rglob("*.new"))


@pytest.mark.parametrize(
    ("content", "words"),
    [("2\n", ["has format 2", "formats up to 1"]), ("\0\0", ["FORMAT", "should hold a format"])],
    ids=["newer", "damaged"],
)
def test_a_format_that_cannot_be_read_is_refused_and_left_alone(make_server, content, words):
    server = make_server()
    server.state_dir.mkdir()
    (server.state_dir / "FORMAT").write_text(content)
    done = subprocess.run(server.command(), env=server.env, capture_output=True, text=True)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    for word in (*words, str(server.state_dir)):
        assert word in " ".join(done.stderr.split())
    assert [path.read_text() for path in server.state_dir.iterdir()] == [content]
