"""Waiting for a session to listen on a TCP port, and learning the address that reaches it."""

import shlex
import socket
import sys

import pytest

from ptyrpc import limits
from ptyrpc.v1 import session_pb2
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import need, seconds

# This prints nothing, and tells each client its own port.
SILENT_SERVER = """
import socket, sys
host, both = sys.argv[1], "both" in sys.argv
family = socket.AF_INET6 if ":" in host else socket.AF_INET
server = socket.create_server((host, 0), family=family, dualstack_ipv6=both)
while True:
    with server.accept()[0] as client:
        client.sendall(b"%d" % server.getsockname()[1])
"""
SERVE = shlex.join([sys.executable, "-c", SILENT_SERVER, "127.0.0.1"])


def spawn_and_wait(api, *argv, **fields):
    wait = {"listening": True}
    return api.Spawn(command=argv[0], args=argv[1:], description="a", wait=wait, **fields).result


def answer_from(address):
    host, _, port = address.rpartition(":")
    with socket.create_connection((host.strip("[]"), int(port))) as client:
        return client.recv(100).decode()


@pytest.mark.parametrize(
    ("bound", "host"),
    [
        (["127.0.0.1"], "127.0.0.1"),
        (["127.0.0.2"], "127.0.0.2"),
        (["0.0.0.0"], "127.0.0.1"),
        (["::1"], "[::1]"),
        (["::"], "[::1]"),
        (["::", "both"], "127.0.0.1"),
        (["::ffff:127.0.0.1", "both"], "127.0.0.1"),
    ],
)
def test_one_call_starts_a_silent_server_and_gives_its_address(api, bound, host):
    result = spawn_and_wait(api, sys.executable, "-c", SILENT_SERVER, *bound)
    assert (result.reason, result.text) == (pb.REASON_LISTENING, "")
    [port] = result.ports
    assert port.address == f"{host}:{port.port}"
    assert answer_from(port.address) == str(port.port)


def test_node_listening_on_its_default_address(api):
    script = 'require("net").createServer((client) => client.end("node")).listen(0)'
    [port] = spawn_and_wait(api, need("node"), "-e", script, mode=session_pb2.MODE_PIPES).ports
    assert answer_from(port.address) == "node"


@pytest.mark.parametrize(
    "script",
    [
        f"sh -c {shlex.quote(SERVE + '; :')}; :",
        f"(setsid {SERVE} &); read x",
        f"(for i in $(seq 600); do sleep 100 & done; ({SERVE}; :) & wait); :",
    ],
    ids=["grandchild", "daemon", "in a crowd"],
)
def test_any_descendant_counts(api, script):
    [port] = spawn_and_wait(api, "sh", "-c", script).ports
    assert answer_from(port.address) == str(port.port)


def test_other_sockets_and_other_sessions_do_not_count(api):
    [theirs] = spawn_and_wait(api, "sh", "-c", SERVE).ports
    script = f"""
import socket
connected = socket.create_connection(("127.0.0.1", {theirs.port}))
bound = socket.socket(); bound.bind(("127.0.0.1", 0))
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("127.0.0.1", 0))
unix = socket.socket(socket.AF_UNIX); unix.bind(""); unix.listen()
input()
bound.listen(); input()
"""
    session_id = api.prompt(sys.executable, "-c", script)
    result = api.wait(session_id, listening=True, timeout=seconds(0.05))
    assert (result.reason, list(result.ports)) == (pb.REASON_WAIT_EXPIRED, [])
    result = api.type(session_id, "\n", listening=True)
    assert result.reason == pb.REASON_LISTENING
    assert len(result.ports) == 1
    assert result.ports[0].port != theirs.port


def test_ports_come_with_any_reason_but_only_if_asked_for(api):
    script = """
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(70)]
print("up", *sorted(server.getsockname()[1] for server in servers)); input()
"""
    session_id = api.prompt(sys.executable, "-c", script)
    assert not api.wait(session_id, pattern="up").ports
    result = api.wait(session_id, pattern="up.*", listening=True)
    assert result.reason == pb.REASON_MATCH
    assert [str(each.port) for each in result.ports] == result.line.split()[1:][: limits.PORTS]


def test_a_server_that_fails_ends_the_wait_with_its_output(api):
    result = spawn_and_wait(api, "sh", "-c", "echo address in use; exit 1")
    assert (result.reason, result.text) == (pb.REASON_EXIT, "address in use\n")
    assert not result.ports


def test_the_next_server_finds_the_port(serve):
    server = serve()
    first = spawn_and_wait(server.api(), "sh", "-c", SERVE)
    again = server.restart().api().wait(first.session.id, listening=True)
    assert (again.reason, again.ports) == (pb.REASON_LISTENING, first.ports)
