"""A Watch resumes from any position, and sends a gap event for output that has been dropped."""

import grpc
import pytest

from tests.durability.support import numbers
from tests.harness import refused


def replay(events, position, truth):
    """Check that events follow on from `position`. Return where they end, and the gaps."""
    gaps = []
    for event in events:
        if event.HasField("gap"):
            assert position == event.gap.start < event.gap.end
            gaps.append((position, position := event.gap.end))
        elif event.HasField("output"):
            assert event.output.position == position
            start, position = position, position + len(event.output.data)
            assert event.output.data == truth[start:position]
    return position, gaps


def test_a_watch_that_a_crash_cuts_off_resumes_where_it_stopped(serve, make_gate):
    server = serve()
    api, first, second = server.api(), make_gate(), make_gate()
    session_id = api.sh(f"seq 1000; {first.wait}; seq 1001 90000; {second.wait}; seq 90001 99999")
    watch = api.Watch(id=session_id)
    events = [next(watch)]
    server.crash()
    with pytest.raises(grpc.RpcError):
        events.extend(watch)
    first.open()
    position, _ = replay(events, 0, truth := numbers(99_999))

    watch = server.start().api().Watch(id=session_id, position=position)
    second.open()
    *events, last = watch
    assert replay(events, position, truth) == (len(truth), [])
    assert last.exit.session.total_bytes == len(truth)


def test_every_position_gives_the_rest_or_a_gap_and_then_the_rest(serve):
    server = serve('[limits]\noutput_bytes = "1KiB"')
    session, truth = server.api().run("seq 500").session, numbers(500)
    api, first = server.restart().api(), session.first_position
    assert first > 0
    for position in {*range(0, len(truth), 37), first - 1, first, first + 128, len(truth)}:
        *events, last = api.Watch(id=session.id, position=position)
        gaps = [(position, first)] if position < first else []
        assert replay(events, position, truth) == (len(truth), gaps)
        assert last.exit.session == session
    with refused("POSITION_PAST_END"):
        next(api.Watch(id=session.id, position=len(truth) + 1))


def test_watchers_that_race_the_dropping_of_output_miss_nothing_unannounced(serve, gate):
    api = serve('[limits]\noutput_bytes = "16KiB"').api()
    session_id, truth = api.sh(f"echo 1; {gate.wait}; seq 2 200000"), numbers(200_000)
    eager, idle = api.Watch(id=session_id), api.Watch(id=session_id)
    starts = [next(eager), next(idle)]
    gate.open()
    for start, watch in zip(starts, (eager, idle), strict=True):
        assert replay([start, *watch], 0, truth)[0] == len(truth)
