"""The SDK's settings, errors and notices, and the calls that the scenario leaves out."""

import asyncio
import hashlib
import inspect
import math
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from ptyrpc.client import (
    AsyncClient,
    Client,
    ConfigError,
    Decision,
    FailedPreconditionError,
    InvalidArgumentError,
    Mode,
    NotFoundError,
    PermissionDeniedError,
    PtyrpcError,
    Reason,
    UnauthenticatedError,
    UnavailableError,
    Until,
)
from tests.certificates import Authority
from tests.harness import eventually, need

ASK_ALWAYS = '[permissions]\nrules = [{ action = "spawn", resource = "*", effect = "ask" }]'
ADMIN = f"""
[[principals]]
name = "boss"
token_sha256 = "{hashlib.sha256(b"secret").hexdigest()}"
roles = ["admin"]
"""


@pytest.fixture
def client(server, api):
    with Client(server.address, owner=api.owner) as connected:
        yield connected


def first_notice(api):
    """The oldest notice's session id, or None if there was no notice."""
    marker = api.run("true", notify_on_exit=True).session.id
    notices = api.Watch(notices=True)
    session_id = next(notices).exit.session.id
    notices.cancel()
    api.Acknowledge(ids=[marker])
    return None if session_id == marker else session_id


def test_both_clients_have_the_same_methods():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(f) for name, f in found if not name.startswith("_")}

    blocking, asynchronous = methods(Client), methods(AsyncClient)
    # Only this method's result differs, since it is a context manager of each client's own kind.
    assert blocking.pop("take_control").parameters == asynchronous.pop("take_control").parameters
    assert blocking == asynchronous


def test_settings_come_from_the_environment(serve, monkeypatch):
    server = serve(ADMIN)
    monkeypatch.setenv("PTYRPC_ADDRESS", server.address)
    monkeypatch.setenv("PTYRPC_OWNER", "from-env")
    monkeypatch.setenv("PTYRPC_TOKEN", "secret\n")
    with Client() as client:
        session = client.spawn("echo", "a b").session
        assert (session.principal, session.owner) == ("boss", "from-env")
        assert session.description == "echo 'a b'"
        with Client(token="wrong") as stranger, pytest.raises(UnauthenticatedError):
            stranger.list()
        client.wait(session.id)
        assert client.drain(timeout=0.1) == 0
    assert server.process.wait(30) == 0


def test_tls_is_not_used_on_a_unix_socket(server, monkeypatch, tmp_path):
    monkeypatch.setenv("PTYRPC_TLS", "1")
    (tmp_path / "ca").write_bytes(Authority().pem)
    with Client(server.address, tls_ca=tmp_path / "ca", retry_for=0) as client:
        assert client.server_info().principal == "local"


def test_mutual_tls(make_server, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:agent.test"
    command = [need("openssl"), *request.split(), names, "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    config = f"""
        [tls]
        cert = "{cert}"
        key = "{key}"
        client_ca = "{cert}"
        [[principals]]
        name = "agent"
        certificate_names = ["agent.test"]
    """
    address = make_server(config, listen="127.0.0.1:0").start().address
    monkeypatch.setenv("PTYRPC_TLS_CERT", str(cert))
    monkeypatch.setenv("PTYRPC_TLS_KEY", str(key))
    with Client(address, tls_ca=cert) as client:
        assert client.server_info().principal == "agent"
    with Client(address, retry_for=0) as client, pytest.raises(UnavailableError):
        client.server_info()
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))  # This makes it one of the system's root CAs.
    with Client(address, tls=True) as client:
        assert client.server_info().principal == "agent"


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("ADDRESS", "http://127.0.0.1:7777", "not an address"),
        ("ADDRESS", "/run/ptyrpc.sock", "use unix:PATH"),
        ("OWNER", "zoë", "PTYRPC_OWNER"),
        ("TOKEN", "a\nb", "PTYRPC_TOKEN"),
        ("TLS", "maybe", "1 or 0"),
        ("TLS_CA", "/no/such/file", "No such file"),
        ("TLS_CA", "/dev/null", "no certificate"),
    ],
)
def test_bad_settings_are_named(monkeypatch, variable, value, words):
    monkeypatch.setenv(f"PTYRPC_{variable}", value)
    with pytest.raises(ConfigError, match=words):
        Client()


def test_errors_are_typed(client):
    with pytest.raises(FailedPreconditionError) as caught:
        client.spawn("no-such-program")
    assert caught.value.code == grpc.StatusCode.FAILED_PRECONDITION
    assert caught.value.reason == "COMMAND_NOT_FOUND"
    with pytest.raises(NotFoundError):
        next(client.watch("pty_00000000"))
    for field, call in {
        "title": lambda: client.spawn("true", title="x" * 501),
        "args": lambda: client.spawn("echo", "\udcff"),
        "command": lambda: client.spawn(["echo", "a"]),
        "limit": lambda: client.read("pty_00000000", limit=2**40),
        "timeout": lambda: client.wait("pty_00000000", Until(timeout=math.nan)),
    }.items():
        with pytest.raises(InvalidArgumentError) as caught:
            call()
        assert caught.value.metadata == {"field": field}


def test_a_long_command_line_still_makes_a_description(client):
    assert len(client.spawn("echo", "x" * 5000).session.description) == 2000


def test_a_timeout_of_zero_does_not_wait_for_the_default(client, api):
    session_id = api.sh("sleep 20")
    assert client.wait(session_id, Until(timeout=0)).reason == Reason.REASON_WAIT_EXPIRED


def test_resize_screen_and_signal(client, api):
    session_id = api.prompt("sh", "-c", "read x; stty size; cat")
    assert client.resize(session_id, rows=7, columns=33).size.rows == 7
    client.write(session_id, b"\n", wait=Until(literals="7 33"))
    assert client.screen(session_id).lines[1] == "7 33"
    client.signal(session_id, "TERM")
    assert client.wait(session_id).session.exit.signal == "SIGTERM"


def test_list_gathers_every_page(serve):
    with Client(serve("[limits]\nsessions_per_owner = 200").address) as client:
        ids = [client.spawn("true", wait=Until()).session.id for _ in range(101)]
        assert [session.id for session in client.list()] == ids


@pytest.mark.parametrize(
    "look",
    [
        Client.wait,
        Client.get,
        Client.read,
        Client.kill,
        lambda client, session_id: client.list(),
        lambda client, session_id: list(client.watch(session_id)),
        lambda client, session_id: next(client.notices()),
    ],
)
def test_an_end_is_acknowledged_by_whatever_call_tells_it(client, server, api, look):
    session_id = api.run("exit 3", notify_on_exit=True).session.id
    with Client(server.address, owner=api.owner, auto_acknowledge=False) as onlooker:
        look(onlooker, session_id)
    assert first_notice(api) == session_id
    look(client, session_id)
    assert first_notice(api) is None


def test_a_spawn_that_does_not_wait_leaves_the_notice(client, api):
    session_id = client.spawn("true", notify_on_exit=True, request_id="same").session.id
    api.finish(session_id)
    assert client.spawn("true", notify_on_exit=True, request_id="same").session.HasField("exit")
    assert next(client.notices()).session.id == session_id


async def test_only_notices_that_were_taken_are_acknowledged(server, api):
    first, second = (api.run("true", notify_on_exit=True).session.id for _ in range(2))
    async with AsyncClient(server.address, owner=api.owner) as client:
        async for notice in client.notices():
            assert notice.session.id == first
            break
    assert first_notice(api) == second


async def test_cancelling_and_closing_free_the_servers_streams(serve):
    server = serve()
    api = server.api()
    session_id = api.sh("echo up; cat")
    client = AsyncClient(server.address)
    waiting = asyncio.create_task(client.wait(session_id))
    events = client.watch(session_id)
    await anext(events)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(events), 0.05)
    await client.close()
    with pytest.raises(PtyrpcError, match="has been closed"):
        await waiting
    eventually(lambda: api.GetServerInfo().usage.streams == 0)


def test_an_approver_answers_and_revokes(serve):
    server = serve(ASK_ALWAYS)
    with ThreadPoolExecutor() as pool, Client(server.address) as client:
        events = client.watch_asks()
        held = pool.submit(client.spawn, "echo", "a")
        lost = next(events).ask
        server.restart()
        assert next(events).ended_id == lost.id
        ask = next(events).ask
        assert client.list_asks() == [ask]
        client.answer_ask(ask.id, Decision.DECISION_REJECT, message="say b")
        with pytest.raises(PermissionDeniedError, match="say b"):
            held.result()
        assert next(events).ended_id == ask.id

        held = pool.submit(client.spawn, "echo", "b")
        stored = client.answer_ask(next(events).ask.id, Decision.DECISION_ALWAYS, save="echo *")
        assert held.result().session.args == ["b"]
        assert (client.list_approvals(), stored.resources) == ([stored], ["echo *"])
        assert [client.revoke_approval(stored.id) for _ in range(2)] == [True, False]


def test_the_blocking_client_runs_scripts_feeds_stdin_and_waits_for_the_first(client):
    shell = client.spawn(shell=True).session.id
    result = client.run(shell, "cd /; echo a; (exit 3)")
    assert (result.text, result.command.exit_code, result.command.workdir) == ("a\n", 3, "/")
    assert client.list_commands(shell) == [result.command]
    counter = client.spawn("wc", "-c", mode=Mode.MODE_PIPES, stdin=True).session.id
    assert client.feed(counter, b"\0" * 300_000, close_stdin=True)
    first = client.wait_any([shell, counter])
    assert (first.session.id, first.text) == (counter, "300000\n")
    assert not client.feed(counter, b"late")


def test_the_blocking_client_takes_control_and_hears_of_its_end(serve):
    server = serve()
    with Client(server.address) as client:
        session_id = client.spawn("cat").session.id
        with client.take_control(session_id) as control:
            assert control.session.controller == "local"
            with pytest.raises(TimeoutError):
                control.ended(timeout=0.01)
            client.resize(session_id, rows=9, columns=9, control_token=control.token)
        assert (control.ended(), client.get(session_id).size.rows) == (None, 40)

        with client.take_control(session_id) as control:
            server.restart()
            with pytest.raises(UnavailableError):
                control.ended()
        with client.take_control(session_id) as control:
            client.kill(session_id)
            assert control.ended() is None
