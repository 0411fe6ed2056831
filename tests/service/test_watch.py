"""Watch: a session's output and end, and the owner's notices."""

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import eventually, refused, seconds


def kinds(events):
    return [event.WhichOneof("event") for event in events]


def test_a_watcher_that_never_reads_slows_nobody(api, server):
    session_id = api.sh("read x; seq 1000000")
    stalled = server.api(api.owner).Watch(id=session_id)
    stalled.initial_metadata()
    api.Write(id=session_id, text="\n")
    expected = b"\r\n" + b"".join(b"%d\r\n" % number for number in range(1, 1_000_001))
    output, end = api.output(session_id)
    assert output == expected
    assert (end.session.exit.code, end.last_line) == (0, "1000000")
    assert b"".join(event.output.data for event in stalled) == expected


def test_cancelled_watches_are_all_let_go(api):
    session_id = api.prompt("cat")
    for _ in range(5):
        watches = [api.Watch(id=session_id) for _ in range(100)]
        for watch in watches[::2]:
            watch.initial_metadata()
        assert api.GetServerInfo().usage.streams >= 50
        for watch in watches:
            watch.cancel()
        eventually(lambda: api.GetServerInfo().usage.streams == 0)
    assert api.type(session_id, "alive\n").text == "alive\nalive\n"


def test_a_watch_starts_at_any_position(api):
    session_id = api.run("printf 0123456789").session.id
    for position in range(11):
        assert api.output(session_id, position=position)[0] == b"0123456789"[position:]
    for call in (lambda **f: next(api.Watch(**f)), api.Wait):
        with refused("POSITION_PAST_END", 10):
            call(id=session_id, position=11)


def test_from_now_skips_what_is_there(api):
    session_id = api.prompt("sh", "-c", "echo old; read x")
    watch = api.Watch(id=session_id, from_now=True)
    assert dict(watch.initial_metadata())["ptyrpc-position"] == "5"
    api.Write(id=session_id, text="new\n")
    assert b"".join(event.output.data for event in watch) == b"new\r\n"


def test_output_events_name_their_stream(api):
    *events, _ = api.Watch(id=api.run("printf out; printf err >&2", mode=pb.MODE_PIPES).session.id)
    assert {(event.output.stream, event.output.data) for event in events} == {
        (pb.STREAM_STDOUT, b"out"),
        (pb.STREAM_STDERR, b"err"),
    }


def test_a_match_is_told_once_and_after_its_output(api):
    session_id = api.run("echo port 1; echo port 2").session.id
    events = list(api.Watch(id=session_id, pattern=r"port (\d)"))
    assert kinds(events) == ["output", "match", "exit"]
    assert (events[1].match.line, events[1].match.groups) == ("port 1", ["1"])
    match, _ = api.Watch(id=session_id, literals=["t 2", "("], skip_output=True)
    assert match.match.line == "port 2"
    assert kinds(api.Watch(id=session_id, pattern="absent", skip_output=True)) == ["exit"]


def test_the_exit_event_holds_the_last_lines(api):
    _, end = api.output(api.sh(r"seq 100; printf '\033[31m%0300d\033[0m\n \n\n' 0"))
    assert end.last_line == "0" * 250
    assert end.tail.split("\n") == [*map(str, range(64, 101)), "0" * 300, " ", ""]
    _, end = api.output(api.sh("echo last; yes '' | head -100"))
    assert end.last_line == "last"


def test_the_exit_events_tails_are_bounded_and_apart(api):
    script = "for n in $(seq 50); do printf '%0999d\\n' $n; done; seq 30 >&2"
    _, end = api.output(api.sh(script, mode=pb.MODE_PIPES))
    assert end.tail.split("\n") == [f"{number:0999}" for number in range(43, 51)]
    assert end.stderr_tail.split("\n") == [str(number) for number in range(11, 31)]


def test_notices_come_for_ends_that_the_owner_did_not_ask_for(api, server):
    api.Kill(id=api.spawn("cat", notify_on_exit=True))
    api.run("true")
    failed = api.run("echo oops; exit 3", notify_on_exit=True).session.id
    server.api("someone-else").Acknowledge(ids=[failed])
    notices = api.Watch(notices=True)
    first = next(notices).exit
    assert (first.session.id, first.session.exit.code, first.last_line) == (failed, 3, "oops")
    timed_out = api.spawn("cat", notify_on_exit=True, timeout=seconds(1))
    assert next(notices).exit.session.id == timed_out
    api.Acknowledge(ids=[failed, "pty_00000000"])
    assert next(api.Watch(notices=True)).exit.session.id == timed_out


@pytest.mark.parametrize("target", ["session", "notices", "asks"])
def test_a_quiet_stream_sends_heartbeats(serve, target):
    api = serve('[server]\nheartbeat = "50ms"').api()
    stream = {
        "session": lambda: api.Watch(id=api.spawn("cat")),
        "notices": lambda: api.Watch(notices=True),
        "asks": api.WatchAsks,
    }[target]()
    assert kinds([next(stream), next(stream)]) == ["heartbeat"] * 2


def test_a_flood_that_is_held_back_for_anothers_typing_arrives_whole(api):
    typed_into = api.sh("stty -icanon -echo; exec cat >/dev/null")
    flood = api.sh("seq -f %0200g 40000; echo last; exec cat")
    prompt = api.Wait.future(id=flood, wait={"input_wanted": True})
    while not prompt.done():
        api.Write(id=typed_into, text="x")
    assert prompt.result().result.text.endswith("40000\nlast\n")
    api.Kill(id=flood)
    lines = b"".join(b"%0200d\r\n" % number for number in range(1, 40_001))
    assert api.output(flood)[0] == lines + b"last\r\n"
