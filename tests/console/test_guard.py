"""Who gets into the console: the one-time link, the cookie, Host, Origin and framing."""

import http.server
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.console.running import fetch, wait_until_live
from tests.harness import eventually

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport="
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
# One of each kind of route, with the headers that it needs and its status when it is let in.
ROUTES = {
    "page": ("/asks", {}, 200),
    "static file": ("/static/console.css", {}, 200),
    "polling": (f"{SOCKET}polling", {}, 200),
    "WebSocket": (f"{SOCKET}websocket", UPGRADE, 101),
}


def sign_in(console):
    """Return the headers that the console's own pages send."""
    response = fetch(console.new_link())
    console.home = console.origin + response.headers["Location"]
    return {"Cookie": response.headers["Set-Cookie"].split(";")[0], "Origin": console.origin}


@pytest.fixture
def dev_server():
    """A web server on another port of the same host, which records the headers that it gets."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.received.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>A dev server</h1>")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_the_link_signs_in_once_and_leaves_the_address_bar(console, new_page):
    link, page = console.new_link(), new_page()
    page.goto(link)
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    assert "token" not in page.url
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert cookie["value"] not in link + page.content()

    second = new_page()
    assert second.goto(link).status == 401
    expect(second.get_by_role("heading")).to_have_text("This link does not work")
    expect(second.get_by_text(f"kill -USR1 {console.process.pid}")).to_be_visible()
    assert second.context.cookies() == []

    page.goto(link)
    page.get_by_role("link", name="Try the console").click()
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()


@pytest.mark.parametrize("token", ["wrong", "", "%FF%00%E2%80%AE", "%3Cscript%3Ewrong"])
def test_a_wrong_token_is_refused_and_spoils_no_link(console, token):
    link = console.new_link()
    response = fetch(f"{console.origin}/?token={token}")
    assert (response.status, response.headers["Set-Cookie"]) == (401, None)
    assert "To get a new link" in response.text
    assert "<script>wrong" not in response.text
    assert fetch(link, method="HEAD").status == 401
    assert fetch(link, {"Host": "rebound.example"}).status == 403
    assert fetch(link).status == 303


@pytest.mark.parametrize(("path", "needed", "success"), ROUTES.values(), ids=ROUTES)
def test_every_kind_of_route_is_guarded(console, path, needed, success):
    own = sign_in(console) | needed
    port = urlsplit(console.origin).port

    def status(changes, url=None):
        headers = {name: value for name, value in (own | changes).items() if value}
        return fetch(url or console.url(path), headers).status

    assert status({}) == success
    # An SSH tunnel gives the console another port, and another server may set a cookie of its name.
    assert status({"Host": "localhost:9", "Origin": "http://localhost:9"}) == success
    assert status({"Cookie": f"{own['Cookie']}; ptyrpc-console=other"}) == success

    not_signed_in = 403 if success == 101 else 401
    assert status({"Cookie": None}) == not_signed_in
    assert status({"Cookie": "ptyrpc-console=wrong"}) == not_signed_in
    assert status({}, url=console.origin + path) == not_signed_in
    assert status({}, url=f"{console.origin}/c-wrong{path}") == not_signed_in

    for origin in (
        "http://other.example",
        "http://127.0.0.1:9",
        "null",
        f"{console.origin}.example",
    ):
        assert status({"Origin": origin}) == 403
    for host in (f"rebound.example:{port}", "localhost.example", "a@localhost", "192.0.2.1"):
        assert status({"Host": host, "Origin": f"http://{host}"}) == 403


def test_a_websocket_or_a_post_must_name_its_origin(console):
    cookie = {"Cookie": sign_in(console)["Cookie"]}
    assert fetch(console.url(f"{SOCKET}websocket"), cookie | UPGRADE).status == 403
    assert fetch(console.url(f"{SOCKET}polling"), cookie, "POST").status == 403


def test_every_answer_has_the_protective_headers(console):
    own = sign_in(console)
    urls = [console.origin, console.new_link(), *map(console.url, ["/", "/static/icon.svg", "/no"])]
    responses = [fetch(url, own) for url in urls]
    assert [response.status for response in responses] == [401, 303, 200, 200, 404]
    for response in responses:
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'self'" in policy
        assert "frame-ancestors 'none'" in policy
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Referrer-Policy"] == "no-referrer"
    # Anyone can fetch the bare address, so it must not give the secret path away.
    assert urlsplit(console.home).path.strip("/") not in responses[0].text


def test_a_server_on_another_port_gets_no_secret(console, page, dev_server):
    console.visit(page)
    page.evaluate("url => { location.href = url }", dev_server.url)
    expect(page.get_by_role("heading")).to_have_text("A dev server")
    seen = "".join(dev_server.received) + page.evaluate("document.referrer + document.cookie")
    (cookie,) = page.context.cookies()
    assert cookie["value"] not in seen
    assert cookie["path"].strip("/") not in seen


def test_another_origin_cannot_frame_it_or_connect_even_with_its_address(console, page, dev_server):
    page.goto(dev_server.url)
    socket_url = console.url(f"{SOCKET}websocket").replace("http", "ws", 1)
    connect = """url => new Promise(resolve => {
        const socket = new WebSocket(url);
        socket.onopen = () => resolve("open");
        socket.onerror = () => resolve("refused");
    })"""
    assert page.evaluate(connect, socket_url) == "refused"
    add_frame = """src => new Promise(onload =>
        document.body.append(Object.assign(document.createElement("iframe"), { src, onload })))"""
    page.evaluate(add_frame, console.url("/"))
    assert page.frames[1].url.startswith("chrome-error:")

    console.visit(page)
    assert page.evaluate(connect, socket_url) == "open"


def test_the_bare_address_lets_in_only_a_browser_that_has_signed_in(console, page, new_page):
    console.visit(page)
    page.goto(f"{console.origin}/approvals", wait_until="commit")
    expect(page).to_have_url(console.url("/approvals"))

    stranger = new_page()
    stranger.goto(console.origin)
    expect(stranger.get_by_role("heading")).to_have_text("You are not signed in")
    # This browser remembers a console that has since been replaced on the same port.
    stranger.evaluate("localStorage.setItem('ptyrpc-console-prefix', '/c-old')")
    stranger.goto(console.origin, wait_until="commit")
    expect(stranger).to_have_url(f"{console.origin}/c-old/")
    expect(stranger.get_by_role("heading")).to_have_text("You are not signed in")


def test_the_page_works_over_polling_where_websockets_are_blocked(api, console, page):
    page.add_init_script("""WebSocket = class extends WebSocket {
        constructor() { super(`ws://${location.host}/refused`) }
    }""")
    console.visit(page)
    assert page.evaluate("socket.io.engine.transport.name") == "polling"
    api.sh("sleep 100", title=f"polled {api.owner}")
    expect(page.get_by_role("link", name=f"polled {api.owner}")).to_be_visible()


def test_the_browser_gets_its_own_link_in_a_private_file(console, page, start_console, tmp_path):
    opener, opened = tmp_path / "opener", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\nprintf %s "$*" > {opened}.new && mv {opened}.new {opened}\n')
    opener.chmod(0o755)
    second = start_console(console.server, env={"BROWSER": str(opener)}, open_browser=True)
    eventually(opened.exists, timeout=60)
    file = Path(opened.read_text().removeprefix("file://"))
    assert file.parent.stat().st_mode & 0o077 == 0

    page.goto(file.as_uri(), wait_until="commit")
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    wait_until_live(page)
    assert page.url.startswith(second.origin)
    assert fetch(second.first_link).status == 303

    # Signing in to a second console has not signed this browser out of the first.
    assert page.goto(console.url("/asks")).status == 200
    assert second.stop() == 0
    assert not file.parent.exists()
    assert second.log() == ""
