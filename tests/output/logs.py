"""Logs written for a test, and the plainest possible model of what they should read as."""

import re
import tempfile
from contextlib import contextmanager

from hypothesis import strategies as st

from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.output.log.timeline import Size, SizeHistory
from ptyrpc.output.log.view import LogView
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.output.text.clean import LineCleaner, clean

FRAGMENTS = [
    *(b"a", b"b", b"K", b"error", b"err", b"or", b" ", b"12", b"\t", b"[", b"m"),
    *(b"\n", b"\n", b"\r\n", b"\r\n", b"\r", b"\b", b"\x07", b"\x00", b"\x1b"),
    *(b"\x1b[31m", b"\x1b[0m", b"\x1b[K", b"\x1b[1K", b"\x1b[2K", b"\x1b[?25l", b"\x1b(B"),
    *(b"\x1b[3G", b"\x1b[G", b"\x1b[2C", b"\x1b[2D", b"\x1b]0;title\x07", b"\x1bP1$r\x1b\\"),
    *(b"\x1b[2b", b"\x1b[A", b"\x1b[B", b"\x1b[J", b"\x1b[P", b"\x1b[2@", b"\x1b[X", b"   "),
    *(b"\x1b[?7l", b"\x1b[?7h", b"\r\x1b[K"),
    *(b"\x1b]8;;", b"\xff", b"\xe2\x82", b"\xac", b"\xc2\x9b"),
    *(text.encode() for text in ("€", "漢", "e\u0301", "█", "\u212a", "😀")),
]

raw_output = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(b"".join)
terminal_runs = raw_output.map(lambda data: [(TERMINAL, data)])
pipe_runs = st.lists(st.tuples(st.sampled_from([STDOUT, STDERR]), raw_output), max_size=6)
runs = terminal_runs | pipe_runs
piece_sizes = st.lists(st.integers(1, 40), min_size=1, max_size=8)
widths = st.sampled_from([0, 1, 2, 5, 8, 20])
# A terminal's widths, as pairs of a position and the columns from there on.
resizes = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20)), max_size=4).map(sorted)


def history(resizes):
    return SizeHistory(Size(at, 24, columns) for at, columns in resizes) if resizes else None


def split(data, sizes):
    start, turn = 0, 0
    while start < len(data):
        yield data[start : (start := start + sizes[turn % len(sizes)])]
        turn += 1


@contextmanager
def written(runs, segment_bytes=1 << 20, sizes=(1 << 30,), final=True, resizes=()):
    with tempfile.TemporaryDirectory() as directory:
        writer = LogWriter(directory, segment_bytes)
        for stream, data in runs:
            for piece in split(data, sizes):
                assert writer.append(piece, stream) == len(piece)
        writer.close()
        pipes = any(stream for stream, _ in runs)
        view = LogView(
            directory,
            segment_bytes,
            writer.extent,
            pipes=pipes,
            final=final,
            sizes=None if pipes else history(resizes),
        )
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


def clean_lines(runs, resizes=()):
    """(stream, text) for each line, cleaned by itself."""
    sizes = None if any(stream for stream, _ in runs) else history(resizes)
    lines, start = [], 0
    for stream, line in raw_lines(runs):
        if sizes and sizes.between(start, start + len(line)):
            cleaner = LineCleaner(sizes.at(start).columns)
            for position, byte in enumerate(line, start):
                cleaner.resize(sizes.at(position).columns)
                cleaner.feed(bytes([byte]).strip(b"\n"))
            cleaner.finish()
            text = cleaner.text()
        else:
            text = clean(line, sizes.at(start).columns if sizes else 0).removesuffix("\n")
        lines.append((stream, text))
        start += len(line)
    return lines
