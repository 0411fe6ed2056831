"""Read: clean text, paging and search."""

import sys

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import refused

MIB = 1 << 20


def numbered(reply):
    return [(line.number, line.text) for line in reply.lines]


def peak_memory(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def test_pages_and_tail(api):
    session_id = api.run("seq 1200").session.id
    first = api.Read(id=session_id)
    assert (len(first.lines), first.has_more, first.next_offset) == (500, True, 500)
    assert (first.total_lines, first.position) == (1200, first.session.total_bytes)
    last = api.Read(id=session_id, offset=1198)
    assert numbered(last) == [(1199, "1199"), (1200, "1200")]
    assert (last.has_more, last.next_offset) == (False, 1200)
    assert api.lines(session_id, tail=True, limit=2) == ["1199", "1200"]
    assert api.lines(session_id, offset=5000) == []


def test_an_unfinished_line_is_read_again_when_it_grows(api):
    session_id = api.prompt("sh", "-c", "stty -echo; echo one; printf 'name? '; read x; echo $x")
    reply = api.Read(id=session_id)
    assert (numbered(reply), reply.has_more) == ([(1, "one"), (2, "name? ")], False)
    api.type(session_id, "me\n")
    assert api.lines(session_id, offset=reply.next_offset) == ["name? me"]


def test_search_with_case_offset_context_and_tail(api):
    session_id = api.run("seq 30 | sed 's/.*0$/Error &/'").session.id
    assert api.lines(session_id, pattern="error") == []
    assert api.lines(session_id, pattern="error", ignore_case=True, offset=10, limit=1) == [
        "Error 20"
    ]
    assert api.lines(session_id, pattern="^E", tail=True, limit=1, context=1) == ["29", "Error 30"]
    reply = api.Read(id=session_id, pattern="Error", context=1, limit=1)
    assert (numbered(reply), reply.has_more) == ([(9, "9"), (10, "Error 10"), (11, "11")], True)


def test_a_character_split_across_reads_is_whole(api):
    session_id = api.prompt("sh", "-c", r"stty -echo; printf '\342\202'; read x; printf '\254\377'")
    assert api.lines(session_id) == [""]
    assert api.wait(session_id, input_wanted=True).position == 0
    assert api.type(session_id, "\n").text == "€\ufffd"
    assert api.lines(session_id) == ["€\ufffd"]
    assert api.output(session_id)[0] == b"\xe2\x82\xac\xff"


def test_an_escape_sequence_split_across_reads_is_removed(api):
    session_id = api.prompt("sh", "-c", r"stty -echo; printf '\033[3'; read x; printf 1mred")
    assert api.type(session_id, "\n").text == "red"
    assert api.lines(session_id) == ["red"]


@pytest.mark.parametrize("frames", [100, 1_000_000])
def test_a_progress_bar_is_one_line(api, frames):
    result = api.run(rf"seq {frames} | tr '\n' '\r'; echo")
    assert api.lines(result.session.id) == [str(frames)]


def test_one_enormous_line_is_truncated_in_flat_memory(serve):
    server = serve(fork=False)
    api = server.api()
    api.lines(api.run("echo warm").session.id, pattern="w")
    before = peak_memory(server.process.pid)
    result = api.run("head -c 50000000 /dev/zero | tr '\\0' a; printf END")
    assert result.text.startswith("aaa")
    assert result.text.endswith("aEND")
    assert (result.omitted_offset, result.omitted_lines) == (0, 1)
    (line,) = api.Read(id=result.session.id, pattern="^a+$").lines
    assert (line.text, line.truncated) == ("a" * 2000, True)
    sizes = [event.ByteSize() for event in api.Watch(id=result.session.id)]
    assert max(sizes) < MIB
    assert sum(sizes) > 50_000_000
    assert peak_memory(server.process.pid) - before < 25 * MIB


def test_a_pattern_cannot_backtrack(api):
    session_id = api.run("head -c 50000 /dev/zero | tr '\\0' a; echo").session.id
    reply = api.Read(id=session_id, pattern="(a*)*b")
    assert (list(reply.lines), reply.has_more) == ([], False)


def test_a_page_stops_at_the_size_of_a_reply(api):
    program = "for _ in range(600): print('😀' * 2000)"
    session_id = api.finish(api.spawn(sys.executable, "-c", program, mode=pb.MODE_PIPES)).session.id
    for query in ({}, {"pattern": "."}, {"pattern": ".", "context": 3}):
        offset, numbers, more = 0, [], True
        while more:
            reply = api.Read(id=session_id, offset=offset, limit=2000, **query)
            assert reply.ByteSize() <= 2 * MIB
            numbers += [line.number for line in reply.lines]
            offset, more = reply.next_offset, reply.has_more
        assert numbers == list(range(1, 601))


def test_a_line_ends_where_the_stream_changes(api, tmp_path):
    gate = tmp_path / "gate"
    script = f"printf out; until [ -e {gate} ]; do sleep .01; done; echo err >&2"
    session_id = api.sh(script, mode=pb.MODE_PIPES)
    api.expect(session_id, "out")
    gate.touch()
    assert api.finish(session_id).text == "out\nerr\n"
    assert [(line.text, line.stream) for line in api.Read(id=session_id).lines] == [
        ("out", pb.STREAM_STDOUT),
        ("err", pb.STREAM_STDERR),
    ]
    with refused("INVALID_FIELD", "stream"):
        api.Read(id=api.spawn("true"), stream=pb.STREAM_STDERR)


def test_read_finds_the_one_error_in_a_failing_build(api):
    build = (
        "for n in range(1, 20_001):\n"
        "    word = '\\033[1;31merr\\033[0m\\033[31mor' if n == 13_337 else '\\033[32mok'\n"
        "    print(f'{word}\\033[0m: unit {n}')\n"
        "raise SystemExit(2)"
    )
    session = api.finish(api.spawn(sys.executable, "-c", build)).session
    assert (session.exit.code, session.total_lines) == (2, 20_000)
    assert numbered(api.Read(id=session.id, pattern="error")) == [(13_337, "error: unit 13337")]


def test_list_pages_and_filters(api):
    running = api.spawn("cat", labels={"kind": "repl", "n": "1"})
    ended = [api.run("true", labels={"kind": "job"}).session.id for _ in range(3)]
    first = api.List(page_size=3)
    rest = api.List(page_size=3, page_token=first.next_page_token)
    assert [s.id for s in (*first.sessions, *rest.sessions)] == [running, *ended]
    assert not rest.next_page_token
    assert api.ids(statuses=[pb.STATUS_RUNNING, pb.STATUS_LOST]) == [running]
    assert api.ids(labels={"kind": "job"}) == ended
    assert api.ids(labels={"kind": "job", "n": "1"}) == []


def test_a_list_of_large_sessions_is_split_by_size(serve):
    api = serve("[limits]\nsessions_per_owner = 50").api()
    ids = [api.finish(api.spawn("true", *["x" * 16_384] * 4)).session.id for _ in range(40)]
    first = api.List()
    assert first.ByteSize() <= 2 * MIB
    assert [s.id for s in first.sessions] + api.ids(page_token=first.next_page_token) == ids
