"""Clean text, echo and long lines, through a real server and real programs."""

import sys

from ptyrpc.limits import LINE_CHARACTERS, MATCHED_LINE_CHARACTERS
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import SHELL, need, refused, seconds

NARROW = {"rows": 24, "columns": 40}
CHAT = r"""
import os, tty
tty.setraw(0)
os.write(1, b"\x1b[?2004hyou> ")
line = b""
while key := os.read(0, 1):
    if key == b"\r":
        os.write(1, b"\r\nbot: " + line + b"\r\nyou> ")
        line = b""
    else:
        line += key
        os.write(1, b"\r\x1b[Kyou> \x1b[1m" + line + b"\x1b[m")
"""


def test_output_with_no_final_newline_is_kept_under_zsh(api):
    """Case 40."""
    zsh = api.prompt(need("zsh"), "-f", env={"PROMPT": "$ ", "PROMPT_EOL_MARK": "~"})
    assert api.type(zsh, "printf %s%s ab cd\n").text == "printf %s%s ab cd\nabcd~ $ "
    assert api.lines(zsh, pattern="^abcd") == ["abcd~ $ "]


def test_pasted_wrapped_and_row_filling_input_does_not_match(api):
    """Case 41."""
    bash = api.prompt(*SHELL)
    wait = {"pattern": "FIN"}
    pasted = api.Write(id=bash, text="sleep .1\necho FIN", paste=True, keys=["Enter"], wait=wait)
    assert pasted.result.line == "FIN"
    zsh = api.prompt(need("zsh"), "-f", env={"PROMPT": "$ "}, size=NARROW)
    for length in (38, 39, 60):
        result = api.type(zsh, ": ".ljust(length - 10, "x") + "; echo FIN\n", **wait)
        assert result.line == "FIN"
        api.wait(zsh, result.position, input_wanted=True)


def test_typed_lines_beyond_the_kernels_buffer_do_not_match(api):
    script = "".join(f": the number {number} FIN\n" for number in range(1000, 1300))
    bash = api.prompt(*SHELL)
    assert api.type(
        bash, script + "echo the number 0 FIN\n", pattern=r"the number \d+ FIN"
    ).line == ("the number 0 FIN")


def test_a_chat_that_stays_in_paste_mode_is_matched_by_its_answer_and_next_prompt(api):
    chat = api.prompt(sys.executable, "-c", CHAT)
    assert api.type(chat, "hello\r", pattern="hello").line == "bot: hello"
    assert api.type(chat, "again\r", pattern="you> ").text.endswith("bot: again\nyou> ")


def test_input_without_enter_does_not_match_and_a_repeat_of_the_enter_is_the_same(api):
    chat = api.prompt(sys.executable, "-c", CHAT)
    result = api.type(chat, "hello", pattern="hello", input_wanted=True)
    assert result.reason == pb.REASON_INPUT_WANTED
    request = {"id": chat, "text": " there\r", "wait": {"pattern": "hello"}, "request_id": "rest"}
    first = api.Write(**request).result
    api.type(chat, "hello again\r")
    repeat = api.Write(**request).result
    assert (first.line, first.position) == ("bot: hello there", repeat.position)


def test_a_program_that_echoes_nothing_may_quote_the_input(api):
    session_id = api.prompt("sh", "-c", 'stty raw -echo; read x; echo "got $x"; sleep 30')
    assert api.type(session_id, "hello\n", pattern="hello", timeout=seconds(20)).line == "got hello"


def test_each_line_keeps_its_width_across_resizes_and_restarts(serve):
    server = serve()
    api = server.api()
    script = r"stty -echo; while read x; do printf '0123456789abc\rX\n'; done"
    session_id = api.prompt("sh", "-c", script, size={"rows": 5, "columns": 10})
    for columns in (20, 4, 30):
        api.type(session_id, "\n")
        api.Resize(id=session_id, size={"rows": 5, "columns": columns})
    expected = ["0123456789Xbc", "X123456789abc", "0123456789abX"]
    assert api.lines(session_id) == expected
    assert server.restart().api().lines(session_id) == expected


def test_a_match_in_a_long_line_is_located_and_the_line_can_be_paged(api):
    """Case 45."""
    line = "é" * 6000 + "NEEDLE" + "b" * 6000
    session_id = api.spawn("printf", r"before\n%s%s\n", line[:6000], line[6000:])
    api.finish(session_id)
    before, found = api.Read(id=session_id, pattern="NEE.LE", context=1).lines
    assert not before.HasField("match_column")
    assert (found.match_column, found.text, found.truncated) == (6000, line[:2000], True)
    (found,) = api.Read(id=session_id, pattern="NEEDLE", column=5990).lines
    assert (found.match_column, found.text[10:16]) == (6000, "NEEDLE")
    assert api.Read(id=session_id, pattern="^bef").lines[0].HasField("match_column")

    parts = [api.Read(id=session_id, offset=1, column=at).lines[0] for at in range(0, 14_001, 2000)]
    assert "".join(part.text for part in parts) == line
    assert [part.truncated for part in parts] == [True] * 6 + [False] * 2
    assert not api.Read(id=session_id, offset=1, column=len(line) - 2000).lines[0].truncated
    with refused("INVALID_FIELD", "column"):
        api.Read(id=session_id, column=-1)


def test_paging_ends_at_the_limit_of_a_line(api):
    session_id = api.run(f"head -c {MATCHED_LINE_CHARACTERS + 9} /dev/zero | tr '\\0' x").session.id
    for short_by, text in ((LINE_CHARACTERS, "x" * LINE_CHARACTERS), (0, "")):
        (line,) = api.Read(id=session_id, column=MATCHED_LINE_CHARACTERS - short_by).lines
        assert (line.text, line.truncated) == (text, True)
