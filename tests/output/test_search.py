"""Search, with its shortcuts, against trying the pattern on each clean line."""

import asyncio
import random

import pytest
import re2
from hypothesis import given, settings
from hypothesis import strategies as st

from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.page import Query, read_page
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.prefilter import make_prefilter
from ptyrpc.output.text.clean import clean
from tests.output.logs import FRAGMENTS, clean_lines, raw_output, resizes, runs, widths, written

PATTERNS = [
    *(
        "error",
        "^error$",
        "err(or)?",
        "a b",
        "ab|ba",
        "(a|K)b+",
        "a?b*K",
        r"or\s*12",
        r"\Aa",
        r"b\z",
    ),
    *("(?i)ERROR", "k", "[^a]", "^$", "€", "a.b", r"\[m", "a{2}", "(?s)a.*b", r"\x61b", "(?-m:a$)"),
    *("aaa", "bbb", "rrr", "aerr", "  a"),
    *("[]a]b", "[[:alpha:]]1", r"\Qa[\E", "a(?i)k", "(?:er|b)(?:ror|a)", "a  +b", r"\pLb", r"\bor"),
]
ATOMS = [*"abKeor12 .^$|?*+()[]-,{}", "(?i)", "(?:", "[^", r"\[", r"\s", r"\\", "{0}", "{1,2}", "€"]
patterns = st.sampled_from(PATTERNS)


def matching(pattern, lines, ignore_case=False):
    regex = re2.compile(f"(?i){pattern}" if ignore_case else pattern)
    return [offset for offset, line in enumerate(lines) if regex.search(line)]


def all_pages(view, seconds=10, **query):
    offset, found = 0, []
    while True:
        page = asyncio.run(read_page(ScanScheduler(), view, Query(offset=offset, **query), seconds))
        found += [line.offset for line in page.lines]
        if not page.has_more:
            return found
        assert page.next_offset > offset
        offset = page.next_offset


@given(runs, resizes, patterns, st.booleans(), st.integers(1, 4))
@settings(max_examples=400)
def test_search_finds_what_each_line_alone_would(runs, resizes, pattern, ignore_case, limit):
    expected = matching(pattern, [text for _, text in clean_lines(runs, resizes)], ignore_case)
    query = {"limit": limit, "pattern": Pattern(pattern, ignore_case=ignore_case)}
    with written(runs, 100_000, resizes=resizes) as view:
        assert all_pages(view, **query) == expected
        assert all_pages(view, tail=True, **query) == expected[-limit:]


@given(runs, patterns, st.integers(1, 3))
@settings(max_examples=200)
def test_context_surrounds_each_match_once(runs, pattern, context):
    lines = [text for _, text in clean_lines(runs)]
    near = {hit + step for hit in matching(pattern, lines) for step in range(-context, context + 1)}
    with written(runs) as view:
        for limit in (1, 100):
            found = all_pages(view, limit=limit, pattern=Pattern(pattern), context=context)
            assert found == sorted(near & set(range(len(lines))))


@given(raw_output, widths, patterns, st.booleans())
@settings(max_examples=1500)
def test_the_prefilter_never_hides_a_match(raw, columns, pattern, ignore_case):
    prefilter = make_prefilter(pattern, [], ignore_case=ignore_case)
    for line in raw.split(b"\n"):
        if prefilter and matching(pattern, [clean(line, columns)], ignore_case):
            assert prefilter.may_match(line)


@pytest.mark.parametrize("raw", [b"xa\x1b[2b", b"xa.......\x1b[Aaa", b"xaba\x1b[2D\x1b[P\x1b[Ca"])
def test_the_prefilter_passes_text_that_only_repeats_or_moves_make(raw):
    assert clean(raw, 7).count("xaaa") == 1
    assert make_prefilter("xaaa", [], ignore_case=False).may_match(raw)


def test_the_prefilter_understands_or_declines_any_pattern():
    rng, quiet, checked = random.Random(1), re2.Options(), 0
    quiet.log_errors = False
    texts = ["".join(rng.choices("abKkeor12 [\\€-,{}", k=rng.randrange(5))) for _ in range(300)]
    for _ in range(6000):
        pattern = "".join(rng.choices(ATOMS, k=rng.randint(1, 7)))
        try:
            regex = re2.compile(pattern.encode(), quiet)
        except re2.error:
            continue
        if prefilter := make_prefilter(pattern, [], ignore_case=False):
            hits = [text.encode() for text in texts if regex.search(text.encode())]
            assert all(map(prefilter.may_match, hits)), pattern
            checked += bool(hits)
    assert checked > 300


@pytest.mark.parametrize("pattern", ["error", r"(warning|fatal): \d+", "(?i)traceback"])
def test_the_prefilter_rules_out_an_ordinary_log(pattern):
    log = b"\x1b[32mthe quick brown fox\x1b[0m\x1b[K jumps: over the lazy dog\r\n" * 100
    assert not make_prefilter(pattern, [], ignore_case=False).may_match(log)


@pytest.fixture(scope="module")
def large():
    """Megabytes, so that windows, steps and marks all fall inside lines of every kind."""
    rng = random.Random(2)
    data = b"".join(
        b"".join(rng.choices(FRAGMENTS, k=30))
        if rng.random() < 0.002
        else b"\x1b[2m%d\x1b[0m %s\r\n" % (number, b"x" * rng.choice([5] * 2000 + [70_000]))
        for number in range(60_000)
    )
    sizes = [(position, rng.randint(1, 20)) for position in range(0, len(data), 500_009)]
    with written([(TERMINAL, data)], 1_000_000, resizes=sizes) as view:
        yield view, [text for _, text in clean_lines([(TERMINAL, data)], sizes)]


@pytest.mark.parametrize("pattern", ["error", "^59999 ", "77 x", "x{1000}", "absent"])
@pytest.mark.parametrize("seconds", [10, 0], ids=["in time", "out of time"])
def test_a_large_search_is_whole_even_in_many_short_pages(large, pattern, seconds):
    view, lines = large
    assert all_pages(view, seconds, limit=200, pattern=Pattern(pattern)) == matching(pattern, lines)


@pytest.mark.parametrize("pattern", ["error", "^59999 ", "x{1000}"])
async def test_the_last_matches_and_the_first_in_a_large_log(large, pattern):
    view, lines = large
    expected = matching(pattern, lines)
    page = await read_page(ScanScheduler(), view, Query(3, tail=True, pattern=Pattern(pattern)), 60)
    assert [line.offset for line in page.lines] == expected[-3:]
    found = await MatchFollower(ScanScheduler(), Pattern(pattern), 0).advance(
        view, view.total_bytes, float("inf")
    )
    assert found.position == view.line_start(expected[0] + 1)
