"""The live terminal shows what the session's own terminal shows."""

import sys

from playwright.sync_api import expect

from ptyrpc.v1.session_pb2 import MODE_PIPES, Size
from tests.console.session.view import View
from tests.harness import SHELL, eventually, need

SMALL = Size(rows=12, columns=60)


def test_it_follows_output_and_resizes_and_is_read_only(api, console, page):
    shell = api.prompt(*SHELL, size=SMALL)
    api.type(shell, "seq 100; echo 'naïve 日本'\n")
    view = View(console, page, shell)
    view.agrees_with(api)
    expect(page.locator(".xterm-cursor")).to_be_visible()
    view.keyboard.focus()
    page.keyboard.type("intruder\n")
    view.paste("intruder\n")
    api.Resize(id=shell, size=Size(rows=20, columns=90))
    api.type(shell, "stty size\n")
    view.shows("20 90")
    view.agrees_with(api)
    assert not api.lines(shell, pattern="intruder")
    page.keyboard.press("PageUp")
    view.shows("70")
    page.keyboard.press("Tab")
    expect(view.keyboard).not_to_be_focused()


def test_it_starts_from_a_full_screen_programs_screen(api, console, page, tmp_path):
    (tmp_path / "notes").write_text("".join(f"note {n}\n" for n in range(200)))
    shell = api.prompt(*SHELL, size=SMALL, workdir=str(tmp_path))
    api.type(shell, f"seq 300000; {need('vim')} -u NONE -N notes\n", pattern="note 10")
    view = View(console, page, shell)
    view.shows("note 10")
    view.agrees_with(api)
    api.type(shell, "50Gzt\x05\x05")
    view.shows("note 55")
    view.agrees_with(api)
    api.type(shell, ":q\n")
    view.shows("300000")
    view.agrees_with(api)


def test_the_main_screen_comes_back_after_a_long_full_screen_program(api, console, page):
    script = r"echo before; printf '\033[?1049h'; seq 99999; read x; printf '\033[?1049l'; read x"
    session = api.prompt("sh", "-c", script, size=SMALL)
    view = View(console, page, session)
    view.shows("99999")
    api.type(session, "\n")
    view.shows("before")
    view.agrees_with(api)


def test_earlier_resizes_and_a_split_sequence_do_not_spoil_the_first_screen(api, console, page):
    script = r"stty -echo; printf '\033[?1049hone\033[3'; read x; printf '1mtwo\346'; read x; "
    session = api.prompt("sh", "-c", script + r"printf '\227\245'; read x", size=SMALL)
    api.Resize(id=session, size=Size(rows=5, columns=20))
    api.Resize(id=session, size=SMALL)
    for before, after in (("one", "onetwo"), ("onetwo", "onetwo日")):
        view = View(console, page, session)
        view.shows(before)
        api.type(session, "\n")
        view.shows(after)
        view.agrees_with(api)


def test_output_from_pipes_starts_each_line_at_the_left(api, console, page):
    session = api.sh("echo one; echo two; exec sleep 600", mode=MODE_PIPES)
    view = View(console, page, session)
    view.shows("two")
    assert view.rows()[:2] == ["one", "two"]
    expect(view.bar).to_contain_text("takes no input")
    expect(view.button("Take control")).to_have_count(0)


def test_a_flood_leaves_the_page_usable_and_ends_on_the_right_screen(api, console, page):
    shell = api.prompt(*SHELL)
    view = View(console, page, shell)
    view.take_control()
    page.keyboard.type("yes 'a flood of output'\n")
    eventually(lambda: api.Get(id=shell).session.total_bytes > 20_000_000, 90)
    view.shows("a flood of output")
    page.keyboard.press("Control+c")
    page.keyboard.type("echo $((6 * 7))done\n")
    view.shows("42done")
    view.agrees_with(api)


def test_a_browser_that_falls_behind_skips_ahead(api, console, page):
    session = api.prompt("sh", "-c", "echo ready; read x; seq 3000000; echo over; read x")
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(len(f))))
    view = View(console, page, session)
    view.shows("ready")
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    api.type(session, "\n", pattern="^over$")
    debugger.send("Debugger.disable")
    view.shows("over")
    view.agrees_with(api)
    assert sum(frames) < api.Get(id=session).session.total_bytes / 4


def test_huge_repeat_counts_do_not_freeze_the_page(api, console, page):
    repeats = "".join(rf"\033[2000000000{final}" for final in "bLMSTIZ")
    session = api.prompt("sh", "-c", rf"echo ready; read x; printf 'x{repeats}\rover'; read x")
    view = View(console, page, session)
    view.shows("ready")
    api.Write(id=session, text="\n")
    view.shows("over")


def test_only_web_links_open_and_they_get_no_opener(api, console, page):
    port = "import http.server as h; h.test(h.SimpleHTTPRequestHandler, port=0, bind='127.0.0.1')"
    web = api.wait(api.spawn(sys.executable, "-c", port), listening=True).ports[0].address
    addresses = ["javascript:document.title='ran'", "file:///", "data:,x", f"http://{web}/?osc"]
    links = "".join(f"\x1b]8;;{address}\x1b\\a link here\x1b]8;;\x1b\\\n" for address in addresses)
    plain = f"javascript:document.title='ran'\nhttp://{web}/?plain\n"
    view = View(console, page, api.spawn("printf", "%s", links + plain))
    view.shows("?plain")
    for row in (0, 1, 2, 4):
        view.click_row(row)
    for row, query in ((3, "osc"), (5, "plain")):
        with page.context.expect_page() as opened:
            view.click_row(row)
        expect(opened.value).to_have_url(f"http://{web}/?{query}")
        assert opened.value.evaluate("[window.opener, document.referrer]") == [None, ""]
        opened.value.close()
    assert page.context.pages == [page]
    assert page.title() != "ran"


def test_output_cannot_set_the_title_or_the_clipboard(api, console, new_page):
    page = new_page(console, permissions=["clipboard-read", "clipboard-write"])
    script = r"read x; printf '\033]0;taken\007\033]2;taken\007\033]52;c;dGFrZW4=\007over'"
    session = api.prompt("sh", "-c", script, title="mine")
    view = View(console, page, session)
    page.evaluate("navigator.clipboard.writeText('kept')")
    api.Write(id=session, text="\n")
    view.shows("over")
    assert page.title() == "mine · ptyrpc"
    assert page.evaluate("navigator.clipboard.readText()") == "kept"
