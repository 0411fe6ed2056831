"""Seeded properties of rendering, on logs that are written for the test."""

import asyncio
from unittest.mock import patch

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ptyrpc.keeper.rendering import player
from ptyrpc.keeper.rendering.render import render
from ptyrpc.keeper.terminal.emulator import Emulator, Grid
from ptyrpc.output.log.format import STDOUT, TERMINAL, Extent
from ptyrpc.output.rendering import switches
from ptyrpc.output.rendering.plain import render_plain
from ptyrpc.output.rendering.switches import Span, span_at
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.protocol.messages import Render
from tests.output.logs import FRAGMENTS, clean_lines, resizes, written

SEGMENT_BYTES = 1 << 20
PLAIN = [
    *("a", "word", "0123456789", " ", "  ", "\\", "€", "漢字", "e\u0301", "😀", "\t"),
    *("\r\n", "\r\n", "\r\n", "\n\r", "\r", "\b", "\a", "\x1b[31m", "\x1b[m", "\x1b[K", "\x1b[2K"),
    *("\x1b[3C", "\x1b[2D", "\x1b[G", "\x1b[5G", "\x1b[?2004h", "\x1b]0;title\a", "\x1b(B"),
]
REDRAWS = [
    *("a", "word", "0123456789", "漢字", "\r\n", "\r\n", "\r\n" * 20, "\n", "\r", "\r\x1b[K"),
    *("\x1b[A", "\x1b[3A", "\x1b[2B", "\x1b[3;2H", "\x1b[L", "\x1b[M", "\x1bM", "\x1b7", "\x1b8"),
]
SWITCHES = [
    "text?",
    "\x1b[?1049h",
    "\x1b[?1049l",
    "\x1b[?25;47h",
    "\x1b[?47l",
    "\x1bc",
    "\x1b[?25h",
]
ODD = [
    *(
        "\x1b[H\x1b[J",
        "\x1b[2J",
        "\x1b[3J",
        "\x1b]8;;url\a",
        "\x1b]8;;\x1b\\",
        "\x1b[999b",
        "\x1b[30S",
    ),
    *("\x1b[2;5r", "\x1b[?69h\x1b[2;4s", "\x1b[?6h", "\x1b[?40h\x1b[?3h", "\\\x1b[9D", " " * 19),
    *("\U000e01ef\U000e01e1", "\U0010ff03"),
]


def output(parts, most):
    encoded = [part.encode() if isinstance(part, str) else part for part in parts]
    return st.lists(st.sampled_from(encoded), max_size=most).map(b"".join)


def emulated(view, start, budget):
    end = view.total_bytes
    extent = Extent(0, end, view.ended_lines, view.mid_line)
    sizes = [view.size_at(0), *view.resizes(0, end)] if view.size_at(0) else []
    *_, span = span_at(view, end, Span())
    job = Render(view.directory, SEGMENT_BYTES, extent, sizes, True, start, end, span, budget, 60)
    return render(job, is_wanted=lambda: True).text


@settings(max_examples=200)
@given(
    before=output(PLAIN, 8),
    after=output(PLAIN, 20),
    prompt=st.sampled_from([b"", b"$ "]),
    columns=st.sampled_from([0, 10, 21, 80]),
    budget=st.sampled_from([12, 30, 1000]),
    times=st.sampled_from([1, 1, 1, 1, 1, 300]),
)
def test_plain_output_is_the_same_with_and_without_the_emulator(
    before, after, prompt, columns, budget, times
):
    runs = [(TERMINAL if columns else STDOUT, before + (after + b"\r\n") * times + prompt)]
    with written(runs, SEGMENT_BYTES, resizes=[(0, columns)]) as view:
        start, end = len(before), view.total_bytes
        plain = asyncio.run(render_plain(ScanScheduler(), view, start, end, budget, 60))
        assume(plain)
        assert plain == emulated(view, start, budget)


@given(data=output(REDRAWS, 60).filter(bool), step=st.integers(8, 100))
def test_playing_in_steps_gives_what_one_terminal_with_scrollback_shows(data, step):
    terminal = Emulator(24, 20, lambda reply: None)
    grid = Grid(terminal)
    terminal.feed(data)
    with written([(TERMINAL, data)], resizes=[(0, 20)]) as view:
        with patch.object(player, "_STEP_BYTES", step):
            text = emulated(view, 0, 100_000).text
        assert text.split() == grid.text_from(0).split()


@given(
    parts=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 30)), min_size=1, max_size=4),
    budget=st.integers(20, 3000),
)
@settings(max_examples=40)
def test_read_finds_every_line_that_the_budget_cuts(parts, budget):
    data, shown = "", []
    for part, (lines, frames) in enumerate(parts):
        printed = [f"line {part}.{number}" for number in range(lines)]
        drawn = [f"up {part}.{frame}\r\ndown {part}.{frame}\r\n" for frame in range(frames + 1)]
        data += "".join(f"{line}\r\n" for line in printed) + "\x1b[2A".join(drawn)
        shown += printed + drawn[-1].splitlines()
    runs = [(TERMINAL, data.encode())]
    with written(runs, resizes=[(0, 20)]) as view:
        text, first, count, head_lines = emulated(view, 0, budget)
    kept = text.splitlines()
    stop = len(shown) - (len(kept) - head_lines)
    assert len(text) <= budget
    assert (count == 0) == (kept == shown)
    if count:
        assert kept[head_lines:] == shown[stop:]
        assert all(map(str.startswith, shown, kept[:head_lines]))
        found = {line for _, line in clean_lines(runs)[first : first + count]}
        assert found >= set(shown) - set(kept)


@given(parts=st.lists(st.sampled_from(SWITCHES), max_size=12), order=st.randoms())
def test_the_log_says_which_screen_the_emulator_shows(parts, order):
    terminal, data, expected = Emulator(2, 10, lambda reply: None), b"", {}
    for part in parts:
        terminal.feed(part.encode())
        data += part.encode()
        expected[len(data)] = terminal.screen(0).alternate
    span = Span()
    with written([(TERMINAL, data)]) as view, patch.object(switches, "_STEP_BYTES", 7):
        for position in order.sample(list(expected), len(expected)):
            *_, span = span_at(view, position, span)
            assert span.alternate == expected[position]


@settings(max_examples=200)
@given(
    before=output(FRAGMENTS + REDRAWS + SWITCHES + ODD, 10),
    after=output(FRAGMENTS + REDRAWS + SWITCHES + ODD, 40).filter(bool),
    resizes=resizes,
    budget=st.integers(1, 200),
)
def test_any_output_renders_within_its_budget(before, after, resizes, budget):
    with written([(TERMINAL if resizes else STDOUT, before + after)], resizes=resizes) as view:
        text, first, count, head_lines = emulated(view, len(before), budget)
        assert len(text.encode()) <= budget
        assert "\x1b" not in text
        assert 0 <= first <= first + count <= view.total_lines
        assert head_lines <= text.count("\n")
