"""`ptyrpc attach` in a real terminal."""

import os
import signal

import pytest

from tests.harness import SHELL, children_of, eventually

THEN_CHECK = 'before=$(stty -g); "$@"; echo "status $?"; [ $before = $(stty -g) ] && echo restored'
FULL_SCREEN = r"printf '\033[?1049h\033[?25l\033[?1000h\033[3;9r\033[5;10Hdrawn'; cat"


def test_it_redraws_types_follows_the_size_and_detaches(api, terminal):
    session_id = api.prompt(*SHELL)
    api.type(session_id, "echo earlier-$((1 + 1))\n")
    window = terminal("attach", session_id, script=THEN_CHECK, rows=20, columns=70)
    window.shows("earlier-2")
    window.type("stty size", "Enter")
    window.shows("20 70")

    window.api.Resize(id=window.id, size={"rows": 30, "columns": 90})
    eventually(lambda: api.Get(id=session_id).session.size.rows == 30)
    window.type("stty size; sleep 300", "Enter")
    window.shows("30 90")
    window.type("", "C-c")
    window.shows("^C")

    window.type("echo last-$((2 + 2))\r\x1d")
    window.shows("detached", "status 0\nrestored")
    api.expect(session_id, "last-4")
    assert not api.Get(id=session_id).session.HasField("exit")


def test_the_sessions_end_is_its_end_and_the_notice_stays(api, terminal):
    session_id = api.prompt("sh", "-c", "echo up; read x; exit 6", notify_on_exit=True)
    window = terminal("attach", session_id, script=THEN_CHECK)
    window.shows("up")
    window.type("", "Enter")
    window.shows("exited 6", "status 6\nrestored")
    assert next(api.Watch(notices=True)).exit.session.id == session_id


@pytest.mark.parametrize("how", ["detach", "terminate", "remove"])
def test_a_full_screen_programs_modes_are_undone(api, terminal, how):
    session_id = api.prompt("sh", "-c", FULL_SCREEN)
    window = terminal("attach", "--detach-key", "Ctrl+Q", session_id, script=THEN_CHECK)
    window.shows("drawn")
    assert (window.screen().alternate, window.screen().lines[4]) == (True, " " * 9 + "drawn")
    if how == "detach":
        window.type("", "C-q")
    elif how == "terminate":
        (pid,) = children_of({window.api.Get(id=window.id).session.pid})
        os.kill(pid, signal.SIGTERM)
    else:
        api.Kill(id=session_id, cleanup=True)
    window.shows("restored", without="drawn")
    screen = window.screen()
    assert not screen.alternate
    assert not [mode for mode in (b"?25l", b"?1000h", b"3;9r") if mode in screen.ansi]


def test_detaching_needs_no_server(serve, terminal):
    server = serve()
    session_id = server.api().prompt("sh", "-c", "echo up; cat")
    window = terminal(
        "attach", session_id, script=THEN_CHECK, env={"PTYRPC_ADDRESS": server.address}
    )
    window.shows("up")
    server.crash()
    window.type("unsent", "C-]")
    window.shows("status 0\nrestored")


def test_a_session_with_no_terminal_is_refused(api, terminal):
    window = terminal(
        "attach", api.spawn("true", mode="MODE_PIPES"), script=THEN_CHECK, columns=200
    )
    window.shows("NO_TERMINAL", "status 1\nrestored")
