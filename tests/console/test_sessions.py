"""The sessions page, and starting a shell from it."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.access.configs import ONCE, asks, permissions
from tests.harness import SHELL, need

MARKUP = "<img src=x onerror=alert(1)><b>{{ 6*7 }}</b> `${a}` \u202e\x1b[31m"
MARKUP_AS_TEXT = r"<img src=x onerror=alert(1)><b>{{ 6*7 }}</b> `${a}` \u202e\x1b[31m"


@pytest.fixture
def own_page(api, console, page):
    """The sessions page, filtered to this test's owner."""
    console.visit(page)
    page.get_by_role("searchbox", name="Filter sessions").fill(api.owner)
    return page


def titles(page, group):
    return page.get_by_role("region", name=group).locator("a.title")


def row(page, title):
    return page.get_by_role("listitem").filter(has=page.get_by_role("link", name=title, exact=True))


def test_those_that_need_a_person_come_first(serve, start_console, new_page):
    server = serve("[limits]\nsessions_per_owner = 10")
    api, console = server.api("agent"), start_console(server)
    page = console.visit(new_page(console))
    api.prompt("python3", "-c", "import getpass; getpass.getpass()", title="password")
    question = api.prompt("sh", "-c", "printf 'Go on? '; read a; sleep 100", title="question")
    api.run("exit 3", title="failure")
    api.run("true", title="success")
    api.Kill(id=api.sh("sleep 100", title="killed"))
    api.sh("sleep 100", title="busy")
    shell = api.Spawn(shell=True, description="a test", title="shell").session.id
    api.Run(id=shell, script="false")
    plain_shell = api.prompt(*SHELL, title="plain shell")

    expect(titles(page, "Needs you")).to_have_text(["password", "question", "failure"])
    expect(titles(page, "local / agent")).to_have_text(
        ["plain shell", "shell", "busy", "killed", "success"]
    )
    states = {"password": "needs a password", "question": "waiting for input"}
    states |= {"failure": "exited 3", "busy": "running", "shell": "idle", "plain shell": "idle"}
    for title, state in states.items():
        expect(row(page, title).locator(".pill")).to_have_text(state)

    api.Write(id=question, text="y\n")
    api.Run(id=shell, script="read -p 'Name: ' name", wait={"input_wanted": True})
    api.type(plain_shell, "read -p 'Name: ' name\n")
    row(page, "failure").get_by_role("button", name="Dismiss").click()
    expect(titles(page, "Needs you")).to_have_text(["password", "plain shell", "shell"])
    expect(row(page, "failure")).to_contain_text("exited 3")


def test_a_title_stays_text(api, console, page):
    api.sh("sleep 100", title=f"{MARKUP} before")
    console.visit(page)
    api.sh("sleep 100 # </script><i>", title=f"{MARKUP} after")
    group = page.get_by_role("region", name=api.owner)
    expect(group.get_by_role("link")).to_have_text(
        [f"{MARKUP_AS_TEXT} after", f"{MARKUP_AS_TEXT} before"]
    )
    expect(group).to_contain_text("</script><i>")
    expect(group.locator("img, b, i, script")).to_have_count(0)


def test_it_leaves_an_agents_notice_alone(api, own_page):
    session_id = api.prompt("sh", "-c", "read a; exit 1", title="job", notify_on_exit=True)
    expect(row(own_page, "job")).to_contain_text("waiting for input")
    api.Write(id=session_id, text="\n")
    row(own_page, "job").filter(has_text="exited 1").get_by_role("button", name="Dismiss").click()
    expect(titles(own_page, api.owner)).to_have_text(["job"])
    notices = api.Watch(notices=True, deadline=30)
    assert next(event for event in notices if event.HasField("exit")).exit.session.id == session_id
    notices.cancel()


def test_the_focus_follows_a_row_that_moves(api, console, own_page):
    session_id = api.sh("sleep 100", title="job")
    link = titles(own_page, api.owner)
    link.focus()
    api.Signal(id=session_id, signal="TERM")
    expect(titles(own_page, "Needs you").filter(has_text="job")).to_be_focused()
    own_page.keyboard.press("Enter")
    expect(own_page).to_have_url(console.url(f"/sessions/{session_id}"))


def test_a_new_shell_starts_in_the_chosen_directory(serve, start_console, new_page):
    path = f"{Path(need('zsh')).parent}:{os.environ['PATH']}"
    server = serve(permissions("ask spawn *zsh*"), env={"PATH": path})
    api, console = server.api(), start_console(server, env={"PATH": path})
    (directory := server.project / "sub dir").mkdir()
    page = console.visit(new_page(console))
    expect(page.get_by_role("heading", name="No sessions yet")).to_be_visible()

    page.get_by_role("button", name="New shell").click()
    page.get_by_label("Directory").fill(str(server.project / "missing"))
    page.get_by_label("Directory").press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("missing")

    # A shell that waits for approval is withdrawn by Cancel.
    page.get_by_label("Directory").fill(str(directory))
    page.get_by_role("radio", name="zsh").click()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("until an approver allows it")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    asks(api, 0)

    page.get_by_role("button", name="New shell").click()
    page.get_by_role("button", name="Start").click()
    api.AnswerAsk(id=asks(api)[0].id, decision=ONCE)
    expect(page).to_have_url(re.compile("/sessions/pty_"))
    (session,) = api.List().sessions
    assert (session.shell, session.command, session.workdir) == (True, "zsh", str(directory))


def test_many_sessions_are_shown_a_part_at_a_time_within_the_quota(serve, start_console, new_page):
    server = serve("[limits]\nstreams_per_principal = 2\nsessions_per_owner = 200")
    api, console = server.api(), start_console(server)
    api.prompt("sh", "-c", "read a", title="the oldest")
    for number in range(125):
        api.run(f"exit {int(number < 15)}", title=f"job {number}")
    page = console.visit(new_page(console))
    expect(titles(page, "Needs you")).to_have_text(
        ["the oldest", *(f"job {number}" for number in range(14, 4, -1))]
    )
    expect(titles(page, "local / default")).to_have_count(100)
    # While the console probes, one of the two streams is always left for the agent.
    assert api.wait(api.sh("sleep 100"), timeout={"seconds": 2}).session.id

    page.get_by_role("button", name="Dismiss failures").click()
    page.get_by_role("button", name="Show more (26 not shown)").click()
    expect(titles(page, "local / default")).to_have_count(126)
    page.get_by_role("searchbox").fill("JOB 124")
    expect(page.locator("a.title")).to_have_text(["job 124"])
    page.get_by_role("searchbox").fill("nothing like it")
    expect(page.get_by_role("heading", name="No session matches")).to_be_visible()
