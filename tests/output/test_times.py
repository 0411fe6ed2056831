"""The stamps beside a log, written under a clock that the tests move."""

import resource
from bisect import bisect_right
from itertools import pairwise

import pytest

from ptyrpc.output.log import times
from ptyrpc.output.log.format import SEGMENTS_KEPT, TERMINAL, segment_size
from ptyrpc.output.log.times import STAMP_BYTES, TimesReader
from ptyrpc.output.log.writer import LogWriter

MILLISECOND, HOUR = 10**6, 3600 * 10**9
SMALL, LARGE = segment_size(64 * 1024), segment_size(128 * 1024 * 1024)


class Clock:
    def __init__(self):
        self.elapsed, self.origin = 0, 1_800_000_000 * 10**9

    def monotonic_ns(self):
        return self.elapsed

    def time_ns(self):
        return self.origin + self.elapsed


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(times, "time", clock := Clock())
    return clock


def drip(writer, clock, count, interval):
    """Store single bytes, and return the time of each."""
    printed = []
    for _ in range(count):
        clock.elapsed += interval
        assert writer.append(b"x", TERMINAL) == 1
        printed.append(clock.time_ns())
    return printed


def stamps_from(directory, segment_bytes, position=0):
    reader, stamps = TimesReader(str(directory), segment_bytes, position), []
    while stamp := reader.peek():
        stamps.append(stamp)
        reader.advance()
    return stamps


def test_output_in_the_first_moments_needs_no_file(tmp_path, clock):
    drip(LogWriter(str(tmp_path), LARGE), clock, 10, MILLISECOND)
    assert not list(tmp_path.glob("*.times"))


@pytest.mark.parametrize("interval", [1, 7, 24, 30, 500])
def test_each_byte_has_a_time_at_most_25_ms_before_it(tmp_path, clock, interval):
    writer = LogWriter(str(tmp_path), LARGE)
    printed = drip(writer, clock, 1000, interval * MILLISECOND)
    stamps = stamps_from(tmp_path, LARGE)
    positions = [stamp.position for stamp in stamps]
    stamped = [writer.start_time_ns, *(stamp.time_ns for stamp in stamps)]
    assert all(later - earlier >= 25 * MILLISECOND for earlier, later in pairwise(stamped))
    for position, time_ns in enumerate(printed):
        assert 0 <= time_ns - stamped[bisect_right(positions, position)] < 25 * MILLISECOND


def test_an_endless_drip_stays_small_and_a_long_pause_is_still_recorded(tmp_path, clock):
    writer = LogWriter(str(tmp_path), SMALL)
    printed = drip(writer, clock, 12 * SMALL - 100, 30 * MILLISECOND)
    printed += drip(writer, clock, 1, HOUR)
    sizes = [path.stat().st_size for path in tmp_path.glob("*.times")]
    assert (len(sizes), max(sizes) <= 16 * 1024) == (SEGMENTS_KEPT + 1, True)
    stamps = stamps_from(tmp_path, SMALL, 11 * SMALL)
    assert all(stamp.time_ns == printed[stamp.position] for stamp in stamps)
    assert stamps[-1].position == len(printed) - 1
    assert max(b.time_ns - a.time_ns for a, b in pairwise(stamps[:-1])) < 2000 * MILLISECOND


@pytest.mark.parametrize("interval", [MILLISECOND, HOUR])
def test_endless_resizing_stays_small(tmp_path, clock, interval):
    writer = LogWriter(str(tmp_path), SMALL)
    for number in range(3000):
        clock.elapsed += interval
        writer.record_resize(24, 50 + number % 2)
    [path] = tmp_path.glob("*.times")
    assert 256 * STAMP_BYTES < path.stat().st_size <= 16 * 1024


def test_times_keep_their_pace_when_the_clock_is_set_back(tmp_path, clock):
    writer = LogWriter(str(tmp_path), LARGE)
    drip(writer, clock, 2, 100 * MILLISECOND)
    clock.origin -= HOUR
    drip(writer, clock, 2, 100 * MILLISECOND)
    stamps = stamps_from(tmp_path, LARGE)
    assert [b.time_ns - a.time_ns for a, b in pairwise(stamps)] == [100 * MILLISECOND] * 3


def test_a_stamp_that_the_disk_refuses_costs_no_output_and_no_later_stamp(tmp_path, clock):
    writer = LogWriter(str(tmp_path), LARGE)
    drip(writer, clock, 2, HOUR)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * STAMP_BYTES + 5, limits[1]))
    try:
        drip(writer, clock, 2, HOUR)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    drip(writer, clock, 1, HOUR)
    assert [stamp.position for stamp in stamps_from(tmp_path, LARGE)] == [0, 1, 4]


def test_a_reader_finds_its_place_among_damaged_stamps(tmp_path, clock):
    drip(LogWriter(str(tmp_path), LARGE), clock, 3000, HOUR)
    [path] = tmp_path.glob("*.times")
    packed = bytearray(path.read_bytes())
    for number in range(0, 3000, 2):
        packed[number * STAMP_BYTES + number % STAMP_BYTES] ^= 1
    path.write_bytes(packed)
    for position in (2, 700, 1501, 2999, 5000):
        found = [stamp.position for stamp in stamps_from(tmp_path, LARGE, position)]
        assert found[0] < position
        assert found == list(range(found[0] | 1, 3000, 2))
