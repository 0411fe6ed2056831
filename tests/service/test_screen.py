"""GetScreen, and the terminal's replies to queries."""

import shlex
import subprocess
import sys
from pprint import pformat

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.harness import eventually, need

TEXT = "".join(f"{n} 漢字 と かな, é and a tail {'wide 幅 ' * (n % 17)}\n" for n in range(200))
# vim asks the terminal questions as it starts, and does not draw its ruler if an answer arrives
# just then. That can happen in one of the two terminals and not in the other.
NO_QUERIES = "set t_RV= t_u7= t_RF= t_RB= t_RK="


@pytest.fixture
def tmux(tmp_path):
    def run(*args):
        command = [need("tmux"), "-u", "-S", tmp_path / "tmux", "-f", config, *args]
        env = {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(tmp_path),
            "SHELL": "/bin/sh",
        }
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    need("tmux")
    (config := tmp_path / "tmux.conf").write_text("set -g status off\nset -s escape-time 0\n")
    yield run
    run("kill-server")


@pytest.mark.parametrize(
    ("argv", "keys"),
    [
        (["vim", "--clean", "-n", "-R", "--cmd", NO_QUERIES], ["NPage", "Down", "Down", "w"]),
        (["less"], ["Space", "Down"]),
    ],
    ids=["vim", "less"],
)
def test_the_screen_agrees_with_tmux(api, tmux, tmp_path, argv, keys):
    (tmp_path / "text").write_text(TEXT)
    argv = [need(argv[0]), *argv[1:], "text"]
    tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", tmp_path, shlex.join(argv))
    session_id = api.prompt(*argv, workdir=str(tmp_path), size={"rows": 24, "columns": 80})

    seen = {}

    def agree():
        screen = api.GetScreen(id=session_id)
        lines = [line.rstrip() for line in tmux("capture-pane", "-p").splitlines()]
        where = tmux("display-message", "-p", "#{cursor_y} #{cursor_x} #{alternate_on}").split()
        state = [screen.cursor.row, screen.cursor.column, screen.alternate]
        seen.update(ours=(list(screen.lines), state), tmux=(lines, [*map(int, where)]))
        return "漢字" in "".join(lines) and seen["ours"] == seen["tmux"]

    def until_they_agree():
        try:
            eventually(agree)
        except AssertionError:
            pytest.fail(f"the screens never agreed:\n{pformat(seen, width=200)}")

    until_they_agree()
    for key in keys:
        tmux("send-keys", key)
        api.type(session_id, keys=[key])
        until_they_agree()
    tmux("resize-window", "-x", "51", "-y", "15")
    api.Resize(id=session_id, size={"rows": 15, "columns": 51})
    until_they_agree()


DRAWING = r"seq 50; printf '\033[2;3H\033[1;31m漢字\033[0m x\033[5;9H'"


@pytest.mark.parametrize("script", [DRAWING, rf"printf '\033[?1049h'; {DRAWING}", "seq 300000"])
def test_an_ended_sessions_screen_is_what_it_last_showed(api, script):
    session_id = api.prompt("sh", "-c", f"{script}; read x", size={"rows": 6, "columns": 20})
    live = api.GetScreen(id=session_id)
    assert (len(live.lines), live.alternate) == (6, "1049" in script)
    assert live.lines[4] in ("50", "300000")
    assert live.position == api.Get(id=session_id).session.total_bytes
    api.Kill(id=session_id)
    assert api.GetScreen(id=session_id) == live
    unseen = api.run(script, size={"rows": 6, "columns": 20}).session.id
    assert api.GetScreen(id=unseen) == live


def test_the_redraw_makes_the_same_screen(api, tmp_path):
    size = {"rows": 6, "columns": 20}
    shown = api.GetScreen(id=api.run(DRAWING, size=size).session.id)
    assert (shown.lines[1], shown.cursor.row, shown.cursor.column) == ("47漢字 x", 4, 8)
    (tmp_path / "ansi").write_bytes(shown.ansi)
    again = api.GetScreen(id=api.run(f"seq 100 120; cat {tmp_path}/ansi", size=size).session.id)
    assert (again.lines, again.cursor, again.ansi) == (shown.lines, shown.cursor, shown.ansi)


def test_a_header_and_modes_survive_a_flood_and_dropped_output(serve):
    api = serve('[limits]\noutput_bytes = "1MiB"').api()
    script = r"printf '\033[?1049hheader\033[2;5r\033[5H'; seq 600000"
    session = api.run(script, size={"rows": 5}).session
    screen = api.GetScreen(id=session.id)
    assert session.first_position > 0
    assert (screen.lines, screen.alternate) == (["header", "599998", "599999", "600000", ""], True)


def test_the_largest_screen_fits_a_reply(api):
    program = "print(''.join(f'\\033[38;5;{n % 200}m😀' for n in range(500_000)), end='')"
    size = {"rows": 1000, "columns": 1000}
    session_id = api.finish(api.spawn(sys.executable, "-c", program, size=size)).session.id
    screen = api.GetScreen(id=session_id)
    assert (screen.truncated, len(screen.lines), screen.lines[0][0]) == (True, 1000, "😀")
    assert screen.ByteSize() <= 2 << 20


@pytest.mark.parametrize(
    ("before", "query", "last", "reply"),
    [
        ("printf 'a\\nbc'", r"\033[6n", "R", r"\E[2;3"),
        ("seq 500000; printf x", r"\033[6n", "R", r"\E[40;2"),
        (r"printf '\033['; sleep .1", "6n", "R", r"\E[1;1"),
        (":", r"\033[c", "c", r"\E[?62;22"),
        (":", r"\033[18t", "t", r"\E[8;40;120"),
        (":", r"\033]11;?\a", r"$'\a'", r"\E]11;rgb:0000/0000/0000"),
        (":", r"\033[5n\033[?u\033[6n", "R", r"\E[0n\E[1;1"),
    ],
)
def test_queries_are_answered_with_no_client_attached(api, before, query, last, reply):
    script = f"stty -echo; {before}; printf '{query}'; read -rd {last} x; printf '\\n%q' \"$x\""
    text = api.finish(api.spawn("bash", "-c", script)).text
    assert text.rpartition("\n")[2] == f"$'{reply}'"


def test_a_program_waiting_for_a_reply_does_not_want_input(api):
    script = r"stty -echo; for n in {1..200}; do printf '\033[6n'; read -rd R; done; echo ok; read"
    assert api.wait(api.spawn("bash", "-c", script), input_wanted=True).text == "ok\n"


def test_costly_output_delays_only_its_own_session(api):
    costly = api.sh(r"""echo up; yes "$(printf 'a\033[65535b')" """)
    api.expect(costly, "^a")
    screen = api.GetScreen.future(id=costly)
    assert api.run("echo unhindered").text == "unhindered\n"
    assert api.Kill(id=costly).session.status == pb.STATUS_KILLED
    screen.cancel()


@pytest.mark.parametrize(
    "change",
    [
        r"printf '\033[?40h\033[?3l'",
        r"printf '\033[?40;3h'",
        r"printf '\033[?40h\033[?'; sleep .1; printf '3h'",
        r"printf '\033[?40h\033[?3s\033[?3r'",
        r"printf '\033[8;10;10t\033[80$|\033[H\033[2J'",
    ],
)
def test_the_screen_and_the_terminal_agree_on_their_size(api, change):
    script = f"echo old; {change}; stty size; printf %0150d 0"
    for session_id in (api.prompt("sh", "-c", f"{script}; read x"), api.run(script).session.id):
        screen = api.GetScreen(id=session_id)
        assert screen.size == api.Get(id=session_id).session.size
        assert screen.lines[:4] == ["40 120", "0" * 120, "0" * 30, ""]
        assert b"[?3h" not in screen.ansi


def test_a_combining_mark_on_a_space_is_kept(api):
    lines = ["a \u0301b", "a \u0301", " \u20dd"]
    screen = api.GetScreen(id=api.finish(api.spawn("printf", r"%s  \n", *lines)).session.id)
    assert screen.lines[:3] == lines
    assert all(line.encode() in screen.ansi for line in lines)
