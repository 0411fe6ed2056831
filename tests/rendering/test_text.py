"""Rendered text through real gRPC: redraws, clears, links, the budget, and the alternate screen."""

import os
import signal
import sys

import pytest

from ptyrpc.v1 import session_pb2
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import SHELL, seconds

CLEAR = "\x1b[H\x1b[2J\x1b[3J"
DISPLAY = r"'\x1b[3A'.join(f'a {n}\nb {n}\nc {n}\n' for n in range(200))"
SMALL_LOG = "[limits]\noutput_bytes = 65536"


def link(url, text):
    return f"\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\"


def printing(api, expression, then="", **fields):
    """Start a program that prints the value of a Python expression, and then runs `then`."""
    code = f"print({expression}, end='', flush=True)\n{then}"
    return api.spawn(sys.executable, "-ISc", code, **fields)


def rendered(api, session_id, position=0, **condition):
    result = api.wait(session_id, position, rendered=True, timeout=seconds(90), **condition)
    assert result.reason != pb.REASON_WAIT_EXPIRED
    return result


def test_case_42_three_rows_redrawn_200_times_are_three_lines(api):
    result = rendered(api, printing(api, DISPLAY))
    assert (result.text, result.omitted_lines) == ("a 199\nb 199\nc 199\n", 0)
    assert (result.alternate, result.session.total_lines) == (False, 600)


EXAMPLES = {
    "clear": (f"one\n{CLEAR}two\n", "one\ntwo\n"),
    "other clears": ("1\n\x1b[2J2\n\x1b[H\x1b[J3\n\x1bc4\n\x1b[3J5", "1\n2\n3\n4\n5"),
    "scrolled, then cleared": ("n\n" * 50 + f"{CLEAR}end", "n\n" * 50 + "end"),
    "repainted": (f"{CLEAR}title\nrow\n" * 100, "title\nrow\n"),
    "repainted with a change": (
        "".join(f"{CLEAR}title\nrow\n{state}\n" for state in ("failed", "failed", "passed")),
        "failed\ntitle\nrow\npassed\n",
    ),
    "erased below": ("a\nb\n\x1b[2A\x1b[Jc\n", "c\n"),
    "links": (
        f"see {link('https://a.example', 'docs')}, {link('https://b.example', 'https://b.example')}",
        "see docs (https://a.example), https://b.example",
    ),
    "link in two colours": (f"{link('u', 'ab')}\x1b[1m{link('u', 'cd')}\n", "abcd (u)\n"),
    "redrawn link": (f"{link('x' * 300, 'old')}\n\x1b[A{link('u', 'new')}\n", "new (u)\n"),
    "tabs": ("a\n\x1b[Aa\tb\n\tc\t\n", "a\tb\n\tc\n"),
    "wrapped": ("x" * 300 + "\n\n\x1b[Aend", "x" * 300 + "\nend"),
    "colour at the margin": ("\x1b[A" + "x" * 120 + "\x1b[m\x1b[Ky\n", "x" * 120 + "y\n"),
    "padded": ("\x1b[Aabc" + " " * 119 + "\nd\n", "abc\nd\n"),
    "repeated": ("a\x1b[999b\n", "a" * 1000 + "\n"),
    "full screen": ("one\n\x1b[?1049h\x1b[2Jdrawing\x1b[?1049ltwo\n", "one\ntwo\n"),
    "full screen, then reset": ("one\n\x1b[?47hdrawing\x1bctwo\n", "one\ntwo\n"),
}


def test_examples(api):
    results = {
        name: rendered(api, api.spawn("printf", "%s", output)).text
        for name, (output, _) in EXAMPLES.items()
    }
    assert results == {name: text for name, (_, text) in EXAMPLES.items()}


def test_text_starts_at_the_row_of_the_starting_position(api):
    session_id = api.prompt(*SHELL, env={"PS1": "$ "})
    result = api.type(session_id, "echo hi\r", rendered=True, input_wanted=True)
    assert result.text == "$ echo hi\nhi\n$ "
    assert rendered(api, session_id, position=result.position, input_wanted=True).text == ""

    dots = api.prompt("sh", "-c", "printf %25s | tr ' ' .; read x", size={"rows": 5, "columns": 10})
    assert api.type(dots, "!\r", rendered=True).text == ".....!\n"


def test_a_resize_in_the_range_counts(api):
    redraw = r"printf '%015d\n\033[%dA\033[Jredrawn\n' 0"
    script = f"stty -echo; echo top; {redraw} 1; read x; {redraw} 2"
    session_id = api.prompt("sh", "-c", script, size={"rows": 9, "columns": 20})
    api.Resize(id=session_id, size={"rows": 9, "columns": 10})
    api.type(session_id, "\r", timeout=seconds(30))
    assert rendered(api, session_id).text == "top\nredrawn\nredrawn\n"


def test_pipes_are_shown_as_a_terminal_would_show_them(api):
    script = r"printf 'old\n\033[Anew\n%02000d\n' 0"
    result = rendered(api, api.sh(script, mode=session_pb2.MODE_PIPES))
    assert result.text == f"new\n{0:02000}\n"


def test_the_budget_applies_after_rendering(api):
    padded = rendered(api, printing(api, "f'{1:<99}\\n' * 50"), max_text_bytes=100)
    assert (padded.text, padded.omitted_lines) == ("1\n" * 50, 0)


@pytest.mark.parametrize("lines", [2000, 500_000])
def test_read_finds_what_the_budget_cuts(api, lines):
    session_id = printing(api, rf"''.join(f'{{n}}\n' for n in range({lines})) + {DISPLAY}")
    result = rendered(api, session_id, max_text_bytes=1000)
    *numbers, a, b, c = result.text.splitlines()
    assert (a, b, c) == ("a 199", "b 199", "c 199")
    assert 990 <= len(result.text) <= 1000
    first, stop = result.omitted_offset, result.omitted_offset + result.omitted_lines
    assert first == result.head_lines
    assert numbers == [str(number) for number in (*range(first), *range(stop, lines))]
    assert api.lines(session_id, offset=first, limit=1) == [str(first)]


@pytest.mark.parametrize(
    ("flood", "shown"),
    [
        (r"'\x1b[Hrow 1\nrow 2\n\x1b[2J' * 200_000 + 'last\n'", "last\n"),
        (r"'a' + '\x1b[65535b' * 20_000 + '\n'", ""),
    ],
    ids=["clears", "repeats"],
)
def test_costly_output_is_skipped_and_reported_as_omitted(api, flood, shown):
    session_id = printing(api, rf"'top\n\x1b[H\x1b[2J' + {flood} + 'done\n'")
    result = rendered(api, session_id)
    assert result.text.startswith("top\n")
    assert result.text.endswith(f"{shown}done\n")
    assert result.omitted_lines > 0
    assert result.text.count("row 1") <= 1


def test_the_alternate_screen_outlasts_its_output_and_its_session(serve):
    server = serve(SMALL_LOG)
    api = server.api()
    drawing = r"'\x1b[?1049h\x1b[Htitle' + '\x1b[3;1Hbusy' * 50_000 + '\x1b[3;1Hidle'"
    session_id = printing(api, drawing, then="input()")
    running = rendered(api, session_id, input_wanted=True)
    assert (running.alternate, running.text) == (True, "title\n\nidle")
    assert running.dropped_bytes > 0

    api.Kill(id=session_id)
    api = server.restart().api()
    ended = rendered(api, session_id, position=running.position)
    assert (ended.alternate, ended.text) == (True, running.text)
    cut = rendered(api, session_id, max_text_bytes=10)
    assert (cut.text, cut.head_lines, cut.omitted_lines) == ("titl\n\nidle", 1, 1)


def test_drawing_is_left_out_although_its_start_was_dropped(serve):
    api = serve(SMALL_LOG).api()
    session_id = printing(api, r"'\x1b[?1049h' + 'drawing\n' * 50_000 + '\x1b[?1049lafter\n'")
    api.finish(session_id)
    result = rendered(api, session_id)
    assert (result.alternate, result.text) == (False, "after\n")


def test_a_wait_returns_clean_text_if_rendering_cannot_be_done_in_time(serve):
    server = serve()
    api = server.api()
    session_id = api.run(r"printf 'old\n\033[Anew\n'").session.id
    (launcher,) = server.processes("ptyrpc-launcher")
    os.kill(launcher, signal.SIGSTOP)
    try:
        result = api.Wait(id=session_id, wait={"rendered": True}, deadline=0.8).result
    finally:
        os.kill(launcher, signal.SIGCONT)
    assert (result.reason, result.text) == (pb.REASON_EXIT, "old\nnew\n")
    assert rendered(api, session_id).text == "new\n"


def test_case_47_a_stopped_background_reader_is_named(api):
    session_id = api.sh("timeout 20 sh -c 'read x'; echo over")
    result = api.wait(session_id, timeout=seconds(0.05))
    while not result.stopped:
        result = api.wait(session_id, timeout=seconds(0.05))
        assert result.reason == pb.REASON_WAIT_EXPIRED
    assert "sh" in result.stopped


def test_a_suspended_job_is_named_until_it_goes_on(api):
    session_id = api.prompt(*SHELL)
    assert api.type(session_id, "cat\r").stopped == []
    assert api.type(session_id, keys=["C-z"], pattern="Stopped").stopped == ["cat"]
    assert api.type(session_id, "fg\r").stopped == []
