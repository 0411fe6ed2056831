"""Replaying and downloading an ended session."""

import json
import re

from playwright.sync_api import expect

from ptyrpc.v1.session_pb2 import MODE_PIPES, Size
from tests.console.session.view import View
from tests.harness import eventually

SMALL = Size(rows=12, columns=60)


def replay(console, page, session):
    view = View(console, page, session)
    view.button("Replay").click()
    expect(page.get_by_role("slider", name="Seek")).to_be_visible()
    return view


def seek(view, fraction):
    slider = view.page.get_by_role("slider", name="Seek")
    area = slider.bounding_box()
    slider.click(position={"x": area["width"] * fraction, "y": area["height"] / 2})


def test_a_replay_is_played_and_sought_by_keyboard(api, console, page):
    script = r"printf 'first\033[6n\n'; read x; stty size; sleep 5; echo last"
    session = api.prompt("sh", "-c", script, size=SMALL)
    api.wait(session, idle={"seconds": 1})
    api.Resize(id=session, size=Size(rows=20, columns=90))
    api.Write(id=session, text="\n")
    api.finish(session)
    sent = []
    page.on("websocket", lambda ws: ws.on("framesent", lambda frame: sent.append(frame)))
    view = replay(console, page, session)
    clock = page.locator(".clock")
    expect(view.button("Play")).to_be_focused()  # It has played to the end.
    view.agrees_with(api)
    brief = clock.inner_text()

    page.keyboard.press("Tab")
    for _ in range(10):
        page.keyboard.press("PageDown")
    expect(clock).to_contain_text("0:00 /")
    expect(view.terminal).not_to_contain_text("last")
    eventually(lambda: view.size() == (12, 60))
    for _ in range(9):
        page.keyboard.press("PageUp")
    eventually(lambda: view.size() == (20, 90))

    page.get_by_role("switch", name="Skip idle time").press("Space")
    eventually(lambda: clock.inner_text()[-5:].strip() > brief[-5:].strip())
    page.get_by_role("combobox", name="Speed").press("Enter")
    page.get_by_role("option", name="16").click()
    view.button("Play").press("Enter")
    view.shows("last")
    seek(view, 0.01)
    expect(view.terminal).not_to_contain_text("last")
    view.button("Close replay").click()
    view.agrees_with(api)
    assert not [frame for frame in sent if "utf-8" in frame]


def test_a_seek_in_a_long_log_sends_only_the_output_before_its_target(api, console, page):
    session = api.run("echo start; sleep 1; seq 4000000; sleep 1; echo end", size=SMALL).session
    frames = []
    page.on("websocket", lambda ws: ws.on("framereceived", lambda f: frames.append(len(f))))
    view = replay(console, page, session.id)
    page.get_by_role("combobox", name="Speed").click()
    page.get_by_role("option", name="16").click()
    expect(view.button("Play")).to_be_visible()
    view.agrees_with(api)
    seek(view, 0.001)
    expect(view.terminal).not_to_contain_text("end")
    frames.clear()
    seek(view, 0.995)
    view.shows("4000000")
    assert sum(frames) < session.total_bytes / 10


def test_a_seek_keeps_what_a_full_screen_program_drew_long_before(api, console, page):
    script = r"printf '\033[?1049hheading'; seq 200000 | sed 's/^/\x1b[3H/'; sleep 1; echo end"
    view = replay(console, page, api.run(script, size=SMALL).session.id)
    expect(view.button("Play")).to_be_visible()
    seek(view, 0.99)
    expect(view.terminal).not_to_contain_text("end")
    view.shows("200000")
    assert view.rows()[0] == "heading"


def test_a_session_on_pipes_is_replayed(api, console, page):
    view = replay(console, page, api.run("echo one; echo two", mode=MODE_PIPES).session.id)
    expect(view.button("Play")).to_be_visible()
    assert view.rows()[:3] == ["one", "two", ""]


def test_downloads_have_safe_names(api, console, page):
    session = api.run(r"printf '10%%\r100%%\n\033[31mé\033[0m\n'", title='../a"; b=é\\').session.id
    view = View(console, page, session)
    files = []
    for name in ("Recording", "Text"):
        view.button("Download").click()
        with page.expect_download() as download:
            page.locator(".q-menu").get_by_text(name).click()
        expect(page.locator(".q-menu")).to_have_count(0)
        assert re.fullmatch(rf"a-b-{session}\.(cast|txt)", download.value.suggested_filename)
        files.append(download.value.path().read_text())
    header, *events = map(json.loads, files[0].splitlines())
    assert header["version"] == 2
    assert "".join(data for _, kind, data in events if kind == "o").startswith("10%\r100%\r\n")
    assert files[1].splitlines() == ["100%", "é"]
    assert page.request.get(console.url(f"/sessions/{session}/output.html")).status == 404
