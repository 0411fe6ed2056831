"""Rendered waits on real shells, REPLs, displays and full-screen programs."""

import re
import sys

import pytest

from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import SHELL, need, seconds

NARROW = {"rows": 24, "columns": 40}
LONG = "".join(f"{number:02}" for number in range(45))

RICH = """
import sys
from rich.progress import BarColumn, Progress, TaskProgressColumn

with Progress("{task.description}", BarColumn(), TaskProgressColumn(), auto_refresh=False) as bars:
    tasks = [bars.add_task(f"job {number}", total=100) for number in range(5)]
    for step in range(100):
        if step == 50:
            bars.console.print("warning: disk is slow")
            sys.stdin.read(1)
        for task in tasks:
            bars.advance(task)
        bars.refresh()
"""

MENU = r"""
stty -echo -icanon
draw() { for n in 1 2 3 4; do [ $n = $1 ] && m='>' || m=' '; printf "\033[K$m item $n\n"; done; }
echo Choose; draw 2; read -rn3; printf '\033[4A'; draw 3; read -rn3
"""


def typed(api, session_id, line, **condition):
    """Type a line, and return the rendered text once the program wants more."""
    return api.type(session_id, line, ["Enter"], rendered=True, input_wanted=True, **condition)


def test_a_rich_display_is_its_last_frame_and_keeps_a_warning(api):
    session_id = api.spawn("sh", "-c", 'stty -echo; exec "$0" -c "$1"', sys.executable, RICH)
    first = api.wait(session_id, input_wanted=True, rendered=True)
    bars = "\n".join(f"job {number} \\S+ +PERCENT%" for number in range(5))
    assert re.fullmatch(f"warning: disk is slow\n{bars} *".replace("PERCENT", "50"), first.text)
    # The display began before this wait, and is redrawn above its starting row.
    second = api.type(session_id, "\n", rendered=True)
    assert re.fullmatch(f"{bars}\n".replace("PERCENT", "100"), second.text)
    whole = api.wait(session_id, rendered=True)
    assert (whole.text, whole.omitted_lines) == (f"warning: disk is slow\n{second.text}", 0)
    assert whole.session.total_bytes > 50 * len(whole.text.encode())


def test_an_arrow_key_in_a_menu_gives_the_rows_from_the_first_that_changed(api):
    session_id = api.prompt("bash", "-c", MENU)
    result = api.type(session_id, keys=["Down"], rendered=True, input_wanted=True)
    assert result.text == "  item 2\n> item 3\n  item 4\n"


def test_case_43_git_commit_opens_vim_which_comes_back_as_its_screen(api, tmp_path):
    env = {"GIT_EDITOR": f"{need('vim')} -u NONE -i NONE", "PS1": "$ "}
    session_id = api.prompt(*SHELL, env=env, workdir=str(tmp_path))
    git = "git -c user.name=A -c user.email=a@example.com -c advice.waitingForEditor=false"
    typed(api, session_id, "git init -q")
    opened = typed(api, session_id, f"{git} commit --allow-empty")
    screen = api.GetScreen(id=session_id)
    assert opened.alternate
    assert opened.text == "\n".join(screen.lines).rstrip("\n")
    assert "# Please enter the commit message" in opened.text

    again = api.wait(session_id, opened.position, rendered=True, timeout=seconds(0.01))
    assert (again.alternate, again.text) == (True, opened.text)

    api.type(session_id, "iFirst words", ["Escape"])
    closed = api.type(session_id, ":wq\r", rendered=True, pattern=r"\] First words")
    assert not closed.alternate
    assert re.fullmatch(r"\[\w+ \(root-commit\) \w+\] First words\n", closed.text)

    # The screen can still be had at its position, and is in no text that goes beyond it.
    earlier = api.wait(session_id, rendered=True, pattern="Please enter")
    assert earlier.alternate
    assert "# Please enter the commit message" in earlier.text
    whole = api.wait(session_id, rendered=True, input_wanted=True)
    assert whole.text == f"$ git init -q\n$ {git} commit --allow-empty\n{closed.text}$ "


def test_less_shows_each_page_and_leaves_nothing_behind(api):
    script = f"echo before; seq 100 | {need('less')}; echo after"
    session_id = api.sh(script, size={"rows": 5, "columns": 20})
    first = api.wait(session_id, rendered=True, input_wanted=True)
    assert (first.alternate, first.text) == (True, "1\n2\n3\n4\n:")
    assert api.type(session_id, " ", rendered=True, input_wanted=True).text == "5\n6\n7\n8\n:"
    last = api.type(session_id, "q", rendered=True)
    assert (last.reason, last.alternate, last.text) == (pb.REASON_EXIT, False, "after\n")
    assert api.wait(session_id, rendered=True).text == "before\nafter\n"


@pytest.mark.parametrize(
    ("argv", "env", "mark"),
    [
        (["zsh", "-f"], {"PS1": "$ "}, "[%#]"),
        (["fish", "-N", "-C", "function fish_prompt; echo '$ '; end"], {}, "⏎"),
    ],
    ids=["zsh", "fish"],
)
def test_a_shells_padding_becomes_a_newline(api, argv, env, mark):
    session_id = api.spawn(need(argv[0]), *argv[1:], env=env, size=NARROW)
    api.expect(session_id, r"\$ ")
    api.wait(session_id, input_wanted=True)
    assert typed(api, session_id, f"echo {LONG}").text == f"$ echo {LONG}\n{LONG}\n$ "
    unfinished = typed(api, session_id, "printf %s%s ab cd").text
    assert re.fullmatch(rf"\$ printf %s%s ab cd\nabcd{mark}\n\$ ", unfinished)
    full_row = LONG[:40]
    assert (
        typed(api, session_id, f"printf {full_row}").text == f"$ printf {full_row}\n{full_row}\n$ "
    )
    assert typed(api, session_id, "echo gone; clear").text == "$ echo gone; clear\ngone\n$ "


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["python3.13", "-q"], ">>> '{0}'\n'{0}'\n>>> "),
        (["node"], "> '{0}'\n'{0}'\n> "),
    ],
    ids=["python", "node"],
)
def test_a_repls_wrapped_input_is_one_line(api, argv, expected):
    session_id = api.spawn(need(argv[0]), *argv[1:], size=NARROW)
    api.expect(session_id, "^>+ ")
    api.wait(session_id, input_wanted=True)
    for text in ("short", LONG, "日本語" * 12):
        assert typed(api, session_id, f"'{text}'").text == expected.format(text)


def test_ipython_shows_its_input_once(api):
    session_id = api.spawn(need("ipython"), "--no-banner", "--HistoryManager.enabled=False")
    api.expect(session_id, r"In \[1\]")
    result = api.type(session_id, "6 * 7", ["Enter"], rendered=True, pattern=r"In \[2\]")
    assert result.text.rstrip() == "In [1]: 6 * 7\nOut[1]: 42\n\nIn [2]:"
