"""A Watch with `timed`: the time and size of each piece of output, and resizes in order."""

import re
import sys
import time
from itertools import pairwise

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import eventually, refused

TOLERANCE = 0.05
# Prints the time, and waits for a line of input before it prints the next.
CLOCK = """
import sys, termios, time
settings = termios.tcgetattr(0)
settings[3] &= ~termios.ECHO
termios.tcsetattr(0, termios.TCSANOW, settings)
while True:
    print(f"<{time.time()}>", flush=True)
    if input() == "end":
        break
"""
# Prints the time at intervals on both sides of the spacing of stamps, on alternate streams.
TICKS = """
import os, time
for number, pause in enumerate([0.1, 0, 0.01, 0.02, 0.03, 0.06] * 4):
    os.write(1 + number % 2, f"<{time.time()}>\\n".encode())
    time.sleep(pause)
"""


def seconds_of(event):
    return event.time.ToNanoseconds() / 1e9


def size_of(event):
    return event.size.rows, event.size.columns


def parts(responses):
    """The output, resize and gap events among these responses, each with its kind."""
    kinds = ((response.WhichOneof("event"), response) for response in responses)
    wanted = ("output", "resize", "gap")
    return [(kind, getattr(response, kind)) for kind, response in kinds if kind in wanted]


def timed(api, session_id, **fields):
    """Watch a session to its end, check what must hold for any stream, and return the events."""
    events = parts(api.Watch(id=session_id, timed=True, **fields))
    position, size = fields.get("position", 0), None
    for kind, event in events:
        if kind == "gap":
            assert event.start == position
            position = event.end
            continue
        assert event.position == position
        if kind == "output":
            assert event.data
            assert size in (None, size_of(event))
            position += len(event.data)
        else:
            assert size != size_of(event)
        size = size_of(event)
    times = [seconds_of(event) for kind, event in events if kind != "gap"]
    assert times == sorted(times)
    assert all(times)
    return events


def data_of(events):
    return b"".join(event.data for kind, event in events if kind == "output")


def resizes(events):
    return [(event.position, *size_of(event)) for kind, event in events if kind == "resize"]


def printed_times(events):
    """Each time that the program printed, with the time of the event in which it began."""
    outputs = [event for kind, event in events if kind == "output"]
    times = [seconds_of(event) for event in outputs for _ in event.data]
    found = re.finditer(rb"<([\d.]+)>", data_of(events))
    return [(float(match[1]), times[match.start()]) for match in found]


def next_part(stream):
    return next(part for response in stream for part in parts([response]))


def resize(api, session_id, rows, columns):
    api.Resize(id=session_id, size={"rows": rows, "columns": columns})


def clock(api):
    return api.prompt(sys.executable, "-c", CLOCK, size={"rows": 24, "columns": 80})


def end(api, session_id):
    api.Write(id=session_id, text="end\n")
    api.finish(session_id)


def test_output_has_a_time_between_its_cause_and_its_delivery(api):
    session_id, seen = clock(api), [time.time()]
    for pause in (0, 0.01, 0.03, 0.06, 0.2):
        time.sleep(pause)
        api.type(session_id, "\n")
        seen.append(time.time())
    end(api, session_id)
    events = timed(api, session_id)
    for (printed, stamped), delivered in zip(printed_times(events), seen, strict=True):
        assert printed - TOLERANCE <= stamped <= delivered
    assert {size_of(event) for _, event in events} == {(24, 80)}


def test_pipes_have_times_and_streams_but_no_size(api):
    session_id = api.spawn(sys.executable, "-c", TICKS, mode=pb.MODE_PIPES)
    live = timed(api, session_id)
    assert printed_times(live) == printed_times(timed(api, session_id))
    assert len(printed_times(live)) == 24
    assert all(printed - TOLERANCE <= stamped for printed, stamped in printed_times(live))
    assert {event.stream for _, event in live} == {pb.STREAM_STDOUT, pb.STREAM_STDERR}
    assert not any(event.HasField("size") for _, event in live)


def test_a_command_that_ends_at_once_has_a_time(api):
    session = api.run("echo hello").session
    for _, event in timed(api, session.id):
        assert session.create_time.ToNanoseconds() / 1e9 <= seconds_of(event) <= time.time()


def test_each_resize_arrives_live_with_no_output_after_it_and_again_after_the_end(api):
    session_id = clock(api)
    position = api.Get(id=session_id).session.total_bytes
    sizes = [(30, 100), (24, 80), (10, 20), (24, 80), (50, 60)]
    stream = api.Watch(id=session_id, position=position, timed=True)
    for size in sizes:
        before = time.time()
        resize(api, session_id, *size)
        resize(api, session_id, *size)  # This changes nothing, so it is no event.
        kind, event = next_part(stream)
        assert (kind, event.position, size_of(event)) == ("resize", position, size)
        assert before - TOLERANCE <= seconds_of(event) <= time.time()
    end(api, session_id)
    assert parts(stream) == []
    assert resizes(timed(api, session_id)) == [(position, *size) for size in sizes]


def test_a_resize_before_any_output_is_an_event(api):
    session_id = api.prompt("cat")
    resize(api, session_id, 5, 50)
    api.type(session_id, "a\n")
    api.Kill(id=session_id)
    assert resizes(timed(api, session_id)) == [(0, 5, 50)]


def test_from_now_leaves_out_earlier_resizes(api):
    session_id = clock(api)
    resize(api, session_id, 30, 100)
    stream = api.Watch(id=session_id, from_now=True, timed=True)
    stream.initial_metadata()
    resize(api, session_id, 31, 101)
    end(api, session_id)
    assert [size[1:] for size in resizes(parts(stream))] == [(31, 101)]


@pytest.fixture
def resized(api):
    """An ended session with output at each of several sizes, and a resize at its very end."""
    session_id = clock(api)
    for columns in (70, 60, 50):
        resize(api, session_id, 24, columns)
        api.type(session_id, "\n")
    resize(api, session_id, 24, 40)
    end(api, session_id)
    return session_id


def by_byte(events):
    outputs = [event for kind, event in events if kind == "output"]
    return [(byte, seconds_of(event), size_of(event)) for event in outputs for byte in event.data]


def test_any_position_gives_the_same_times_and_sizes(api, resized):
    whole = timed(api, resized)
    assert [size[2] for size in resizes(whole)] == [70, 60, 50, 40]
    for position in range(len(data_of(whole)) + 1):
        events = timed(api, resized, position=position)
        assert by_byte(events) == by_byte(whole)[position:]
        assert resizes(events) == [size for size in resizes(whole) if size[0] >= position]


def test_skip_output_leaves_the_resizes(api, resized):
    events = parts(api.Watch(id=resized, timed=True, skip_output=True))
    assert events == [part for part in timed(api, resized) if part[0] == "resize"]


def test_a_match_follows_its_output(api, resized):
    responses = api.Watch(id=resized, timed=True, pattern="<")
    kinds = [response.WhichOneof("event") for response in responses]
    assert (kinds[0], kinds.count("match"), kinds[-1]) == ("output", 1, "exit")


def test_an_untimed_watch_has_no_times_sizes_or_resizes(api, resized):
    [(kind, event)] = parts(api.Watch(id=resized))
    assert (kind, event.HasField("time"), event.HasField("size")) == ("output", False, False)


def test_notices_cannot_be_timed(api):
    with refused("INVALID_FIELD", "timed"):
        next(api.Watch(notices=True, timed=True))


def test_many_resizes_during_output_are_the_same_live_and_afterwards(api):
    session_id = api.sh("while :; do echo line; sleep 0.002; done")
    stream = api.Watch(id=session_id, timed=True)
    sizes = [(24, 50 + number % 2) for number in range(200)]
    for size in sizes:
        resize(api, session_id, *size)
    api.Kill(id=session_id)
    live, later = parts(stream), timed(api, session_id)
    assert [size[1:] for size in resizes(live)] == sizes
    assert (resizes(live), by_byte(live)) == (resizes(later), by_byte(later))


def test_output_printed_while_the_server_was_down_has_its_own_times(serve):
    server = serve()
    api = server.api()
    script = f"import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n{TICKS}"
    session_id = api.spawn(sys.executable, "-c", script)
    resize(api, session_id, 30, 100)
    server.crash()
    (server.project / "go").touch()
    state = server.state_dir / "sessions" / session_id / "state.json"
    eventually(lambda: "FINISHED" in state.read_text())
    restarted = time.time()
    events = timed(server.start().api(), session_id)
    assert resizes(events) == [(0, 30, 100)]
    assert len(printed_times(events)) == 24
    for printed, stamped in printed_times(events):
        assert printed - TOLERANCE <= stamped <= restarted


def test_times_go_with_their_segments_and_a_gap_is_followed_by_the_size(serve):
    server = serve('[limits]\noutput_bytes = "64KiB"')
    api = server.api()
    session_id = api.prompt("sh", "-c", "echo first; read line; seq 100000")
    resize(api, session_id, 30, 100)
    before = time.time()
    end(api, session_id)
    events = timed(api, session_id)
    assert [kind for kind, _ in events[:3]] == ["gap", "resize", "output"]
    assert size_of(events[2][1]) == (30, 100)
    assert seconds_of(events[2][1]) >= before - TOLERANCE
    assert data_of(events) == api.output(session_id)[0]
    directory = server.state_dir / "sessions" / session_id
    stems = [{path.stem for path in directory.glob(f"*.{end}")} for end in ("log", "times")]
    assert stems[0] == stems[1]


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:21]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "shifted": lambda path: path.write_bytes(b"\xff" + path.read_bytes()),
    "repeated": lambda path: path.write_bytes(path.read_bytes()[:-16] * 2),
    "a directory": lambda path: (path.unlink(), path.mkdir()),
}


def test_a_damaged_times_file_loses_only_times(serve):
    server = serve()
    api = server.api()
    for name, damage in DAMAGE.items():
        session_id = clock(api)
        for columns in (70, 60, 50):
            resize(api, session_id, 24, columns)
            api.type(session_id, "\n")
        end(api, session_id)
        whole = timed(api, session_id)
        [path] = (server.state_dir / "sessions" / session_id).glob("*.times")
        damage(path)
        events = timed(api, session_id)
        assert (data_of(events), resizes(events)) == (data_of(whole), resizes(whole)), name


def test_endless_resizing_stays_small_and_ends_on_the_last_size(serve):
    server = serve('[limits]\noutput_bytes = "64KiB"')
    api = server.api()
    session_id = clock(api)
    stream = api.Watch(id=session_id, timed=True)
    for number in range(1200):
        resize(api, session_id, 24, 50 + number % 2)
    resize(api, session_id, 7, 77)
    while size_of(next_part(stream)[1]) != (7, 77):
        pass
    stream.cancel()
    api.type(session_id, "\n")
    end(api, session_id)
    events = timed(api, session_id)
    assert size_of(events[-1][1]) == (7, 77)
    assert all(a[1:] != b[1:] for a, b in pairwise(resizes(events)))
    [path] = (server.state_dir / "sessions" / session_id).glob("*.times")
    assert path.stat().st_size <= 16 * 1024
