"""Seeded random and damaged output through every parser that the server runs on it."""

import asyncio
import random

import pytest

from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.prefilter import make_prefilter
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.output.text.clean import LineCleaner, clean
from ptyrpc.output.text.excerpt import excerpt, settled_end
from ptyrpc.output.text.line_editor import CONTROL
from tests.output.logs import FRAGMENTS, clean_lines, split, written

SEQUENCES = [b"\x1b[?2004h", b"\x1b[?2004l", b"\x1b]133;C\x07", b"\x1b[5;5H", b"\x1bM", b"\x1b8"]
NUMBERS = [b"", b"0", b"1", b"2", b"3", b"17", b"999", b"65535", b"0" * 9, b"9" * 30, b"1;2", b"?7"]


def noise(rng, most):
    """Return output made of ordinary fragments, odd sequences and arbitrary bytes."""
    pieces = []
    for _ in range(rng.randrange(most)):
        kind = rng.random()
        if kind < 0.7:
            pieces.append(rng.choice(FRAGMENTS + SEQUENCES))
        elif kind < 0.9:
            pieces.append(b"\x1b[%b%c" % (rng.choice(NUMBERS), rng.choice(b"@ABCDGJKPXbhlm")))
        else:
            pieces.append(rng.randbytes(rng.randint(1, 4)))
    return b"".join(pieces)


def check_line(rng):
    line, columns = noise(rng, 40).replace(b"\n", b""), rng.choice([0, 1, 2, 3, 7, 80])
    text = clean(line, columns)
    assert not CONTROL.search(text)
    cleaner = LineCleaner(columns)
    for piece in split(line, [rng.randint(1, 9) for _ in range(5)]):
        cleaner.feed(piece)
    cleaner.finish()
    assert cleaner.text() == text, (line, columns)
    start = rng.randrange(len(text) + 1)
    if prefilter := make_prefilter("", [text[start : start + 4]], ignore_case=False):
        assert prefilter.may_match(line), (line, columns, start)


async def check_log(rng):
    before, after, typed = noise(rng, 30), noise(rng, 80), noise(rng, 8)
    # The input is drawn somewhere, so that the echo rule has something to follow.
    output = before + after[: len(after) // 2] + typed + after + b"\x18\r\n\r\nDONE!\r\n"
    resizes = sorted((rng.randrange(len(output)), rng.randint(1, 30)) for _ in range(4))
    scheduler, runs = ScanScheduler(), [(TERMINAL, output)]
    with written(runs, final=False, resizes=resizes) as view:
        page = await read_page(scheduler, view, Query(2000), 60)
        expected = [text[:2000] for _, text in clean_lines(runs, resizes)]
        assert [line.text for line in page.lines] == expected, (output, resizes)

        start, budget = len(before), rng.randint(1, 300)
        found = await excerpt(scheduler, view, start, settled_end(view, start), budget, 60)
        assert len(found.text.encode()) <= budget
        assert not CONTROL.search(found.text)

        begun = rng.choice([b"", noise(rng, 4)])
        write = TypedInput(
            start, typed, rng.choice([True, False, None]), begun, rng.randint(0, start)
        )
        follower = MatchFollower(scheduler, Pattern("DONE!|zzzz"), start, write)
        match = await follower.advance(view, len(output), float("inf"))
        assert match, (output, write)
        assert match.line == "DONE!"


@pytest.mark.parametrize("seed", [1, 2])
def test_any_line_is_cleaned_alike_in_pieces_and_passes_the_prefilter(seed):
    rng = random.Random(seed)
    for _ in range(700):
        check_line(rng)


def test_any_log_can_be_read_and_waited_on():
    async def check_logs():
        rng = random.Random(3)
        for _ in range(200):
            await check_log(rng)

    asyncio.run(check_logs())
