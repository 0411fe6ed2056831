"""What surrounds the terminal: details, search, commands, ports, the sandbox and Kill."""

import re
import sys

from playwright.sync_api import expect

from ptyrpc.v1.session_pb2 import STATUS_KILLED, STATUS_RUNNING
from tests.access.configs import permissions, principal
from tests.console.session.view import View
from tests.harness import SHELL, need

MARKUP = '</title></script><img src=x onerror="window.ran=1">{{7*7}}${7*7}`<b>'


def search(view, pattern):
    view.tab("Search")
    view.page.get_by_label("Search the output").fill(pattern)
    view.page.keyboard.press("Enter")


def test_markup_stays_text_everywhere(api, console, page):
    shell = api.Spawn(shell=True, title=MARKUP, description=MARKUP, labels={"a": MARKUP}).session.id
    api.Run(id=shell, script=f"echo '{MARKUP}'")
    view = View(console, page, shell)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page).to_have_title(f"{MARKUP} · ptyrpc")
    expect(page.locator(".facts")).to_contain_text(f"a={MARKUP}")
    view.shows(MARKUP)
    view.tab("Commands")
    expect(page.get_by_role("listitem")).to_contain_text(MARKUP)
    search(view, "^<.*<b>$")
    expect(page.locator("mark")).to_have_text(MARKUP)
    assert page.evaluate("[window.ran, document.querySelector('img, b')]") == [None, None]


def test_search_pages_through_all_the_output(api, console, page):
    script = "seq -f 'Line %g' 100000; printf '%09000d needle %09000d\\n' 0 0"
    view = View(console, page, api.run(script).session.id)
    marks, panel = page.locator("mark"), page.locator(".side-panel")
    search(view, r"line \d+000$")
    expect(marks).to_have_text([f"Line {n}000" for n in range(1, 21)])
    expect(page.locator(".context .text").first).to_have_text("Line 999")
    expect(view.button("Earlier matches")).to_be_disabled()
    view.button("Later matches").click()
    expect(marks).to_have_text([f"Line {n}000" for n in range(21, 41)])
    view.button("Earlier matches").click()
    expect(marks.first).to_have_text("Line 1000")
    page.get_by_role("checkbox", name="Match case").click()
    expect(panel).to_contain_text("No line matches.")
    search(view, "ne+dle")
    expect(marks).to_have_text(["needle"])
    expect(page.locator(".match .text")).to_have_text(re.compile("^…0+ needle 0+…$"))
    search(view, "(unclosed")
    expect(panel).to_contain_text("The pattern is not valid RE2")
    expect(marks).to_have_count(0)


def test_commands_and_ports_appear_as_they_come(api, console, page):
    shell = api.Spawn(shell=True, description="a test").session.id
    view = View(console, page, shell)
    view.tab("Commands")
    expect(page.get_by_text("No command has run yet.")).to_be_visible()
    api.Run(id=shell, script="true")
    api.Run(id=shell, script="(exit 3)")
    web = f"{sys.executable} -m http.server 0 --bind 127.0.0.1"
    (port,) = api.Run(id=shell, script=web, wait={"listening": True}).result.ports
    expect(page.locator(".outcome")).to_have_text(["running", "exit 3", "exit 0"])
    view.tab("Details")
    link = page.get_by_role("link", name=port.address)
    with page.context.expect_page() as opened:
        link.click()
    expect(opened.value.get_by_role("heading")).to_contain_text("Directory listing")
    assert opened.value.evaluate("window.opener") is None
    api.Write(id=shell, keys=["C-c"])
    expect(link).to_have_count(0)
    view.tab("Commands")
    expect(page.locator(".outcome")).to_have_text(["exit 0", "exit 3", "exit 0"])


def test_looking_at_an_ended_session_leaves_its_notice(server, console, page):
    api = server.api("default")  # The console's own owner, whose notices it could acknowledge.
    session = api.run("echo over", notify_on_exit=True).session.id
    view = View(console, page, session)
    view.shows("over")
    search(view, "over")
    expect(page.locator("mark")).to_have_text("over")
    notices = api.Watch(notices=True)
    assert any(notice.exit.session.id == session for notice in notices)
    notices.cancel()
    api.Acknowledge(ids=[session])
    api.Kill(id=session, cleanup=True)


def test_kill_asks_first_and_a_removed_session_says_so(api, console, page):
    session = api.prompt("cat")
    view = View(console, page, session)
    view.button("Kill").click()
    view.button("Cancel").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert api.Get(id=session).session.status == STATUS_RUNNING
    view.button("Kill").click()
    view.button("Kill session").click()
    expect(page.locator(".session-title")).to_contain_text("killed")
    assert api.Get(id=session).session.status == STATUS_KILLED
    expect(view.button("Kill")).to_have_count(0)
    view.button("Replay").click()
    expect(page.get_by_text("This session has no output.")).to_be_visible()

    api.Kill(id=session, cleanup=True)
    expect(page.get_by_role("heading", name="This session has been removed")).to_be_visible()
    for missing in (session, "%3Cb%3E%00", "x" * 500):
        console.visit(page, f"/sessions/{missing}")
        expect(page.get_by_role("heading", name="No such session")).to_be_visible()


def test_the_sandbox_and_its_refusals(serve, start_console, new_page):
    server = serve(permissions("allow spawn *", "deny network *"))
    script = f"{need('curl')} -s http://denied.test/; touch ~/outside; touch /usr/outside"
    session = server.api().run(script, sandbox="workspace").session.id
    console = start_console(server)
    sandbox = View(console, new_page(console), session).page.get_by_role("region", name="Sandbox")
    for words in ("Profile: workspace", "Refused denied.test:80", "rules[1]", "/usr/outside"):
        expect(sandbox).to_contain_text(words)


def test_each_role_gets_only_its_own_rights(serve, start_console, new_page):
    roles = {"agent": "user", "other": "user", "watcher": "observer", "judge": "approver"}
    server = serve("".join(principal(name, role) for name, role in roles.items()))
    api = server.api("chat", token="agent")
    shell = api.prompt(*SHELL)
    api.type(shell, "echo $((6 * 7))\n")

    def view_as(name):
        console = start_console(server, token=name)
        view = View(console, new_page(console), shell)
        return view, view.page.request.get(console.url(f"/sessions/{shell}/output.txt"))

    view, download = view_as("watcher")
    view.shows("42")
    expect(view.bar).to_contain_text("You may watch this session, but not")
    expect(view.button("Take control").or_(view.button("Kill"))).to_have_count(0)
    assert "42" in download.text().splitlines()
    view, download = view_as("other")
    expect(view.page.get_by_role("heading", name="No such session")).to_be_visible()
    assert download.status == 404
    view, download = view_as("judge")
    expect(view.page.get_by_role("heading", name="Not permitted")).to_be_visible()
    assert download.status == 403
    view, _ = view_as("agent")
    view.take_control()
    assert api.Get(id=shell).session.controller == "agent"
