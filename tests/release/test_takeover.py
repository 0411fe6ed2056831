"""Today's server takes over the sessions that the release's server left running, and the reverse.

One takeover serves many tests, so each test has sessions of its own in it.
"""

import os
import signal
import sys
from dataclasses import astuple
from types import SimpleNamespace

import pytest

from ptyrpc.v1 import pty_service_pb2, wait_pb2
from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import QUICK_HEARTBEAT, notices
from tests.harness import SHELL, eventually, is_alive, need, parent_of, refused, seconds
from tests.release.programs import flood
from tests.release.replies import as_seen_by, ending
from tests.release.servers import keeper_package, serving
from tests.release.versions import TODAY, Version

pytestmark = pytest.mark.xdist_group("release-takeover")

CONFIG = f"""
{QUICK_HEARTBEAT}
on_stop = "keep"

[limits]
sessions_per_owner = 25
output_bytes = "1GiB"

[permissions]
rules = [
  {{ action = "*", resource = "*", effect = "allow" }},
  {{ action = "input", resource = "touch *", effect = "deny" }},
]
"""
TIMEOUT = seconds(2)
# Both requests leave a line in the file `ledger` each time that they take effect.
REPEATED_SPAWN = {
    "command": "sh",
    "args": ["-c", "echo started >>ledger; exec cat >>ledger"],
    "description": "a test",
    "request_id": "the spawn",
    "wait": {"input_wanted": True},
}
REPEATED_WRITE = {"text": "written\n", "request_id": "the write", "wait": {"input_wanted": True}}


def start_shell(api):
    """A shell that has a variable set, and whose prompt is `> `."""
    shell = api.prompt(*SHELL, env={"PS1": "> ", "HISTFILE": "", "INPUTRC": "/dev/null"})
    api.type(shell, "kept=42\n")
    return shell


def start_flood(api):
    session_id = api.spawn(sys.executable, flood.__file__, "hurry")
    api.expect(session_id, "^0000000 ")
    return session_id


def finish_flood_while_typing(server, api, session_id):
    """Let the flood run at full speed to its end, and check every byte of it.

    While a session is being typed into, the server tells the keepers of floods to rest.
    """
    typed_into = api.prompt("sh", "-c", "stty -echo; cat >/dev/null")
    (server.project / "hurry").touch()
    while not api.Get(id=session_id).session.HasField("exit"):
        api.type(typed_into, "a line\n")
    output, end = api.output(session_id)
    assert ending(end.session) == (pb.STATUS_EXITED, pb.CAUSE_FINISHED, 0)
    blocks, _, count = output.rpartition(b"\r\n")
    is_whole = blocks == b"".join(map(flood.block, range(int(count))))
    assert is_whole  # A comparison in the assertion would make pytest diff many megabytes.


def send_both_requests(api):
    """Return the session's id, and where the server says that the write went in."""
    session_id = api.Spawn(**REPEATED_SPAWN).session.id
    written = api.Write(id=session_id, **REPEATED_WRITE)
    return session_id, written.position, written.bytes_written


def assert_each_request_took_effect_once(server, api, first_replies):
    assert send_both_requests(api) == first_replies
    api.type(first_replies[0], "new\n")
    assert (server.project / "ledger").read_text() == "started\nwritten\nnew\n"


def start_sessions(server, api):
    """Start every test's sessions, and return their ids and what else the tests will compare."""
    old = SimpleNamespace()
    old.shell, old.half_typed = start_shell(api), start_shell(api)
    api.Write(id=old.half_typed, text="tou", wait={"input_wanted": True})
    old.signalled = api.prompt("sh", "-c", 'trap "echo caught; exit 7" USR1; read line')
    old.killed = api.prompt("sh", "-c", "setsid sleep 300 & echo $!; read line")

    old.untouched = api.prompt("cat", title="a title", labels={"a": "b"}, timeout=seconds(3600))
    api.type(old.untouched, "before\n")
    old.untouched_session = api.Resize(id=old.untouched, size={"rows": 9, "columns": 33}).session

    (server.project / "note.txt").write_text("first\nthird\n")
    old.vim = api.prompt(need("vim"), "--clean", "-n", "note.txt")
    api.type(old.vim, "ggA line")
    eventually(lambda: api.GetScreen(id=old.vim).lines[0] == "first line")

    for gate in ("pipes-gate", "unseen-gate"):
        os.mkfifo(server.project / gate)
    script = "echo out1; echo err1 >&2; read x <pipes-gate; echo out2; echo err2 >&2; exit 4"
    old.pipes = api.sh(script, mode=pb.MODE_PIPES)
    api.expect(old.pipes, "err1")
    old.unseen = api.sh("read x <unseen-gate; seq 3; exit 5", notify_on_exit=True)
    api.run("echo earlier; exit 6", notify_on_exit=True)
    [old.notice] = notices(api)

    old.replies = send_both_requests(api)
    old.flood = start_flood(api)
    old.timed = api.spawn("cat", timeout=TIMEOUT)
    return old


@pytest.fixture(scope="module", params=[signal.SIGKILL, signal.SIGTERM], ids=["crash", "keep"])
def takeover(request, release):
    with serving(release, CONFIG) as server:
        api = server.api()
        old = start_sessions(server, api)
        unseen_keeper = parent_of(api.Get(id=old.unseen).session.pid)
        old.flood_bytes = api.Get(id=old.flood).session.total_bytes
        assert server.stop(request.param) == (-9 if request.param == signal.SIGKILL else 0)

        (server.project / "unseen-gate").write_text("\n")
        eventually(lambda: not is_alive(unseen_keeper))
        yield server.start_as(TODAY), old


@pytest.fixture
def server(takeover):
    return takeover[0]


@pytest.fixture
def old(takeover):
    return takeover[1]


@pytest.fixture
def api(server):
    return server.api()


def test_a_flood_loses_no_byte(server, api, old):
    session = api.Get(id=old.flood).session
    assert session.status == pb.STATUS_RUNNING
    assert session.total_bytes > old.flood_bytes
    finish_flood_while_typing(server, api, old.flood)


def test_old_sessions_keep_the_releases_keepers_and_new_ones_get_todays(api, old, release):
    assert keeper_package(api, old.untouched) == release.package
    assert keeper_package(api, api.prompt("cat")) == TODAY.package


def test_a_session_is_described_as_it_was(api, old, release):
    [listed] = api.List(labels={"a": "b"}).sessions
    for session in (listed, api.Get(id=old.untouched).session):
        assert as_seen_by(release, session) == as_seen_by(release, old.untouched_session)


def test_a_shell_goes_on_and_takes_every_kind_of_input_and_wait(api, old):
    shell = old.shell
    watch = api.Watch(id=shell, pattern=r"^is (\d+)")
    answer = api.type(shell, "echo is $kept", keys=["Enter"])
    assert answer.reason == wait_pb2.REASON_INPUT_WANTED
    assert answer.text == "echo is $kept\nis 42\n> "

    assert api.type(shell, "cho keys", keys=["C-a", "e", "Enter"], pattern="^keys$").line == "keys"
    api.wait(shell, input_wanted=True)
    # bash runs no line of a bracketed paste before Enter, so no answer comes between the two.
    pasted = api.Write(id=shell, text="echo one\necho two", paste=True, keys=["Enter"])
    assert "\none\ntwo\n" in api.wait(shell, pasted.position, input_wanted=True).text
    api.Write(id=shell, escaped=r"echo \x41\n", wait={"input_wanted": True})
    api.Write(id=shell, raw_bytes=b"echo B\n", wait={"input_wanted": True})
    assert api.lines(shell, pattern="^[AB]$") == ["A", "B"]

    assert api.type(shell, "read -s password\n").secret
    end = api.type(shell, "hunter2\n").position
    assert api.wait(shell, end, idle=seconds(0.02)).reason == wait_pb2.REASON_IDLE
    assert api.wait(shell, end, timeout=seconds(0.02)).reason == wait_pb2.REASON_WAIT_EXPIRED
    assert api.wait(shell, literals=["kept="]).line == "> kept=42"

    api.Resize(id=shell, size={"rows": 4, "columns": 50})
    api.type(shell, "stty size\n")
    assert api.GetScreen(id=shell).lines[-3:] == ["> stty size", "4 50", ">"]

    assert api.type(shell, "exit 9\n", timeout=seconds(30)).session.exit.code == 9
    events = list(watch)
    assert [event.match.groups for event in events if event.HasField("match")] == [["42"]]
    output = b"".join(event.output.data for event in events)
    assert (b"kept=42" in output, len(output)) == (True, events[-1].exit.session.total_bytes)


def test_a_half_typed_line_is_known_to_the_shell_and_to_the_rules(api, old):
    with refused("BLOCKED"):
        api.Write(id=old.half_typed, text="ch file\n")
    assert "tough: command not found" in api.type(old.half_typed, "gh\n").text


def test_a_signal_arrives(api, old):
    api.Signal(id=old.signalled, signal="USR1")
    result = api.finish(old.signalled)
    assert (result.text, result.session.exit.code) == ("caught\n", 7)


def test_kill_ends_the_command_and_its_descendants(api, old):
    [daemon] = api.lines(old.killed)
    assert is_alive(daemon)
    killed = api.Kill(id=old.killed, cleanup=True)
    assert killed.outcome == pty_service_pb2.OUTCOME_KILLED
    assert ending(killed.session) == (pb.STATUS_KILLED, pb.CAUSE_KILL, 143)
    assert not is_alive(daemon)
    assert old.killed not in api.ids()


def test_a_full_screen_program_keeps_its_screen_and_its_unsaved_work(server, api, old):
    screen = api.GetScreen(id=old.vim)
    assert (screen.alternate, screen.lines[:3]) == (True, ["first line", "third", "~"])
    assert (screen.cursor.row, screen.cursor.column) == (0, 10)
    api.type(old.vim, keys=["Down", "Home", "Enter", "Up"])
    api.Write(id=old.vim, text="second é", paste=True, keys=["Escape"])
    api.Write(id=old.vim, text=":wq", keys=["Enter"])
    assert api.finish(old.vim).session.exit.code == 0
    assert (server.project / "note.txt").read_text() == "first line\nsecond é\nthird\n"


def test_a_session_with_pipes_keeps_its_streams_apart(server, api, old):
    with refused("NO_TERMINAL"):
        api.GetScreen(id=old.pipes)
    (server.project / "pipes-gate").write_text("\n")
    assert api.finish(old.pipes).session.exit.code == 4
    assert api.lines(old.pipes, stream=pb.STREAM_STDOUT) == ["out1", "out2"]
    assert api.lines(old.pipes, stream=pb.STREAM_STDERR) == ["err1", "err2"]


def test_a_pending_notice_and_an_end_that_no_server_saw_are_both_told(api, old, release):
    pending, unseen = notices(api)
    assert as_seen_by(release, pending) == as_seen_by(release, old.notice)
    assert (unseen.session.id, unseen.last_line) == (old.unseen, "3")
    assert ending(unseen.session) == (pb.STATUS_EXITED, pb.CAUSE_FINISHED, 5)
    assert api.lines(old.unseen) == ["1", "2", "3"]
    api.Acknowledge(ids=[pending.session.id, old.unseen])
    assert notices(api) == []


def test_a_repeated_request_does_nothing_twice(server, api, old):
    assert_each_request_took_effect_once(server, api, old.replies)
    with refused("REQUEST_ID_REUSED"):
        api.Spawn(**REPEATED_SPAWN | {"command": "bash"})
    with refused("REQUEST_ID_REUSED"):
        api.Write(id=old.replies[0], **REPEATED_WRITE | {"text": "other\n"})


def test_a_timeout_ends_its_session(api, old):
    session = api.finish(old.timed).session
    assert ending(session) == (pb.STATUS_KILLED, pb.CAUSE_TIMEOUT, 143)
    assert session.end_time.ToDatetime() - session.create_time.ToDatetime() >= TIMEOUT


class UpgradedWhileRunning(Version):
    """A version whose server starts today's launcher, as if its package had been replaced."""

    @property
    def command_line(self):
        redirect = f"import sys; sys.executable = {str(TODAY.python)!r}"
        script = f"{redirect}; import runpy; runpy.run_module('ptyrpc', run_name='__main__')"
        return [str(self.python), "-P", "-c", script]


def test_the_releases_server_takes_over_todays_keepers_and_starts_more(release):
    """The first happens in a roll-back, and both when a running server's package is upgraded."""
    with serving(TODAY, CONFIG) as server:
        api = server.api()
        shell, replies, flooding = start_shell(api), send_both_requests(api), start_flood(api)
        api.Write(id=shell, text="echo is ")
        ended = api.run("echo bye", notify_on_exit=True).session.id
        server.stop()
        api = server.start_as(UpgradedWhileRunning(*astuple(release))).api()

        assert keeper_package(api, shell) == TODAY.package
        assert keeper_package(api, start_shell(api)) == TODAY.package
        finish_flood_while_typing(server, api, flooding)
        assert "\nis 42\n" in api.type(shell, "$kept", keys=["Enter"]).text
        api.Resize(id=shell, size={"rows": 4, "columns": 50})
        api.type(shell, "stty size\n")
        assert api.GetScreen(id=shell).lines[-3:] == ["> stty size", "4 50", ">"]
        api.Signal(id=shell, signal="KILL")
        assert api.finish(shell).session.exit.signal == "SIGKILL"
        assert_each_request_took_effect_once(server, api, replies)
        assert api.Kill(id=replies[0]).outcome == pty_service_pb2.OUTCOME_KILLED
        assert [(n.session.id, n.last_line) for n in notices(api)] == [(ended, "bye")]
