"""Today's server starts on the state directory, config and hooks that the release's server used."""

from types import SimpleNamespace

import pytest

from ptyrpc.v1 import permission_service_pb2 as permission_pb
from ptyrpc.v1 import session_pb2 as pb
from tests.access.configs import asks
from tests.durability.support import QUICK_HEARTBEAT, notices
from tests.harness import eventually, refused, seconds
from tests.release.replies import as_seen_by, ending
from tests.release.servers import serving
from tests.release.versions import TODAY

pytestmark = pytest.mark.xdist_group("release-state")

CONFIG = """
{heartbeat}
[limits]
sessions_per_owner = 10
output_bytes = "64KiB"
retention = "1h30m"

[spawn]
env = {{ FROM_CONFIG = "yes" }}

[permissions]
rules = [
  {{ action = "*", resource = "*", effect = "allow" }},
  {{ action = "spawn", resource = "echo *", effect = "ask" }},
]

[hooks]
before_spawn = "{hooks}:cap_and_tag"
evaluate = "{hooks}:review"
after_call = "{hooks}:log_call"
"""
FULL_SCREEN = r"printf '\033[?1049h\033[3;5H\033[1;31mred é\033[0m'"


def spawning(api, *argv):
    return api.Spawn.future(command=argv[0], args=argv[1:], description="a test", wait={})


def store_approval(api, *argv, save=()):
    held = spawning(api, *argv)
    api.AnswerAsk(id=asks(api)[0].id, decision=permission_pb.DECISION_ALWAYS, save=save)
    held.result()


def everything_about(api, session_id):
    """The replies to every call that reads an ended session."""
    session = api.Get(id=session_id).session
    output, end = api.output(session_id, position=session.first_position)
    return {
        "session": session,
        "output": output,
        "end": end,
        "first page": api.Read(id=session_id),
        "last page": api.Read(id=session_id, tail=True, limit=20),
        "search": api.Read(id=session_id, pattern="999$|err", context=1),
        "screen": api.GetScreen(id=session_id) if session.mode == pb.MODE_PTY else "",
    }


def fill_state_directory(server):
    """Make one of each kind of record, and return what the server says about them."""
    api, old = server.api("author"), SimpleNamespace()
    killed = api.prompt("cat", title="a title", labels={"a": "b"})
    api.type(killed, "typed\n")
    api.Kill(id=killed)
    old.long = api.run("seq 30000; exit 5").session.id
    old.full_screen = api.run(FULL_SCREEN, size={"rows": 5, "columns": 20}).session.id
    pipes = api.run("echo out; echo err >&2", mode=pb.MODE_PIPES).session.id
    ended = (killed, old.long, old.full_screen, pipes)
    old.sessions = {session_id: everything_about(api, session_id) for session_id in ended}

    pending, acknowledged, removed = (
        api.run(f"echo {word}", notify_on_exit=True).session.id
        for word in ("pending", "acknowledged", "removed")
    )
    api.Acknowledge(ids=[acknowledged])
    api.Kill(id=removed, cleanup=True)
    old.notices = notices(api)
    old.ids = [*ended, pending, acknowledged]

    approver = server.api("approver")
    store_approval(approver, "echo", "exact")
    store_approval(approver, "echo", "any", "thing", save=["echo any *"])
    store_approval(approver, "echo", "revoked")
    approver.RevokeApproval(id=approver.ListApprovals().approvals[-1].id)
    old.approvals = approver.ListApprovals().approvals

    server.api("closed").CloseOwner()
    old.interrupted = server.api("interrupted").prompt("cat", notify_on_exit=True)
    return old


@pytest.fixture(scope="module")
def upgrade(release):
    config = CONFIG.format(heartbeat=QUICK_HEARTBEAT, hooks=release.source / "examples/hooks.py")
    with serving(release, config) as server:
        old = fill_state_directory(server)
        assert server.stop() == 0
        old.audit = server.audit()
        yield server.start_as(TODAY), old


@pytest.fixture
def server(upgrade):
    return upgrade[0]


@pytest.fixture
def old(upgrade):
    return upgrade[1]


@pytest.fixture
def api(server):
    return server.api("author")


def test_ended_sessions_read_as_they_did(api, old, release):
    assert api.ids() == old.ids
    for session_id, before in old.sessions.items():
        assert as_seen_by(release, everything_about(api, session_id)) == as_seen_by(release, before)


def test_a_log_that_has_dropped_its_start_keeps_its_line_numbers(api, old):
    page = api.Read(id=old.long, limit=2000)
    assert (page.first_offset > 0, page.total_lines, len(page.lines)) == (True, 30_000, 2000)
    assert [line.text for line in page.lines] == [str(line.number) for line in page.lines]


def test_the_last_screen_of_a_full_screen_program_is_kept(api, old):
    screen = api.GetScreen(id=old.full_screen)
    assert (screen.alternate, screen.lines) == (True, ["", "", "    red é", "", ""])


def test_a_session_that_the_stop_ended_is_told(server, old):
    [notice] = notices(server.api("interrupted"))
    assert notice.session.id == old.interrupted
    assert ending(notice.session) == (pb.STATUS_KILLED, pb.CAUSE_SHUTDOWN, 143)


def test_pending_notices_stay_and_acknowledged_ones_stay_gone(api, old, release):
    pending = notices(api)
    assert [notice.last_line for notice in pending] == ["pending", "removed"]
    assert as_seen_by(release, pending) == as_seen_by(release, old.notices)


def test_stored_approvals_still_count_and_a_revoked_one_does_not(server, old, release):
    api = server.api("approver")
    approvals = api.ListApprovals().approvals
    assert [list(approval.resources) for approval in approvals] == [["echo exact"], ["echo any *"]]
    assert as_seen_by(release, approvals) == as_seen_by(release, old.approvals)
    assert spawning(api, "echo", "exact").result().result.text == "exact\n"
    assert spawning(api, "echo", "any", "other").result().result.text == "any other\n"
    held = spawning(api, "echo", "revoked")
    api.AnswerAsk(id=asks(api)[0].id, decision=permission_pb.DECISION_REJECT)
    with refused("DECLINED"):
        held.result()


def test_a_closed_owner_stays_closed(server):
    with refused("OWNER_CLOSED"):
        server.api("closed").spawn("true")


def test_the_audit_log_goes_on_in_the_same_form(server, old):
    session_id = server.api("audited").spawn("true")
    audit = server.audit()
    assert audit[: len(old.audit)] == old.audit
    earlier = next(entry for entry in old.audit if entry["action"] == "spawn")
    [added] = [entry for entry in server.decisions() if entry.get("session") == session_id]
    assert added.keys() >= earlier.keys()
    assert [added[key] for key in ("principal", "action", "decision", "by")] == [
        earlier[key] for key in ("principal", "action", "decision", "by")
    ]


def test_the_releases_example_hooks_work(server):
    api = server.api("hooked")
    result = api.run("echo $AGENT_OWNER $FROM_CONFIG")
    assert (result.text, result.session.timeout.ToTimedelta()) == ("hooked yes\n", seconds(600))

    held = spawning(api, "true", "--force")
    ask = asks(api)[0]
    assert ask.message == "this uses --force"
    api.AnswerAsk(id=ask.id, decision=permission_pb.DECISION_REJECT)
    with refused("DECLINED"):
        held.result()

    def logged_outcomes():
        calls = [entry for entry in server.logged("call") if entry.get("owner") == "hooked"]
        return {(entry["method"], entry["outcome"]) for entry in calls}

    eventually(lambda: logged_outcomes() >= {("Spawn", "OK"), ("Spawn", "DECLINED")})
