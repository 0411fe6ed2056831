"""Answering asks, and revoking the approvals that answers have stored."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.access.configs import ALWAYS, ONCE, asks, permissions, spawning
from tests.console.running import Console
from tests.harness import Server, refused

pytestmark = pytest.mark.xdist_group("console asks")


@pytest.fixture(scope="module")
def asking_console():
    rules = permissions("allow spawn *", "ask spawn echo *", "ask env *", "ask input *")
    with closing(Server(rules)) as server, closing(Console(server.start())) as console:
        yield console


@pytest.fixture
def console(asking_console):
    return asking_console


@pytest.fixture
def api(console, request):
    client = console.server.api(owner=request.node.name[:60])
    yield client
    client.CloseOwner()
    for approval in client.ListApprovals().approvals:
        client.RevokeApproval(id=approval.id)


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def press(element, name):
    element.get_by_role("button", name=name).click()


def test_the_asks_of_one_call_are_one_question(api, console, page):
    console.visit(page, "/asks")
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    long = "x" * 3000
    call = spawning(api, "echo", "<b>bold</b>\u202e\x1b[2J", long, env={"MODE": "fast"})
    asks(api, 2)

    console.visit(page)
    page.get_by_role("region", name="Needs you").get_by_role("link", name="Answer").click()
    question = page.get_by_role("article")
    expect(question.locator("pre")).to_have_text(
        ["MODE=fast", rf"echo '<b>bold</b>\u202e\x1b[2J' {long}"]
    )
    expect(question).to_contain_text(str(console.server.project))
    expect(question.locator("b")).to_have_count(0)
    expect(page.get_by_role("link", name="Asks 1")).to_be_visible()
    press(question, "Allow once")
    assert call.result().session.command == "echo"
    expect(question.get_by_role("status")).to_have_text("allowed once")
    assert not api.ListApprovals().approvals
    press(page, "Clear finished")
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()


def test_always_stores_the_exact_text_or_an_edited_pattern_until_revoked(api, console, page):
    console.visit(page, "/asks")
    call = spawning(api, "echo", "a*")
    press(card(page, "a*"), "Allow always")
    call.result()
    call = spawning(api, "echo", "build", "one")
    expect(card(page, "build").get_by_label("Pattern")).to_have_value("echo build one")
    card(page, "build").get_by_label("Pattern").fill("echo build *")
    press(card(page, "build"), "Allow always")
    call.result()
    stored = [(each.patterns, *each.resources) for each in api.ListApprovals().approvals]
    assert stored == [(False, "echo 'a*'"), (True, "echo build *")]
    api.spawn("echo", "build", "two")

    page.get_by_role("link", name="Approvals").click()
    expect(page.get_by_role("listitem").locator("pre")).to_have_text(["echo build *", "echo 'a*'"])
    press(page.get_by_role("listitem").filter(has_text="echo build *"), "Revoke")
    expect(page.get_by_role("listitem").get_by_role("button")).to_have_text(["Revoked", "Revoke"])
    assert [each.resources for each in api.ListApprovals().approvals] == [["echo 'a*'"]]


def test_reject_by_keyboard_passes_feedback_on_and_explains_a_limit(api, console, page):
    call = spawning(api, "echo", "deploy")
    feedback = console.visit(page, "/asks").get_by_label("Feedback")
    feedback.fill("x" * 2000)
    press(page, "Reject")
    expect(page.get_by_role("alert").filter(has_text=re.compile("1,?024"))).to_be_visible()
    feedback.fill("Use staging")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    with refused("CORRECTED", "Use staging"):
        call.result()
    expect(page.get_by_role("article").get_by_role("status")).to_have_text("rejected")
    expect(page.get_by_role("button", name="Reject")).to_be_focused()


def test_updates_move_no_button_and_keep_what_is_being_typed(api, console, page):
    console.visit(page, "/asks")
    calls = {}
    for word in ("first", "second", "third"):
        calls[word] = spawning(api, "echo", word)
        expect(card(page, word)).to_be_visible()
    feedback = card(page, "third").get_by_label("Feedback")
    feedback.press_sequentially("half a sen")
    buttons = page.get_by_role("button", name="Allow once")
    places = [button.bounding_box() for button in buttons.all()]

    calls["first"].cancel()
    api.AnswerAsk(id=asks(api, 2)[0].id, decision=ONCE)
    calls["fourth"] = spawning(api, "echo", "fourth")
    expect(page.get_by_role("article").get_by_role("status")).to_have_text(
        ["no longer pending", "no longer pending", "pending", "pending"]
    )
    assert [button.bounding_box() for button in buttons.all()[:3]] == places
    page.keyboard.type("tence")
    expect(feedback).to_have_value("half a sentence")

    # Neither a click on an ended question nor a double click reaches another question.
    buttons.first.click(force=True)
    buttons.nth(2).dblclick()
    calls["third"].result()
    expect(card(page, "third").get_by_role("status")).to_have_text("allowed once")
    assert [ask.command for ask in api.ListAsks().asks] == ["echo fourth"]


def test_a_password_is_not_shown_and_cannot_be_allowed_always(api, console, page):
    session_id = api.prompt("python3", "-c", "import getpass; getpass.getpass()", title="login")
    call = api.Write.future(id=session_id, text="hunter2\n")
    console.visit(page)
    urgent = page.get_by_role("region", name="Needs you").get_by_role("listitem")
    expect(urgent).to_have_text([re.compile("needs approval.*login")])
    urgent.get_by_role("link", name="Answer").click()
    expect(page.get_by_role("article").get_by_role("button")).to_have_text(["Allow once", "Reject"])
    expect(page.get_by_role("link", name=session_id)).to_be_visible()
    assert "hunter2" not in page.content()
    press(page, "Allow once")
    call.result()


def test_every_page_fits_a_phone(api, console, new_page):
    long = "w" * 150
    api.run("exit 1", title=long)
    stored = spawning(api, "echo", long)
    api.AnswerAsk(id=asks(api)[0].id, decision=ALWAYS)
    stored.result()
    held = spawning(api, "echo", long, long, labels={"name": "w" * 60})
    page = new_page(console, viewport={"width": 340, "height": 640})
    for path in ("/", "/asks", "/approvals"):
        expect(console.visit(page, path).get_by_text(long).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    held.cancel()
