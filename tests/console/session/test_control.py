"""Taking control in the page: typing, pasting, and every way in which control ends."""

import hashlib
import sys
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from ptyrpc.v1.session_pb2 import MODE_PIPES, Size
from ptyrpc.v1.wait_pb2 import REASON_CONTROL_RELEASED
from tests.access.configs import permissions
from tests.console.session.view import PHONE, View
from tests.harness import SHELL, eventually, need, refused

SMALL = Size(rows=12, columns=60)
# Prints all the bytes that it has read, once it gets a full stop.
RECORDER = """
import os, sys, tty
tty.setraw(0)
os.write(1, sys.argv[1].encode())
data = b""
while not data.endswith(b"."):
    data += os.read(0, 4096)
    if data.endswith(b"?"):
        os.write(1, sys.argv[2].encode())
print(data)
"""


def assert_released(api, session):
    assert api.wait(session, control_released=True).reason == REASON_CONTROL_RELEASED


def test_keys_arrive_in_order_and_the_terminal_fits_until_control_is_given_back(api, console, page):
    shell = api.prompt(*SHELL, size=SMALL)
    view = View(console, page, shell)
    view.take_control()
    expect(view.bar).to_contain_text("You have control")
    with refused("SESSION_CONTROLLED"):
        api.Write(id=shell, text="agent")
    words = "-".join(f"Key{n}" for n in range(30))
    page.keyboard.type(f"echo {words} | tr - +\n")
    api.expect(shell, words.replace("-", r"\+"))
    eventually(lambda: view.size()[1] > 90)
    page.set_viewport_size({"width": 600, "height": 600})
    eventually(lambda: api.Get(id=shell).session.size.columns < 90)
    page.keyboard.type("clear; echo fitted\n")
    view.agrees_with(api)
    frame = page.locator(".terminal-frame")
    assert frame.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight")
    page.keyboard.press("Control+]")
    expect(view.button("Give back control")).to_be_focused()
    page.keyboard.press("Enter")
    expect(view.button("Take control")).to_be_focused()
    assert_released(api, shell)
    eventually(lambda: view.size() == (12, 60))


@pytest.mark.parametrize("way", ["leave", "reload", "close"])
def test_control_ends_with_the_page(api, console, page, way):
    shell = api.prompt(*SHELL)
    View(console, page, shell).take_control()
    {"leave": lambda: page.goto(console.url("/")), "reload": page.reload, "close": page.close}[
        way
    ]()
    assert_released(api, shell)


def test_a_page_that_was_cut_off_says_that_control_was_lost(api, console, page):
    shell = api.prompt(*SHELL)
    view = View(console, page, shell)
    view.take_control()
    page.evaluate("window.socket.io.engine.close()")
    assert_released(api, shell)
    expect(view.problem).to_contain_text("Control was lost")
    api.type(shell, "echo $((6 * 7))\n")
    view.shows("42")


def test_vim_can_be_used(api, console, page, tmp_path):
    editor = api.prompt(need("vim"), "-u", "NONE", "-N", "file", workdir=str(tmp_path))
    view = View(console, page, editor)
    view.take_control()
    page.keyboard.type("iHello\tthere\n")
    view.paste("pasted é\nlines")
    page.keyboard.press("Escape")
    page.keyboard.type(":wq\n")
    expect(view.bar).to_contain_text("Ended")
    expect(view.problem).to_be_hidden()
    assert (tmp_path / "file").read_text() == "Hello\tthere\npasted é\nlines\n"


def test_a_paste_larger_than_the_input_queue_arrives_whole(api, console, page):
    text = "".join(f"{n}😀 " for n in range(70_000))
    script = f"stty raw -echo; echo ready; sleep 1; head -c {len(text.encode())} | sha256sum"
    session = api.sh(script)
    view = View(console, page, session)
    view.shows("ready")
    view.take_control()
    view.paste(text * 2)
    expect(view.problem).to_contain_text("over 1 MiB")
    view.paste(text)
    api.expect(session, hashlib.sha256(text.encode()).hexdigest())


def test_a_paste_cannot_end_its_own_brackets(api, console, page):
    session = api.prompt(sys.executable, "-c", RECORDER, "\x1b[?2004hready")
    view = View(console, page, session)
    view.shows("ready")
    view.take_control()
    view.paste("a\x1b[201~b\n")
    page.keyboard.type(".")
    assert api.finish(session).text.strip() == r"readyb'\x1b[200~a[201~b\r\x1b[201~.'"


def test_the_clipboard_is_pasted_into_and_copied_from(api, console, new_page):
    page = new_page(console, permissions=["clipboard-read", "clipboard-write"])
    session = api.prompt(sys.executable, "-c", RECORDER, "ready")
    view = View(console, page, session)
    view.shows("ready")
    view.take_control()
    eventually(lambda: view.size() != (40, 120))
    view.xterm("select(0, 0, 4)")
    for keys in ("Control+c", "Control+Shift+V", "Control+v", "."):
        page.keyboard.press(keys)
    assert r"b'read\x16.'" in api.finish(session).text


def test_only_the_keeper_answers_queries(api, console, page):
    queries = "\x1b[c\x1b[>c\x1b[5n\x1b[6n\x1b[?2004$p\x1b]11;?\a\x1b]4;1;?\a\x1bP$qm\x1b\\"
    arguments = sys.executable, "-c", RECORDER, "ready", f"{queries}\x1b[?1004hasked"
    unwatched, watched = api.prompt(*arguments), api.prompt(*arguments)
    api.type(unwatched, "?", pattern="asked")
    api.wait(unwatched, input_wanted=True)
    api.Write(id=unwatched, text=".")
    view = View(console, page, watched)
    view.take_control()
    page.keyboard.type("?")
    view.shows("asked")
    api.wait(watched, input_wanted=True)
    page.keyboard.type(".")
    assert r"\x1b[0n" in api.finish(unwatched).text
    assert api.finish(watched).text == api.finish(unwatched).text


def test_a_password_is_in_no_page_message_or_file(api, console, page):
    password = "TOP SECRET 4711"
    script = "import getpass; print(len(getpass.getpass()), 'characters'); input()"
    session = api.prompt(sys.executable, "-c", script)
    received = []
    page.on("websocket", lambda ws: ws.on("framereceived", lambda frame: received.append(frame)))
    page.on("console", lambda message: received.append(message.text))
    view = View(console, page, session)
    expect(page.get_by_text("A password is wanted")).to_be_visible()
    view.take_control()
    page.keyboard.type(password)
    view.paste(password)
    page.keyboard.insert_text(password)
    expect(view.keyboard).to_have_value("")
    page.keyboard.press("Enter")
    view.shows(f"{3 * len(password)} characters")
    expect(page.get_by_text("A password is wanted")).to_be_hidden()
    storage = page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert "SECRET" not in "".join([page.content(), storage, *received])
    files = [path for path in console.server.root.rglob("*") if path.is_file()]
    assert any(session in str(path) for path in files)
    for path in files:
        with suppress(FileNotFoundError):
            assert password.encode() not in path.read_bytes(), path


def test_a_phone_has_the_keys_that_its_keyboard_lacks(api, console, new_page):
    page = new_page(console, **PHONE)
    session = api.prompt(sys.executable, "-c", RECORDER, "\x1b[?1hready")
    view = View(console, page, session)
    view.shows("ready")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    view.take_control()
    for key in ("Ctrl-C", "Ctrl-D", "Esc", "Tab", "Up", "Down", "Right", "Left"):
        view.button(key).tap()
    expect(view.keyboard).to_be_focused()
    eventually(lambda: api.Get(id=session).session.size.columns < 60)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.keyboard.type(".")
    assert r"b'\x03\x04\x1b\t\x1bOA\x1bOB\x1bOC\x1bOD.'" in api.finish(session).text


def test_a_pipe_can_be_typed_into_and_closed(api, console, page):
    view = View(console, page, api.spawn("sort", mode=MODE_PIPES, stdin=True))
    view.take_control()
    page.keyboard.type("b\na\n")
    page.keyboard.press("Control+d")
    expect(view.bar).to_contain_text("Ended")
    eventually(lambda: view.rows()[:2] == ["a", "b"])


def test_it_shows_that_somebody_else_has_control(api, console, page):
    shell = api.prompt(*SHELL)
    view = View(console, page, shell)
    stream = api.TakeControl(id=shell)
    next(stream)
    expect(view.bar).to_contain_text("local has control")
    expect(view.button("Take control")).to_have_count(0)
    stream.cancel()
    view.take_control()


def test_a_refusal_says_why_and_a_restart_ends_control(serve, start_console, new_page):
    server = serve(permissions("allow spawn *", "allow input *", "deny input *forbidden*"))
    shell = server.api().prompt(*SHELL)
    console = start_console(server)
    view = View(console, new_page(console), shell)
    view.take_control()
    view.page.keyboard.type("echo forbidden\n")
    expect(view.problem).to_contain_text("permissions.rules[2]")
    view.page.keyboard.press("Control+c")

    server.crash()
    expect(view.problem).to_contain_text("Control was lost")
    expect(view.page.get_by_text("Disconnected from the server")).to_be_visible()
    late = View(console, new_page(console), shell)
    api = server.start().api()
    api.type(shell, "\x03")
    api.type(shell, "echo $((6 * 7))a\n")
    view.shows("42a")
    late.shows("42a")
    view.take_control()
    expect(view.problem).to_be_hidden()
    view.page.keyboard.type("echo $((6 * 7))b\n")
    view.shows("42b")
