"""The echo rule on streams of output, which arrive at once and also byte by byte."""

import asyncio

import pytest

from ptyrpc.output.log.format import TERMINAL, Extent
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.match_follower import MatchFollower
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.typed_input import InputHistory, TypedInput, typed_lines
from tests.output.logs import history, written

ON, OFF, UP = "\x1b[?2004h", "\x1b[?2004l", "\x1b[A"
GREY, PLAIN = "\x1b[90m", "\x1b[m"


def kernel(text):
    """Input that is typed while the kernel echoes."""
    return text, True


def raw(text):
    return text, False


def box(text):
    return f"╭───────╮\r\n│ > {text} │\r\n╰───────╯\r\n  ? for help\r\n"


SCRIPT = "".join(f": hi {number}\r\n" for number in range(600)) + "echo hi"
WIPE_BOX = "\x1b[2K\x1b[1A" * 4 + "\x1b[2K\x1b[G"

# Each case has output and writes in order, a pattern for the last write, and the line to match.
# The output has a ¶ where the match must end.
CASES = {
    "output that equals the input": ([kernel("hi\n"), "hi\r\nhi\r\n¶"], "hi"),
    "output that quotes the input": ([kernel("hi\n"), "hi\r\ngot hi\r\n¶"], "hi"),
    "a quote that looks like the prompt": (["> ", kernel("hi\n"), "hi\r\n> hi\r\n¶"], "hi"),
    "a quote with no echo": (["? ", raw("hi\r"), "got hi\r\n¶"], "hi"),
    "a key with no echo": (["? ", raw("y"), "Ready\r\n¶"], "Ready"),
    "echo in the middle of a flood": ([kernel("hi\n"), "y\r\n" * 900 + "yhi\r\nhi\r\n¶"], "hi"),
    "output in the middle of the kernel's echo": (
        [kernel("echo 1\necho hi and hi\n"), "echo 1\r\necho hi and1\r\n hi\r\nhi and hi\r\n¶"],
        "hi",
    ),
    "erased characters": (["$ ", raw("ab\x7fc d\r"), "ab\b\x1b[Kc d\r\nc d\r\n¶"], "c d"),
    "a completed word": (
        [ON + "$ ", raw("cat READ\t x\r"), f"cat README.md x\r\n{OFF}\rx\r\n¶"],
        "x",
    ),
    "a chat": ([ON + "you> ", raw("hi\r"), "hi\r\nbot: hi\r\n¶you> "], "hi"),
    "a chat that repeats": ([ON + "you> ", raw("hi\r"), "hi\r\nhi\r\n¶you> "], "hi"),
    "a chat with no echo": ([ON + "you> ", raw("hi\r"), "\r\nbot: hi\r\n¶you> "], "hi"),
    "a chat's next prompt": ([ON + "you> ", raw("hi\r"), "\ryou> hi\r\nok\r\nyou>¶ "], "you>"),
    "a chat that wipes the input": ([ON + "> ", raw("say hi\r"), "say hi\r\x1b[Khi\r\n¶"], "hi"),
    "a chat that repaints": (
        [ON + "> ", raw("say hi\r"), f"say hi\r\n{UP}\r\x1b[K{GREY}> say hi{PLAIN}\r\nhi\r\n¶"],
        "hi",
    ),
    "a chat in a box": (
        [
            ON + box(""),
            raw("say hi\r"),
            WIPE_BOX.join(["", box("say h"), box("say hi"), box("say hi"), "> say hi\r\n"]),
            "● hi there\r\n¶" + box(""),
        ],
        "hi",
    ),
    "an answer on the input's line": ([raw("1 2 + .\r"), "1 2 + . 3 ok\r\n¶"], r"\d ok"),
    "a suggestion": (
        [ON + "$ ", raw("echo a\r"), f"echo a{GREY} more{PLAIN}\r\x1b[8C\x1b[K\r\n{OFF}more\r\n¶"],
        "more",
    ),
    "a suggestion before the input": (
        [ON + "$ ", raw("echo a\r"), f"e{GREY}xit{PLAIN}\b\b\b\becho a\r\n{OFF}a\r\n¶"],
        "a$",
    ),
    "a repaint after the editor has left paste mode": (
        [ON + "$ ", raw("echo hi\r"), f"echo hi\r\n{OFF}{UP}\x1b[2Cecho hi\r\nhi\r\n¶"],
        "hi",
    ),
    "a suggestion that wraps": (
        [
            ON + "$ ",
            raw("echo a\r"),
            f"\x1b[?7lecho a{GREY} more\r\r\n{GREY}and more{UP}\x1b[?7h\r\n{OFF}more\r\n¶",
        ],
        "more",
    ),
    "input that is taller than the screen": (
        [
            ON + "$ ",
            raw(f"echo a{'x' * 99}z\r"),
            f"\r{'x' * 39}z\r\x1b[6C\r\n{OFF}a{'x' * 99}z\r\n¶",
        ],
        "xz",
    ),
    "input that has scrolled": (
        [
            ON + "$ ",
            raw("echo first second third fourth\r"),
            f"echo first{UP}\r>....\r\nfourth{OFF}\r\nfirst second third fourth\r\n¶",
        ],
        "third",
    ),
    "a repaint of the last character": (
        [">>> ", raw("f(g(12))\r"), f"f(g(12)) \r{UP}\x1b[39C)\r\n12\r\n¶"],
        "12",
    ),
    "a repaint of hundreds of lines": (
        [ON + "$ ", raw(SCRIPT), f"{SCRIPT}{UP * 600}{SCRIPT}\r\n{OFF}\rhi\r\n¶"],
        "hi",
    ),
    "the kernel's echo of later lines between two commands": (
        [
            ON + "$ ",
            raw(SCRIPT.replace("\r", "") + "\n"),
            f": hi 0\r\n{OFF}\r: hi 598\r\n: hi 599\r\n",
            *(f"{ON}$ : hi {number}\r\n{OFF}\r" for number in range(1, 600)),
            f"{ON}$ echo hi\r\n{OFF}\rhi\r\n¶",
        ],
        "hi",
    ),
    "a preview under the input": (
        ["> ", raw("1+1\r"), f"1+1\r\n{GREY}2{PLAIN}\x1b[6G{UP}\x1b[1B\x1b[2K{UP}\r\r\n2\r\n¶"],
        "2",
    ),
    "Enter in a later write": (
        [ON + "$ ", raw("echo hi"), "echo h", raw("\r"), f"i\r$ echo hi\r\n{OFF}hi\r\n¶"],
        "hi",
    ),
    "an earlier key that was never drawn": (
        [":", raw("q"), f"\r\x1b[K{ON}$ ", raw("echo hi\r"), f"echo hi\r\n{OFF}\rhi\r\n¶"],
        "hi",
    ),
    "an earlier line that is drawn late": (
        [ON + "$ ", raw("x=hi\r"), raw("f\r"), f"x=hi\r\n{OFF}\r{ON}$ f\r\n{OFF}\rhi\r\n¶"],
        "hi",
    ),
    "typed ahead of a known prompt": (
        ["(db) ", raw("run\r"), "run\r\n", kernel("p hi\n"), "p hi\r\n(db) p hi\r\nhi\r\n¶"],
        "hi",
    ),
    "typed before the first prompt": (
        [kernel("'hi'\n"), "'hi'\r\nWelcome\r\n\x1b[1G\x1b[0J> \x1b[3G'hi'\r\r\n'hi'\r\n¶"],
        "'hi'",
    ),
    "a prompt that holds an answer typed earlier": (
        ["Name? ", kernel("root\n"), f"root\r\n{ON}{GREY}root{PLAIN}@host $¶ "],
        r"\$",
    ),
    "a repaint of a line that is like the next": (
        [
            ON + "$ ",
            raw("say number 1\rsay number 2\r"),
            f"say number 1\r$ say number 1\r\n{OFF}1\r\n{ON}$ ",
            f"say number 2\r$ say number 2\r\n{OFF}2\r\n¶",
        ],
        "2",
    ),
    "a line that a command reads": (
        [ON + "$ ", raw("head -1\rhi\r"), f"head -1\r\n{OFF}\rhi\r\n¶"],
        "hi",
    ),
    "a second line after a flood": (
        [
            ON + "$ ",
            raw("yes\recho hi\r"),
            f"yes\r\n{OFF}\r" + "y\r\n" * 900 + f"{ON}$ echo hi\r\n{OFF}\rhi\r\n¶",
        ],
        "hi",
    ),
    "a full-screen program": (
        [raw(":write\r"), "\x1b[24;1H:write\x1b[24;1H1 line written¶\x1b[1;1H"],
        "written",
    ),
}


def play(steps):
    """Return all the output, the position of its ¶, and the last write."""
    output, line, writes = b"", b"", InputHistory()
    for step in steps:
        if isinstance(step, str):
            output += step.encode()
        else:
            typed = TypedInput(len(output), step[0].encode(), step[1], line)
            writes.add(b"", typed)
            line = (line + typed.data).replace(b"\r", b"\n").rpartition(b"\n")[2]
    before, _, after = output.partition("¶".encode())
    return before + after, len(before), writes.find(b"", typed.position, typed.data)


async def first_match(directory, output, typed, pattern, ends):
    follower = MatchFollower(ScanScheduler(), Pattern(pattern), typed.position, typed)
    for end in ends:
        extent = Extent(0, end, output.count(b"\n", 0, end), output[end - 1 : end] != b"\n")
        sizes = history([(0, 40)])
        view = LogView(directory, 1 << 20, extent, pipes=False, final=False, sizes=sizes)
        if match := await follower.advance(view, end, float("inf")):
            return match
    follower.stop_waiting_for_echo()
    return await follower.advance(view, end, float("inf"))


@pytest.mark.parametrize("case", CASES)
def test_the_first_match_is_the_programs_own_output(case, monkeypatch):
    # No silence ever counts as long, however slowly this runs.
    monkeypatch.setattr("ptyrpc.output.search.match_follower.monotonic", lambda: 0)
    steps, pattern = CASES[case]
    output, end, typed = play(steps)
    line_start = output.rfind(b"\n", 0, end - 1) + 1
    line_end = output.find(b"\n", end - 1) + 1 or len(output)
    first = max(typed.position + 1, len(output) - 400)
    with written([(TERMINAL, output)]) as view:
        for ends in ([len(output)], range(first, len(output) + 1)):
            match = asyncio.run(first_match(view.directory, output, typed, pattern, ends))
            assert match
            assert line_start < match.position <= line_end, match


def test_keys_that_erase_are_applied_to_the_typed_lines():
    typed = b"ab\x7fc\x1b[D\rwrong\x15one two \x17three\r\n\x1bOA"
    assert typed_lines(typed) == ["ac", "one three", ""]
