"""Replaying and downloading an ended session."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from ptyrpc.v1.pty_service_pb2 import OutputEvent
from ptyrpc.v1.session_pb2 import MODE_PIPES, Session, Size
from tests.console.running import Console
from tests.console.session.view import View
from tests.harness import children_of, eventually
from tests.release.servers import serving
from tests.release.versions import TODAY, install_release

SMALL = Size(rows=12, columns=60)


def replay(console, page, session):
    view = View(console, page, session)
    view.button("Replay").click()
    expect(page.get_by_role("slider", name="Seek")).to_be_visible()
    return view


def seek(view, percent):
    view.page.get_by_role("slider", name="Seek").fill(str(percent))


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
    page.keyboard.press("Home")
    expect(clock).to_contain_text("0:00 /")
    expect(view.terminal).not_to_contain_text("last")
    eventually(lambda: view.size() == (12, 60))
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    eventually(lambda: view.size() == (20, 90))

    page.get_by_role("switch", name="Skip idle time").press("Space")
    eventually(lambda: clock.inner_text()[-5:].strip() > brief[-5:].strip())
    page.get_by_role("combobox", name="Speed").press("Enter")
    page.get_by_role("option", name="16").click()
    view.button("Play").press("Enter")
    view.shows("last")
    seek(view, 1)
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
    seek(view, 0)
    expect(view.terminal).not_to_contain_text("end")
    frames.clear()
    seek(view, 99)
    view.shows("4000000")
    assert sum(frames) < session.total_bytes / 10


def test_a_seek_keeps_what_a_full_screen_program_drew_long_before(api, console, page):
    script = r"printf '\033[?1049hheading'; seq 200000 | sed 's/^/\x1b[3H/'; sleep 1; echo end"
    view = replay(console, page, api.run(script, size=SMALL).session.id)
    expect(view.button("Play")).to_be_visible()
    seek(view, 99)
    expect(view.terminal).not_to_contain_text("end")
    view.shows("200000")
    assert view.rows()[0] == "heading"


def test_a_session_on_pipes_is_replayed(api, console, page):
    view = replay(console, page, api.run("echo one; echo two", mode=MODE_PIPES).session.id)
    expect(view.button("Play")).to_be_visible()
    assert view.rows()[:3] == ["one", "two", ""]


@pytest.mark.timeout(600)
def test_a_session_without_times_plays_at_an_even_pace(new_page):
    with serving(install_release(), '[server]\non_stop = "keep"') as server:
        session = server.api().run("seq 1000", size=SMALL).session.id
        assert server.stop() == 0
        api = server.start_as(TODAY).api()
        with closing(Console(server)) as console:
            view = replay(console, new_page(console), session)
            expect(view.page.get_by_text("This session has no times")).to_be_visible()
            expect(view.page.locator(".clock")).to_have_text("100%")
            view.agrees_with(api)
            view.page.get_by_role("slider", name="Seek").click()
            eventually(lambda: 450 < int(view.rows()[0] or 0) < 550)
            view.page.close()


def test_a_very_long_timeline_is_thinned_evenly():
    # This loads NiceGUI, which the workers that do not run this test can do without.
    from ptyrpc.console.session.timeline import MOST_MARKS, Timeline

    count = 3 * MOST_MARKS
    timeline = Timeline(Session(create_time={"seconds": 1000}))
    for at in range(count):
        timeline.add_output(OutputEvent(position=at, data=b"x", time={"seconds": 1001 + at}))
    assert timeline.duration(skip_idle=True) == count
    lags = {at - timeline.moment_at(at, skip_idle=True).position for at in range(0, count, 7)}
    assert lags == {0, 1, 2, 3}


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


def test_an_abandoned_download_leaves_nothing_running(serve, start_console, new_page):
    server = serve()
    api = server.api()
    session = api.run("seq 6000000").session.id
    console = start_console(server)
    page = console.visit(new_page(console), "/sessions/none")
    idle = children_of([console.process.pid])
    for extension in ("cast", "txt"):
        address = console.url(f"/sessions/{session}/output.{extension}")
        page.evaluate("async (address) => (await fetch(address)).body.cancel()", address)
        eventually(lambda: not api.GetServerInfo().usage.streams)
        eventually(lambda: children_of([console.process.pid]) == idle)
