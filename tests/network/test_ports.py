"""Reaching a sandboxed session's listeners, from outside and from the session itself."""

import hashlib
import http.client
import socket
from contextlib import closing, suppress

import pytest

from ptyrpc import limits
from tests.harness import eventually
from tests.network.origin import BLOB
from tests.network.support import PYTHON, WEB_SERVER, free_port, run, start

# This server prints nothing. It answers with the hash of all that a client has sent.
_HASHER = """
import hashlib, socket, sys
host, port = sys.argv[1], int(sys.argv[2])
family = socket.AF_INET6 if ":" in host else socket.AF_INET
listener = socket.create_server((host, port), family=family)
while True:
    with listener.accept()[0] as client:
        client.sendall(hashlib.sha256(client.makefile("rb").read()).digest())
"""


def start_hasher(api, port, host="127.0.0.1", sandbox="workspace"):
    return api.spawn(PYTHON, "-S", "-c", _HASHER, host, str(port), sandbox=sandbox)


def address_of(api, session_id):
    (port,) = api.wait(session_id, listening=True).ports
    return port.address


def answers(address, data=b"ping"):
    host, _, port = address.rpartition(":")
    with suppress(ConnectionError), socket.create_connection((host, port), 30) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as answer:
            return answer.read() == hashlib.sha256(data).digest()
    return False


@pytest.mark.parametrize(
    ("sandbox", "host"),
    [("read-only", "127.0.0.1"), *(("workspace", host) for host in ("0.0.0.0", "::1", "::"))],
)
def test_a_port_is_forwarded_under_its_own_number(api, sandbox, host):
    port = free_port()
    session_id = start_hasher(api, port, host, sandbox)
    assert address_of(api, session_id) == f"127.0.0.1:{port}"
    assert answers(f"127.0.0.1:{port}", BLOB)
    assert answers(f"::1:{port}")
    api.Kill(id=session_id)
    socket.create_server(("127.0.0.1", port)).close()


def test_a_port_is_forwarded_with_no_wait_for_it(api):
    port = free_port()
    session_id = start_hasher(api, port)
    eventually(lambda: answers(f"127.0.0.1:{port}"))
    ports = api.wait(session_id, idle={"nanos": 1_000_000}).ports
    assert [(each.port, each.address) for each in ports] == [(port, f"127.0.0.1:{port}")]


def test_a_number_that_is_taken_gets_another(api, origin):
    sessions = [start_hasher(api, origin.port) for _ in range(2)]
    addresses = {address_of(api, session_id) for session_id in sessions}
    assert len(addresses - {f"127.0.0.1:{origin.port}"}) == 2
    assert all(map(answers, addresses))


def test_a_port_is_freed_when_it_closes_and_gets_its_address_back(api, origin):
    shell = api.prompt("sh", sandbox="workspace")
    (first,) = api.type(shell, f"{WEB_SERVER} {origin.port}\n", listening=True).ports
    assert not api.type(shell, keys=["C-c"]).ports
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(first.address.split(":"))
    assert list(api.type(shell, f"{WEB_SERVER} {origin.port}\n", listening=True).ports) == [first]


def test_a_browser_can_open_many_connections(api):
    address = address_of(api, start(api, f"{WEB_SERVER} 0"))
    for _ in range(30):
        with closing(http.client.HTTPConnection(address)) as browser:
            browser.request("GET", "/")
            assert b"Directory listing" in browser.getresponse().read()


def test_ports_past_the_limit_are_not_forwarded(api):
    many = f"[socket.create_server(('127.0.0.1', 0)) for _ in range({limits.FORWARDED_PORTS + 5})]"
    script = f"import signal, socket; held = {many}; print('up'); signal.pause()"
    session_id = api.spawn(PYTHON, "-S", "-c", script, sandbox="workspace")
    assert len(api.expect(session_id, "up").ports) == limits.FORWARDED_PORTS


def test_a_session_reaches_its_own_listener_with_no_check(server, api, origin):
    status = "curl -s -o /dev/null -w '%{http_code} '"
    url = origin.url("/", host="localhost")
    direct = f"until {status} --noproxy '*' {url} >/dev/null; do sleep .02; done"
    result = run(api, f"{WEB_SERVER} {origin.port} & {direct}; {status} {url}; {status} -p {url}")
    assert result.text.split() == ["200", "200"]
    assert (server.decisions(result.session.id), origin.requests) == ([], [])


def test_a_request_that_comes_before_its_own_server_waits_for_it(server, api):
    script = f"""
import os, socket
proxy = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]))
own = socket.socket()
own.bind(("127.0.0.1", {(port := free_port())}))
proxy.sendall(b"CONNECT localhost:{port} HTTP/1.0\\r\\n\\r\\n")
proxy.settimeout(0.3)
try:
    print("too early:", proxy.recv(12))
except TimeoutError:
    own.listen()
    proxy.settimeout(None)
    print(proxy.recv(12).decode())
"""
    result = api.finish(api.spawn(PYTHON, "-S", "-c", script, sandbox="workspace"))
    assert (result.text, result.denials) == ("HTTP/1.1 200\n", [])
    assert server.decisions(result.session.id) == []


def test_a_request_that_gives_up_on_its_own_server_is_audited(server, api):
    result = run(api, f"curl -s -m 1 {(destination := f'localhost:{free_port()}')}")
    assert result.denials == [destination]
    assert "nothing listened" in result.session.refused_connections[0].cause
    decisions = eventually(lambda: server.decisions(result.session.id))
    assert decisions == [(destination, "deny", "address")]


def test_another_sessions_port_needs_a_rule(api):
    address = address_of(api, start(api, f"{WEB_SERVER} 0"))
    assert run(api, f"curl -s {address}").denials == [address]
