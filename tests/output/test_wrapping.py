"""Clean text on a terminal, where lines wrap into rows."""

import asyncio
import random

import pytest
from pyghostty import Terminal

from ptyrpc.limits import MATCHED_LINE_CHARACTERS
from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.text.clean import LineCleaner, clean
from ptyrpc.output.text.excerpt import excerpt
from tests.output.logs import written


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("0123456789abc\rX", "0123456789Xbc"),
        ("0123456789\rX", "X123456789"),
        ("0123456789a\b\b\bX", "0123456789X"),
        ("0123456789\bX", "01234567X9"),
        ("0123456789abc\r\x1b[K", "0123456789"),
        ("0123456789abc\x1b[2K\x1b[3GX", "0123456789  X"),
        ("a\x1b[99CXY", "a        XY"),
        ("012345678漢\rX", "012345678X "),
        ("0123456789abc\x1b[AX", "012X456789abc"),
        ("abc\x1b[Ad\x1b[Be", "abcde"),
        ("\r[#       ]\r[####    ]\r[########]", "[########]"),
        ("\r[#       ]\x1b[K\r[########]\x1b[K", "[########]"),
        ("\r\x1b[K0123456789a\r\x1b[Kb\r\x1b[Kc", "0123456789c"),
        ("\x1b[?7lfirst of the frames\rsecond of the frames\x1b[?7h", "second of the frames"),
        ("012345678\x1b[31m9\x1b[m\x1b[Kabc", "0123456789abc"),
        ("abcd%" + " " * 9 + "\r \r\r\x1b[J$ ", "abcd% $ "),
        ("%" + " " * 9 + "\r \r\r\x1b[J$ ", "$ "),
        ("0123456789%" + " " * 9 + "\r \r\r\x1b[J$ ", "0123456789$ "),
        ("-\x1b[11b漢\x1b[b", "-" * 12 + "漢漢"),
        ("a\r\n\x1b[3b", "a\n"),
        ("a\x1b[999999999b", "a" * 1001),
    ],
)
def test_edits_act_on_the_current_row(raw, text):
    assert clean(raw.encode(), 10) == text


def test_repeats_cannot_crowd_out_the_text_after_them():
    assert clean(b"\ra" + b"\x1b[65535b" * 2000 + b"up", 80) == "a" * 65_537 + "up"


def test_a_line_of_very_many_rows_is_cut_at_the_limit():
    cleaner = LineCleaner(1)
    cleaner.feed(b"\r" + b"a" * (MATCHED_LINE_CHARACTERS + 1))
    assert (len(cleaner.text()), cleaner.overflowed) == (MATCHED_LINE_CHARACTERS, True)


def test_a_line_has_the_text_that_the_emulator_shows():
    """Spaces are not compared, since the emulator does not tell them from empty cells."""
    rng = random.Random(3)
    texts = ["a", "bc", "defgh", "ijklmnopq", "漢", "字漢", "e\u0301", "x\x1b[3b", "\x1b[1m"]
    moves = ["\r", "\b", "\x1b[G", "\x1b[4G", "\x1b[2C", "\x1b[3D"]
    edits = ["", "", "\x1b[A", "\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b[J", "\x1b[2X", "\x1b[P"]
    for _ in range(1500):
        columns = rng.randint(4, 12)
        raw = "".join(
            rng.choice(texts) if rng.random() < 0.7 else rng.choice(moves) + rng.choice(edits)
            for _ in range(rng.randint(1, 12))
        ).encode()
        terminal = Terminal(columns, 40, scrollback=0)
        terminal.feed(raw)
        shown = "".join(terminal.text().split())
        terminal.close()
        assert clean(raw, columns).replace(" ", "") == shown, (raw, columns)


def text_from(start, raw, resizes):
    with written([(TERMINAL, raw)], resizes=resizes) as view:
        return asyncio.run(excerpt(ScanScheduler(), view, start, len(raw), 1000, 10)).text


def test_each_line_has_the_width_that_was_in_force():
    line = b"0123456789abc\rX\r\n"
    text = text_from(0, line * 3, [(0, 10), (len(line), 20), (2 * len(line), 4)])
    assert text.split() == ["0123456789Xbc", "X123456789abc", "0123456789abX"]


@pytest.mark.parametrize("before", [b"0123456789abc", b"\r0123456789abc\b\bbc"])
@pytest.mark.parametrize(("columns", "text"), [(20, "X123456789abc"), (6, "0123456789abX")])
def test_a_resize_wraps_the_unfinished_line_anew(before, columns, text):
    assert text_from(0, before + b"\rX", [(0, 10), (len(before), columns)]) == text


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        (b"1234567", b"abcde\rX", "abcXe"),
        (b"x" * 100_007, b"abcde\rX", "abcXe"),
        (b"old\r\x1b[7C", b"abcde\rX", "abcXe"),
        (b"$ ", b"ls\r\x1b[2Cls -l", "ls -l"),
        (b" 50%", b"\r100%", "100%"),
        (b"1234567\x1b[3", b"1mabcde\rX", "abcXe"),
    ],
    ids=["short", "long", "moved", "repainted", "next frame", "in a sequence"],
)
def test_text_that_starts_in_mid_line_starts_at_the_cursors_column(before, after, text):
    assert text_from(len(before), before + after, [(0, 10)]) == text
