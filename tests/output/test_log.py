"""The log and its index against a plain model, whatever the splits and segment sizes."""

import asyncio
import itertools
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptyrpc.output.log.format import TERMINAL, Extent
from ptyrpc.output.log.view import Dropped, measure
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.text.excerpt import excerpt
from tests.output.logs import (
    clean_lines,
    piece_sizes,
    raw_lines,
    resizes,
    runs,
    terminal_runs,
    written,
)

segment_sizes = st.sampled_from([7, 32, 1000])


def files(view):
    """The log's files, apart from those that say when they were written."""
    paths = Path(view.directory).iterdir()
    return {path.name: path.read_bytes() for path in paths if path.suffix != ".times"}


@given(runs, segment_sizes, piece_sizes)
def test_the_files_are_the_same_however_the_bytes_are_split(runs, segment_bytes, sizes):
    with written(runs, segment_bytes) as whole, written(runs, segment_bytes, sizes) as pieces:
        assert files(whole) == files(pieces)


@given(runs, segment_sizes, piece_sizes)
@settings(max_examples=200)
def test_positions_and_offsets_never_shift(runs, segment_bytes, sizes):
    data, lines = b"".join(run for _, run in runs), raw_lines(runs)
    starts = [0, *itertools.accumulate(len(line) for _, line in lines)]
    with written(runs, segment_bytes, sizes) as view:
        first = view.first_position
        assert (view.total_bytes, view.total_lines) == (len(data), len(lines))
        assert min(len(data), 8 * segment_bytes) <= len(data) - first <= 9 * segment_bytes
        assert view.read(first, len(data)) == data[first:]
        assert view.first_offset() == next(n for n, start in enumerate(starts) if start >= first)
        for offset in range(view.first_offset(), len(lines)):
            assert view.line_start(offset) == starts[offset]
            assert view.locate(starts[offset]) == (offset, False)
        extent = Extent(first, len(data), view.ended_lines, view.mid_line)
        assert measure(view.directory, segment_bytes) == extent


@given(runs, resizes, segment_sizes, st.integers(1, 5))
@settings(max_examples=200)
def test_pages_add_up_to_the_whole(runs, resizes, segment_bytes, limit):
    with written(runs, segment_bytes, resizes=resizes) as view:
        offset, seen = 0, []
        while True:
            page = asyncio.run(read_page(ScanScheduler(), view, Query(limit, offset)))
            seen += [(line.stream, line.text) for line in page.lines]
            if not page.has_more:
                break
            assert page.next_offset > offset
            offset = page.next_offset
        kept = clean_lines(runs, resizes)[page.first_offset :]
        assert (seen, page.next_offset) == (kept, view.ended_lines)
        tail = asyncio.run(read_page(ScanScheduler(), view, Query(limit, tail=True)))
        assert [(line.stream, line.text) for line in tail.lines] == kept[-limit:]


@given(terminal_runs | runs, st.integers(1, 200))
@settings(max_examples=400)
def test_an_excerpt_and_its_omitted_lines_make_the_whole(runs, budget):
    lines = [text for _, text in clean_lines(runs)]
    with written(runs) as view:
        got = asyncio.run(excerpt(ScanScheduler(), view, 0, view.total_bytes, budget, 10))
        ending = "\n" if lines and not view.mid_line else ""
    whole = "\n".join(lines) + ending
    assert len(got.text.encode()) <= budget
    if len(whole.encode()) <= budget:
        assert (got.text, got.omitted_lines) == (whole, 0)
        return
    head, tail = lines[: got.omitted_offset], lines[got.omitted_offset + got.omitted_lines :]
    assert got.omitted_lines > 0
    assert got.text.startswith("".join(f"{line}\n" for line in head))
    assert not tail or got.text.endswith("\n".join(tail) + ending)


def test_a_reader_passes_over_a_segment_that_goes_under_it():
    with written([(TERMINAL, b"".join(b"%04d\n" % n for n in range(160)))], 100) as view:
        os.unlink(f"{view.directory}/{0:016x}.log")
        with pytest.raises(Dropped):
            view.read(0, 10)
        os.unlink(f"{view.directory}/{100:016x}.log")
        page = asyncio.run(read_page(ScanScheduler(), view, Query(2)))
    assert [(line.offset, line.text) for line in page.lines] == [(40, "0040"), (41, "0041")]
