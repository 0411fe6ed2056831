"""What every page has: the navigation, the theme, the connection banner and the caller's rights."""

from playwright.sync_api import expect

from tests.access.configs import asks, permissions, principal, reload, spawning


def test_the_navigation_works_by_keyboard_and_shows_the_focus(console, page):
    console.visit(page, "/no/such/page")
    expect(page.get_by_role("heading", name="There is no such page")).to_be_visible()
    for _ in range(4):
        page.keyboard.press("Tab")
    link = page.get_by_role("link", name="Approvals")
    expect(link).to_be_focused()
    expect(link).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(link).to_have_attribute("aria-current", "page")
    expect(page).to_have_title("Approvals · ptyrpc")


def test_the_theme_follows_the_system_until_one_is_chosen(console, new_page):
    light, dark = "rgb(245, 246, 248)", "rgb(16, 19, 24)"
    page = console.visit(new_page(console, color_scheme="dark"))
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme: system").click()
    expect(page.locator("body")).to_have_css("background-color", light)
    page.wait_for_function("document.cookie.includes('light')")
    console.visit(page, "/asks")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="light")
    page.get_by_role("button", name="Theme: light").click()
    expect(page.locator("body")).to_have_css("background-color", dark)


def test_it_recovers_when_the_server_restarts(serve, start_console, new_page):
    server = serve()
    server.api("agent").sh("sleep 100", title="survivor")
    console = start_console(server)
    page = console.visit(new_page(console))
    server.crash()
    expect(page.get_by_role("alert")).to_contain_text("Disconnected from the server")
    expect(page.get_by_role("link", name="survivor")).to_be_visible()
    opened_meanwhile = console.visit(new_page(console), "/approvals")
    expect(opened_meanwhile.get_by_text("The approvals cannot be listed")).to_be_visible()

    server.start().api("agent").prompt("sh", "-c", "read a", title="newcomer")
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("newcomer")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(opened_meanwhile.get_by_text("No stored approvals")).to_be_visible()
    assert console.log() == ""


def test_it_shows_and_offers_only_what_its_principal_may(serve, start_console, new_page):
    def config(*roles):
        others = principal("agent") + principal("reviewer", "approver")
        return permissions("allow spawn *", "ask spawn echo *") + others + principal("me", *roles)

    server = serve(config("user", "approver"))
    mine, theirs = server.api("own", "me"), server.api("other", "agent")
    mine.prompt("sh", "-c", "read a", title="my job")
    theirs.prompt("sh", "-c", "read a", title="their job")
    console = start_console(server, token="me")
    sessions, asks_page = (
        console.visit(new_page(console)),
        console.visit(new_page(console), "/asks"),
    )
    waiting = (
        sessions.get_by_role("listitem").filter(has_text="waiting for input").locator(".title")
    )
    new_shell = sessions.get_by_role("button", name="New shell")

    held = spawning(mine, "echo", "mine")
    expect(asks_page.get_by_text("No principal may answer its own asks")).to_be_visible()
    expect(asks_page.get_by_role("button", name="Allow once")).to_have_count(0)
    held.cancel()
    asks(server.api(token="reviewer"), 0)

    reload(server, config("user"))
    expect(sessions.get_by_text("me · user", exact=True)).to_be_visible()
    expect(waiting).to_have_text(["my job"])
    expect(new_shell).to_be_visible()
    for path in ("/asks", "/approvals"):
        expect(
            console.visit(asks_page, path).get_by_text("needs the role approver")
        ).to_be_visible()

    reload(server, config("observer"))
    expect(waiting).to_have_text(["their job", "my job"])
    expect(new_shell).to_be_hidden()

    reload(server, config("approver"))
    expect(sessions.get_by_role("heading", name="Not permitted")).to_be_visible()
    held = spawning(theirs, "echo", "theirs")
    sessions.get_by_role("link", name="Answer").click()
    sessions.get_by_role("button", name="Allow once").click()
    assert held.result().session.principal == "agent"
    assert console.log() == ""
