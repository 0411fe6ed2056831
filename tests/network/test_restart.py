"""The network of a session that outlives its server."""

import signal
import socket

import pytest

from ptyrpc.protocol.network import NETWORK_SOCKET_FILE
from tests.harness import eventually
from tests.network.support import CONFIG, WEB_SERVER, free_port, run, start
from tests.network.test_ports import address_of, answers, start_hasher


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_gets_out_without_a_server_and_the_next_one_resumes(serve, origin, stop):
    server = serve(f'[server]\non_stop = "keep"\n{CONFIG}')
    api = server.api()
    ended = run(api, "curl -s http://denied.test:1/").session.id
    ports = [free_port(), origin.port]
    hashers = [start_hasher(api, port) for port in ports]
    addresses = [address_of(api, hasher) for hasher in hashers]
    session_id = api.sh(
        "curl -s http://denied.test:2/; echo ready; until [ -e down ]; do sleep .02; done;"
        f"curl -s -m 0.5 {origin.url('/abandoned')}; echo status $?;"
        f"touch tried; curl -s {origin.url()}",
        sandbox="workspace",
    )
    api.expect(session_id, "ready")

    server.stop(stop)
    (server.project / "down").touch()
    eventually((server.project / "tried").exists)
    assert not origin.requests
    assert not any(map(answers, addresses))

    api = server.start().api()
    assert all(map(answers, addresses))
    assert [address_of(api, hasher) for hasher in hashers] == addresses
    result = api.finish(session_id)
    assert result.text.endswith("status 28\nhello\n")
    assert origin.request_lines == ["GET /hello HTTP/1.1"]
    kept = [*api.Get(id=ended).session.refused_connections, *result.session.refused_connections]
    assert [each.destination for each in kept] == ["denied.test:1", "denied.test:2"]


def test_a_match_waits_for_the_ports_of_a_network_that_is_still_starting(serve, origin):
    server = serve()
    api = server.api()
    session_id = start(api, f"echo up; {WEB_SERVER} {origin.port}")
    address_of(api, session_id)
    server.crash()
    # A keeper lends its network to one server at a time, so this keeps the next one waiting.
    with socket.socket(socket.AF_UNIX) as borrower:
        borrower.connect(str(server.state_dir / "sessions" / session_id / NETWORK_SOCKET_FILE))
        api = server.start().api()
        call = api.Wait.future(id=session_id, position=0, wait={"pattern": "up"})
        eventually(lambda: call.done() or api.GetServerInfo().usage.streams)
    assert [each.port for each in call.result().result.ports] == [origin.port]


def test_damaged_files_cost_only_what_they_held(serve, origin):
    server = serve()
    hasher = start_hasher(server.api(), origin.port)
    address_of(server.api(), hasher)
    server.crash()
    for name in ("ports.json", "refused.json"):
        (server.state_dir / "sessions" / hasher / name).write_bytes(b'{"1": \xff')
    api = server.start().api()
    assert answers(address_of(api, hasher))
    assert not api.Get(id=hasher).session.refused_connections
