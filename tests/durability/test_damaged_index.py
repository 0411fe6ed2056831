"""Readers get through a damaged index. One that went round for ever would stop the whole server."""

from pathlib import Path

import pytest

from ptyrpc.output.log.format import MARK, STDERR, STDOUT, Mark, data_path, index_path
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.pattern import Pattern
from tests.durability.support import numbers

SEGMENT_BYTES = 1024
QUERIES = [
    Query(2000),
    Query(50, offset=500),
    Query(50, tail=True, stream=STDERR),
    Query(50, pattern=Pattern("77"), context=1),
]


@pytest.fixture
def view(tmp_path):
    """Makes fresh views of a log of three segments, with several marks in each."""
    writer = LogWriter(str(tmp_path), SEGMENT_BYTES)
    for stream in (STDOUT, STDERR) * 6:
        writer.append(numbers(80, b"\n"), stream)
    writer.close()
    return lambda: LogView(str(tmp_path), SEGMENT_BYTES, writer.extent, pipes=True, final=True)


@pytest.mark.timeout(20)
async def test_a_mark_that_points_beyond_a_torn_segment_is_not_believed(tmp_path, view):
    index = Path(index_path(str(tmp_path), 0))
    *marks, last = Mark.unpack(index.read_bytes())
    index.write_bytes(b"".join(mark.pack() for mark in (*marks, last._replace(position=2**40))))
    Path(data_path(str(tmp_path), 0)).write_bytes(b"")
    page = await read_page(ScanScheduler(), view(), Query(2000))
    assert (page.lines[-1].offset, page.lines[-1].text) == (12 * 80 - 1, "80")


@pytest.mark.parametrize("bit", [0, 7, 9, 10, 40, 64, 65, 66, 67, 73, 100])
async def test_a_flipped_bit_in_any_mark_leaves_every_reader_a_way_forward(tmp_path, view, bit):
    total_bytes = view().total_bytes

    for start in range(0, total_bytes, SEGMENT_BYTES):
        index = Path(index_path(str(tmp_path), start))
        sound = index.read_bytes()
        for mark in range(0, len(sound), MARK.size):
            damaged = bytearray(sound)
            damaged[mark + bit // 8] ^= 1 << bit % 8
            index.write_bytes(damaged)
            for query in QUERIES:
                page = await read_page(ScanScheduler(), view(), query)
                assert all(line.stream <= STDERR for line in page.lines)
            position = 0
            while position < total_bytes:
                before, reader = position, view()
                try:
                    position += len(reader.read_run(position, total_bytes)[0])
                except Dropped:
                    position = reader.first_position
                assert position > before
        index.write_bytes(sound)
