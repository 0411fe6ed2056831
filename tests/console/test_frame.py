"""The header, the theme and the connection banner, which every page has."""

from playwright.sync_api import expect


def test_a_sessions_page_is_inside_the_frame(api, console, page):
    session_id = api.sh("echo hello", title="greeting")
    console.visit(page, f"/sessions/{session_id}")
    expect(page.get_by_role("heading", name="greeting")).to_be_visible()
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Sessions").click()
    expect(page).to_have_url(console.url("/"))
