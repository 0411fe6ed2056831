"""An agent gets text as a person would see it, and its own text arrives as it was written."""

import subprocess
import sys

import pytest

from tests.harness import SHELL, need
from tests.mcp.host import api_of, output_of

REDRAWS = r"""printf 'a 0\nb 0\nc 0\n'
for i in $(seq 200); do printf '\033[3Aa %s\nb %s\nc %s\n' $i $i $i; done"""

PROGRESS_DISPLAY = """
from rich.progress import Progress
with Progress(auto_refresh=False) as progress:
    tasks = [progress.add_task(f"download {number}", total=100) for number in range(5)]
    for step in range(100):
        for task in tasks:
            progress.advance(task)
        if step == 50:
            progress.console.print("warning: the mirror is slow")
        progress.refresh()
"""

MENU = """
from prompt_toolkit.shortcuts import choice
kinds = ["A library", "A web service", "A command-line tool", "A desktop program", "A plugin"]
options = [(kind, f"{kind}, with tests, docs and a release workflow") for kind in kinds]
print("You chose:", choice(message="What kind of project do you want to create?", options=options))
"""


def screen_text(server, session_id):
    return "\n".join(api_of(server, session_id).GetScreen(id=session_id).lines).rstrip("\n")


@pytest.fixture
def repository(tmp_path):
    """Arguments that run git in a repository of three commits, with vim as its editor."""
    env = {
        "GIT_EDITOR": f"{need('vim')} -u NONE -i NONE -n -N --cmd 'set shortmess+=F'",
        "GIT_CONFIG_GLOBAL": "/dev/null",
    }
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "A Test", f"GIT_{role}_EMAIL": "test@example.com"}
    script = "git init -q; for n in one two three; do touch $n; git add $n; git commit -qm $n; done"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    return {"workdir": str(tmp_path), "env": env}


def test_case_42_redrawn_rows_appear_once(agent):
    assert output_of(agent.sh(REDRAWS)[1]) == "a 200\nb 200\nc 200"


def test_case_43_a_full_screen_program_comes_back_as_its_screen(agent, server, repository):
    session_id, text = agent.spawn("git", "commit", "--allow-empty", **repository)
    assert "in a full-screen program" in text
    assert output_of(text) == screen_text(server, session_id)
    agent.write(session_id, "iA message", keys=["Escape"])
    text = agent.write(session_id, ":wq", pattern=r"\] A message")
    assert ("full-screen" in text, "Please enter" in text) == (False, False)


def test_a_rebase_costs_at_most_twice_its_screen(agent, server, repository):
    session_id, text = agent.spawn("git", "rebase", "-i", "HEAD~2", **repository)
    assert text.count("pick ") >= 2
    assert len(text) <= 2 * len(screen_text(server, session_id))
    text = agent.write(session_id, "cwreword", keys=[])
    assert output_of(text).startswith("reword ")
    assert len(text) <= 2 * len(screen_text(server, session_id))


def test_a_progress_display_costs_at_most_twice_its_screen_and_keeps_a_warning(agent, server):
    session_id, text = agent.spawn(sys.executable, "-c", PROGRESS_DISPLAY)
    assert (text.count("warning: the mirror is slow"), text.count("100%")) == (1, 5)
    assert len(text) <= 2 * len(screen_text(server, session_id))


def test_an_arrow_key_menu_costs_at_most_twice_its_screen(agent, server):
    session_id, text = agent.spawn(need("python3.13"), "-c", MENU, pattern="A plugin")
    assert len(text) <= 2 * len(screen_text(server, session_id))
    text = agent.write(session_id, keys=["Down", "Down", "Enter"], pattern="You chose: .*tool")
    assert output_of(text).count("A command-line tool, with") == 1
    assert len(text) <= 2 * len(screen_text(server, session_id))


def test_case_44_several_lines_arrive_as_written(agent, tmp_path):
    bash, _ = agent.spawn(*SHELL, workdir=str(tmp_path))
    agent.write(bash, "cat >Makefile <<'END'\nall:\n\techo hi!\nEND\n", keys=[])
    assert (tmp_path / "Makefile").read_text() == "all:\n\techo hi!\n"
    assert "\n42\n" not in agent.write(bash, "echo $((6*7))\ntrue", keys=[])
    assert "\n42\n" in agent.write(bash)
    assert "\n42\n" in agent.write(bash, "echo $((6*7))\ntrue", keys=[], paste=False)

    python, _ = agent.spawn(need("python3.13"), env={"PYTHON_HISTORY": "/dev/null"})
    loop = "for i in (1, 2):\n    j = i * 21\n    print('got', j)\n"
    for ending in ("", "\n"):
        assert "got 21\ngot 42\n" in agent.write(python, loop + ending, keys=[])


def test_several_lines_reach_a_program_without_a_line_editor_byte_for_byte(agent, tmp_path):
    written = "one\n\ttwo\n"
    session_id, _ = agent.sh("stty raw; head -c 10 >got", workdir=str(tmp_path))
    agent.write(session_id, written, keys=[])
    assert "exited 0" in agent.write(session_id, "!", keys=[])
    assert (tmp_path / "got").read_bytes() == f"{written}!".encode()


def test_case_45_a_match_far_along_a_line_is_shown_and_the_line_can_be_paged(agent):
    session_id, _ = agent.spawn(sys.executable, "-c", "print('a' * 6000 + 'NEEDLE' + 'b' * 6000)")
    text = agent("read", id=session_id, pattern="NEEDLE")
    assert all(words in text for words in ("aNEEDLEb", "characters before]", "give column"))
    last = output_of(agent("read", id=session_id, column=12_000))
    assert last == "1| [12000 characters before] bbbbbb"


def test_case_47_a_stopped_process_is_named(agent):
    session_id, text = agent.sh("timeout 20 sh -c 'read x'; echo over", wait_seconds=0.2)
    while "Stopped: " not in text:
        assert "still running" in text
        text = agent("wait", id=session_id, wait_seconds=0.2)
    assert "stopped by a signal" in text


def test_output_that_was_seen_is_not_shown_again(agent):
    session_id, _ = agent.spawn(*SHELL, env={"PS1": "$ "})
    assert output_of(agent.write(session_id, "echo $((6*7))")) == "$ echo $((6*7))\n42\n$ "
    assert "(no new output)" in agent("wait", id=session_id)
    agent.write(session_id, "echo $((7*7))", pattern="^49")
    assert "Before your input" not in agent.write(session_id, "true")
