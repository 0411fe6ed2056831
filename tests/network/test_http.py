"""What the proxy does with requests that are allowed, and with those that are malformed."""

import hashlib
import json

import pytest

from ptyrpc import limits
from tests.harness import eventually
from tests.network.origin import BLOB_SHA256
from tests.network.support import PYTHON, WEB_SERVER, free_port, run, send_raw, start


@pytest.mark.parametrize("options", ["", "--proxytunnel", "--http1.0"])
def test_bodies_of_every_framing_arrive_whole(api, origin, options):
    urls = [origin.url(path) for path in ("/blob", "/chunks", "/unsized")]
    result = run(api, f"for url in {' '.join(urls)}; do curl -sS {options} $url | sha256sum; done")
    assert result.text.split() == [BLOB_SHA256, "-"] * 3


@pytest.mark.parametrize("options", ["", "-H Transfer-Encoding:chunked", "--proxytunnel"])
def test_an_upload_arrives_whole(api, origin, options):
    # For a body of this size, curl first waits for `100 Continue`.
    curl = f"curl -sS --expect100-timeout 80 {options} --data-binary @- {origin.url()}"
    result = run(api, f"head -c 3000000 /dev/zero | {curl}")
    assert result.text.strip() == hashlib.sha256(bytes(3_000_000)).hexdigest()


def test_each_request_on_a_kept_connection_is_checked(api, origin):
    urls = [origin.url(), origin.url("/"), origin.url(host="denied.test")]
    options = " ".join(f"-o /dev/null {url}" for url in urls)
    result = run(api, f"curl -sS -w '%{{http_code}} %{{num_connects}}\\n' {options}")
    assert result.text.splitlines() == ["200 1", "200 0", "403 0"]


def test_pipelined_requests_are_answered_in_order(api, origin):
    answer = send_raw(
        api,
        f"POST {origin.url()} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi"
        f"HEAD {origin.url('/')} HTTP/1.1\r\nHost: a\r\n\r\n"
        f"GET {origin.url()} HTTP/1.1\r\nHost: a\r\n\r\n",
    )
    assert answer.count("HTTP/1.1 200") == 3
    assert hashlib.sha256(b"hi").hexdigest() in answer
    assert answer.endswith("hello\n")


def test_the_origin_gets_the_checked_host_and_no_proxy_headers(api, origin):
    run(api, f"curl -sS -H Host:other -H X-Kept:1 --proxy-user a:b {origin.url('/hello?q')}")
    ((line, headers),) = origin.requests
    assert line == "GET /hello?q HTTP/1.1"
    assert (headers["Host"], headers["X-Kept"]) == (f"origin.test:{origin.port}", "1")
    assert not [name for name in headers if name.lower().startswith("proxy-")]


def test_an_upgrade_switches_to_raw_bytes(api, origin):
    head = f"GET {origin.url('/upgrade')} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\n"
    answer = send_raw(api, f"{head}Upgrade: shout\r\n\r\nquiet\n")
    assert answer.startswith("HTTP/1.1 101")
    assert answer.endswith("\r\n\r\nQUIET\n")


def test_a_tunnel_passes_on_early_data_and_a_half_close(api, origin):
    connect = f"CONNECT origin.test:{origin.port} HTTP/1.0\r\n\r\n"
    assert send_raw(api, f"{connect}GET /hello HTTP/1.1\r\n\r\n").endswith("hello\n")


@pytest.mark.parametrize("path", ["/cut", "/cut-chunks", "/cut-chunks --http1.0"])
def test_a_download_that_is_cut_short_fails(api, origin, path):
    assert run(api, f"curl -s {origin.url(path)}").session.exit.code in (18, 56)


def test_a_failure_beyond_the_proxy_is_502_with_its_cause(api, origin):
    urls = f"http://origin.test:{free_port()}/ http://unknown.test/ {origin.url('/garbage')}"
    result = run(api, f"curl -s -w '%{{http_code}}\\n' {urls}")
    refused, unknown, garbage = result.text.split("502\n")[:3]
    assert "Connection refused" in refused
    assert "unknown.test:80: Name or service not known" in unknown
    assert "illegal status line" in garbage
    assert not result.denials


@pytest.mark.parametrize(
    ("request_text", "status", "cause"),
    [
        ("\x16\x03\x01 no http\r\n\r\n", 400, "not valid HTTP"),
        ("GET /hello HTTP/1.0\r\n\r\n", 400, "this is a proxy"),
        ("GET https://origin.test/ HTTP/1.0\r\n\r\n", 400, "needs CONNECT"),
        ("CONNECT origin.test HTTP/1.0\r\n\r\n", 400, "needs a port"),
        ("CONNECT *.test:1 HTTP/1.0\r\n\r\n", 400, "HOST:PORT"),
        ("GET URL HTTP/1.0\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "Length"),
        ("GET URL HTTP/1.0\r\nA: {65536}\r\n\r\n", 431, "limit of 65536 bytes"),
        ("GET URL HTTP/1.0\r\nA: {3000000}", 431, "limit of 65536 bytes"),
    ],
)
def test_a_bad_request_gets_its_cause(api, origin, request_text, status, cause):
    answer = send_raw(api, request_text.replace("URL", origin.url()))
    assert answer.startswith(f"HTTP/1.1 {status} ")
    assert cause in answer
    assert not origin.requests


def test_large_headers_within_the_limit_pass(api, origin):
    assert send_raw(api, f"GET {origin.url()} HTTP/1.0\r\nA: {{60000}}\r\n\r\n").endswith("hello\n")


_HOARDER = f"""
import os, socket, sys
proxy = ("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2])
held = [socket.create_connection(proxy) for _ in range({limits.SESSION_CONNECTIONS + 1})]
print(held[-1].makefile().read(), flush=True)
held[0].recv(1)
"""


def test_a_session_at_its_connection_limit_troubles_no_other(server, api, origin):
    run(api, "true")
    before = server.descriptors()
    hoarder = api.spawn(PYTHON, "-S", "-c", _HOARDER, sandbox="workspace")
    text = api.expect(hoarder, "^ptyrpc sandbox").text
    assert "503" in text
    assert f"{limits.SESSION_CONNECTIONS} open connections" in text
    assert run(api, f"curl -sS {origin.url()}").text == "hello\n"
    api.Kill(id=hoarder)
    eventually(lambda: server.descriptors() <= before)


_DAWDLER = """
import os, socket
proxy = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]))
proxy.sendall(b"GET http://origin.test/ HT")
print(proxy.makefile().readline())
"""


def test_the_time_limits_and_the_servers_connection_limit_have_their_statuses(serve, origin):
    small = {"PROXY_IDLE_SECONDS": 0.5, "CONNECT_SECONDS": 0.5, "ALL_CONNECTIONS": 2}
    api = serve(env={"TEST_LIMITS": json.dumps(small)}).api()
    late = api.finish(api.spawn(PYTHON, "-S", "-c", _DAWDLER, sandbox="workspace")).text
    assert late.startswith("HTTP/1.1 408 Request Timeout (ptyrpc sandbox: the request's headers")
    stuck = run(api, "curl -si http://stuck.test/").text
    assert stuck.startswith("HTTP/1.1 504 Gateway Timeout (ptyrpc sandbox: cannot reach stuck.test")

    # Each forwarded port takes the room of one connection.
    holder = start(api, f"{WEB_SERVER} 0 & {WEB_SERVER} 0")
    eventually(lambda: len(api.wait(holder, listening=True).ports) == 2)
    full = run(api, f"curl -si {origin.url()}").text
    assert full.startswith("HTTP/1.1 503 ")
    assert "the server is at its limit of 2 sandbox connections" in full
    api.Kill(id=holder)
    assert run(api, f"curl -sS {origin.url()}").text == "hello\n"


def test_a_stuck_name_server_troubles_no_other_session(server, api, origin):
    start(api, "curl -sZ --parallel-immediate 'http://stuck.test/[1-20]'")
    eventually(lambda: server.resolver_log().count("lookup stuck.test") >= 8)
    assert run(api, f"curl -sS {origin.url()}").text == "hello\n"
