"""The record of a terminal's sizes."""

import os
import resource
import struct
from binascii import crc32

from hypothesis import given
from hypothesis import strategies as st

from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.log.timeline import SIZES_KEPT, TIMELINE_FILE, Size, SizeHistory, load_sizes
from ptyrpc.output.log.writer import LogWriter

THREE_SIZES = [Size(0, 24, 80), Size(1, 30, 100), Size(2, 10, 20)]


def resized(directory, sizes):
    """Write a log with one byte before each resize."""
    writer = LogWriter(str(directory), 1 << 20, (24, 80))
    for rows, columns in sizes:
        writer.append(b"x", TERMINAL)
        writer.record_resize(rows, columns)
    return writer


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3))))
def test_each_byte_has_the_size_that_was_set_last_before_it(steps):
    history, widths, width = SizeHistory([Size(0, 1, 1)]), [], 1
    for count, columns in steps:
        widths += [width] * count
        history.add(Size(len(widths), 1, width := columns))
    widths.append(width)
    assert [history.at(position).columns for position in range(len(widths))] == widths
    for start in range(len(widths)):
        changes = [at for at in range(start + 1, len(widths) - 1) if widths[at] != widths[at - 1]]
        assert [size.position for size in history.between(start, len(widths) - 1)] == changes


def test_endless_resizing_keeps_the_file_small_and_the_latest_sizes(tmp_path):
    sizes = [(24, 1 + number % 50) for number in range(5 * SIZES_KEPT)]
    resized(tmp_path, sizes).close()
    assert (tmp_path / TIMELINE_FILE).stat().st_size <= 2 * SIZES_KEPT * 24
    kept = SizeHistory(load_sizes(str(tmp_path)))
    assert [size[1:] for size in kept.sizes] == sizes[-SIZES_KEPT:]
    assert kept.at(0) == kept.sizes[0]


def test_torn_damaged_and_unknown_records_are_passed_over(tmp_path):
    resized(tmp_path, [(30, 100), (10, 20)]).close()
    path = tmp_path / TIMELINE_FILE
    whole = path.read_bytes()
    body = struct.pack("<QIQ", 1, 99, 5 << 16 | 5)
    unknown = body + struct.pack("<I", crc32(body))
    path.write_bytes(whole[:24] + unknown + bytes(24) + b"\xff" * 24 + whole[24:] + whole[:10])
    assert load_sizes(str(tmp_path)) == THREE_SIZES


def test_a_size_that_the_disk_refused_is_stored_with_the_next_output(tmp_path):
    writer = resized(tmp_path, [(30, 100)])
    writer.append(b"x", TERMINAL)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60, limits[1]))
    try:
        writer.record_resize(10, 20)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.path.getsize(tmp_path / TIMELINE_FILE) == 60
    assert load_sizes(str(tmp_path)) == THREE_SIZES[:2]
    writer.append(b"x", TERMINAL)
    writer.close()
    assert load_sizes(str(tmp_path)) == THREE_SIZES
