"""Logs written for a test, and the plainest possible model of what they should read as."""

import re
import tempfile
from contextlib import contextmanager

from hypothesis import strategies as st

from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.output.log.view import LogView
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.output.text.clean import clean

FRAGMENTS = [
    *(b"a", b"b", b"K", b"error", b"err", b"or", b" ", b"12", b"\t", b"[", b"m"),
    *(b"\n", b"\n", b"\r\n", b"\r\n", b"\r", b"\b", b"\x07", b"\x00", b"\x1b"),
    *(b"\x1b[31m", b"\x1b[0m", b"\x1b[K", b"\x1b[1K", b"\x1b[2K", b"\x1b[?25l", b"\x1b(B"),
    *(b"\x1b[3G", b"\x1b[G", b"\x1b[2C", b"\x1b[2D", b"\x1b]0;title\x07", b"\x1bP1$r\x1b\\"),
    *(b"\x1b]8;;", b"\xff", b"\xe2\x82", b"\xac", b"\xc2\x9b"),
    *(text.encode() for text in ("€", "漢", "e\u0301", "█", "\u212a", "😀")),
]

raw_output = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(b"".join)
terminal_runs = raw_output.map(lambda data: [(TERMINAL, data)])
pipe_runs = st.lists(st.tuples(st.sampled_from([STDOUT, STDERR]), raw_output), max_size=6)
runs = terminal_runs | pipe_runs
piece_sizes = st.lists(st.integers(1, 40), min_size=1, max_size=8)


def split(data, sizes):
    start, turn = 0, 0
    while start < len(data):
        yield data[start : (start := start + sizes[turn % len(sizes)])]
        turn += 1


@contextmanager
def written(runs, segment_bytes=1 << 20, sizes=(1 << 30,), final=True):
    with tempfile.TemporaryDirectory() as directory:
        writer = LogWriter(directory, segment_bytes)
        for stream, data in runs:
            for piece in split(data, sizes):
                assert writer.append(piece, stream) == len(piece)
        writer.close()
        pipes = any(stream for stream, _ in runs)
        view = LogView(directory, segment_bytes, writer.extent, pipes=pipes, final=final)
        view.directory = directory
        yield view


def raw_lines(runs):
    """(stream, bytes) for each line, which ends at LF or where the stream changes."""
    merged = []
    for stream, data in runs:
        if merged and merged[-1][0] == stream:
            merged[-1][1] += data
        elif data:
            merged.append([stream, data])
    return [(s, line) for s, data in merged for line in re.findall(rb"[^\n]*\n|[^\n]+", data)]


def clean_lines(runs):
    return [(stream, clean(line).removesuffix("\n")) for stream, line in raw_lines(runs)]
