"""The proxy and the ports on other kernels, and under a server that is not root."""

import socket

import pytest

from tests.access.configs import permissions
from tests.harness import eventually
from tests.network.origin import serving
from tests.network.support import WEB_SERVER, free_port, run, start
from tests.sandbox.machines import Machine, profile

# Without namespaces, Landlock allows the proxy's port on every address. That must be tolerated.
PROFILE = profile("web", network="rules", tolerate=["network", "sockets", "signals"])
CONFIG = permissions("allow spawn *", "allow network 127.0.0.1:*", "deny network localhost:*")


@pytest.fixture
def origin(tmp_path):
    with serving(tmp_path) as started:
        yield started


@pytest.mark.parametrize(
    "machine",
    [Machine(root=False), Machine(abi=2), Machine(namespaces=False, abi=4, root=False)],
    ids=str,
)
def test_the_proxy_is_the_way_out_and_a_port_is_the_way_in(serve_on, origin, machine):
    api = serve_on(machine, CONFIG + PROFILE).api()
    url, denied = origin.url(host="127.0.0.1"), origin.url(host="localhost")
    direct = f"curl -s --noproxy '*' {url}; echo $?"
    assert run(api, direct, "none").text == "hello\n0\n"
    result = run(api, f"{direct}; curl -s {url}; curl -so /dev/null {denied}", "web")
    assert result.text == "7\nhello\n"
    assert result.denials == [f"localhost:{origin.port}"]

    port = free_port()
    own = f"until curl -sf localhost:{port}; do sleep .05; done"
    session_id = start(api, f"{WEB_SERVER} {port} & {own}; wait", "web")
    api.expect(session_id, "Directory listing")
    (found,) = api.wait(session_id, listening=True).ports
    with socket.create_connection(found.address.split(":")) as browser:
        browser.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        assert browser.recv(12, socket.MSG_WAITALL) == b"HTTP/1.0 200"


def test_without_namespaces_no_rule_opens_another_sessions_proxy(serve_on, origin):
    api = serve_on(Machine(namespaces=False), CONFIG + PROFILE).api()
    url = origin.url(host="127.0.0.1")
    other = start(api, f"curl -s {url}; echo $http_proxy; exec sleep 100", "web")
    proxy = api.expect(other, "^http://").line
    assert "belongs to this ptyrpc server" in run(api, f"curl -s {proxy}", "web").text
    api.Kill(id=other)
    eventually(lambda: "Connection refused" in run(api, f"curl -s {proxy}", "web").text)
