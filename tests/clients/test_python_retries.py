"""What the SDK does when a connection breaks, with the break made at a chosen call."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest

from ptyrpc.client import (
    AsyncClient,
    Client,
    NotFoundError,
    Outcome,
    PtyrpcError,
    Reason,
    UnavailableError,
    Until,
)
from tests.harness import METHODS, eventually

PROMPT = Until(input_wanted=True)


class Proxy(grpc.GenericRpcHandler):
    """Passes calls to a real server, records their metadata, and can drop replies."""

    def __init__(self, server):
        self._channel = server.channel()
        self.calls = []
        # `lose` counts, for each method, how many more calls are to fail. A unary call loses its
        # reply, and a stream is cut after `passed` messages.
        self.lose, self.passed = Counter(), 0
        self.blocked = set()  # Calls of these methods never reach the server.
        self.on_cut = lambda: None
        self.front = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"unix:{server.root}/proxy"
        self.front.add_insecure_port(self.address)
        self.front.start()

    def nodes(self, method):
        return [metadata.get("ptyrpc-node") for name, metadata in self.calls if name == method]

    def service(self, details):
        path, name = details.method, details.method.rpartition("/")[2]
        metadata = [pair for pair in details.invocation_metadata if pair[0].startswith("ptyrpc")]
        self.calls.append((name, dict(metadata)))

        def cut(context):
            if self.lose[name] > 0:
                self.lose[name] -= 1
                self.on_cut()
                context.abort(grpc.StatusCode.UNAVAILABLE, "connection reset")

        def unary(request, context):
            if name in self.blocked:
                context.abort(grpc.StatusCode.UNAVAILABLE, "no healthy upstream")
            try:
                reply = self._channel.unary_unary(path)(request, metadata=metadata)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            cut(context)
            return reply

        def stream(request, context):
            replies = self._channel.unary_stream(path)(request, metadata=metadata)
            context.add_callback(replies.cancel)
            context.send_initial_metadata(replies.initial_metadata())
            for _ in range(self.passed if self.lose[name] else 0):
                yield next(replies)
            cut(context)
            yield from replies

        if METHODS[name].server_streaming:
            return grpc.unary_stream_rpc_method_handler(stream)
        return grpc.unary_unary_rpc_method_handler(unary)


@pytest.fixture
def behind_proxy():
    with ExitStack() as stack:

        def connect(server, owner):
            proxy = Proxy(server)
            stack.callback(lambda: proxy.front.stop(0).wait())
            return proxy, stack.enter_context(Client(proxy.address, owner=owner))

        yield connect


@pytest.fixture
def flaky(behind_proxy, server, api):
    return behind_proxy(server, api.owner)


def test_spawn_and_write_act_once_though_their_replies_are_lost(flaky, api):
    proxy, client = flaky
    proxy.lose.update(Spawn=2, Write=2)
    session_id = client.spawn("sh", "-c", "stty -echo; cat", wait=PROMPT).session.id
    client.write(session_id, "once\n", wait=PROMPT)
    assert (len(proxy.nodes("Spawn")), len(proxy.nodes("Write"))) == (3, 3)
    assert (api.ids(), api.lines(session_id)) == ([session_id], ["once"])


def test_a_signal_is_never_repeated(flaky, api):
    proxy, client = flaky
    proxy.lose.update(Signal=1)
    with pytest.raises(UnavailableError):
        client.signal(api.spawn("cat"), "WINCH")
    assert len(proxy.nodes("Signal")) == 1


def test_a_retried_cleanup_may_find_the_session_gone(flaky, api):
    proxy, client = flaky
    session_id = api.spawn("cat")
    proxy.lose.update(Kill=1)
    killed = client.kill(session_id, cleanup=True)
    assert (killed.session.id, killed.outcome) == (session_id, Outcome.OUTCOME_ALREADY_ENDED)
    with pytest.raises(NotFoundError):
        client.kill(session_id, cleanup=True)


def test_a_match_that_spans_the_break_is_found_and_no_byte_repeats(flaky, api):
    proxy, client = flaky
    session_id = api.prompt("sh", "-c", "stty -echo; printf rea; read x; echo dy")
    proxy.lose.update(Watch=1)
    proxy.passed, proxy.on_cut = 1, lambda: api.type(session_id, "\n")
    events = list(client.watch(session_id, pattern="^ready$"))
    assert [(e.output.position, e.output.data) for e in events[:2]] == [(0, b"rea"), (3, b"dy\r\n")]
    assert [event.WhichOneof("event") for event in events[2:]] == ["match", "exit"]


def test_from_now_keeps_its_start_across_a_break(flaky, api):
    proxy, client = flaky
    session_id = api.prompt("sh", "-c", "stty -echo; echo old; read x; echo new")
    proxy.lose.update(Watch=1)
    proxy.on_cut = lambda: api.type(session_id, "\n")
    events = client.watch(session_id, from_now=True)
    assert b"".join(event.output.data for event in events) == b"new\r\n"


def test_an_end_is_told_once_though_its_acknowledgement_failed(flaky, api):
    proxy, client = flaky
    first = api.run("exit 1", notify_on_exit=True).session.id
    second = api.run("exit 2", notify_on_exit=True).session.id
    proxy.blocked.add("Acknowledge")
    proxy.lose.update(Watch=1)
    proxy.passed = 1
    notices = client.notices()
    assert [next(notices).session.id, next(notices).session.id] == [first, second]
    proxy.blocked.clear()
    client.close()
    third = api.run("exit 3", notify_on_exit=True).session.id
    assert next(api.Watch(notices=True)).exit.session.id == third


def test_calls_name_their_node_from_before_the_first_spawn(behind_proxy, serve):
    proxy, client = behind_proxy(serve(args=["--node", "east.1"]), "me")
    session_id = client.spawn("true", notify_on_exit=True).session.id
    assert next(client.notices()).session.id == session_id
    client.list()
    client.close_owner()
    assert [(name, metadata.get("ptyrpc-node")) for name, metadata in proxy.calls] == [
        ("GetServerInfo", None),
        *((name, "east.1") for name in ("Spawn", "Watch", "Acknowledge", "List", "CloseOwner")),
    ]
    assert {metadata["ptyrpc-owner"] for _, metadata in proxy.calls} == {"me"}

    with pytest.raises(PtyrpcError) as caught:
        client.get("pty_00000000.west")
    assert (caught.value.reason, caught.value.metadata) == ("WRONG_NODE", {"node": "west"})
    assert (proxy.nodes("Get"), client.node) == (["west"], "east.1")


def test_a_wait_sits_out_a_crash(serve):
    server = serve()
    with Client(server.address) as client, ThreadPoolExecutor() as pool:
        session_id = client.spawn("sh", "-c", "read x; echo got $x").session.id
        waiting = pool.submit(client.wait, session_id, Until(pattern="got it"))
        eventually(lambda: client.server_info().usage.streams)
        server.restart().api().Write(id=session_id, text="it\n")
        assert waiting.result().reason == Reason.REASON_MATCH


async def test_retries_end(tmp_path):
    address = f"unix:{tmp_path}/nobody"
    with Client(address, retry_for=0.2) as client:
        for call in (client.list, lambda: next(client.watch("pty_00000000"))):
            with pytest.raises(UnavailableError, match=address):
                call()
    async with AsyncClient(address, retry_for=0.2) as client:
        for pending in (client.list(), anext(client.watch("pty_00000000"))):
            with pytest.raises(UnavailableError, match=address):
                await pending


def test_closing_fails_a_stream_in_another_thread(server, api):
    client = Client(server.address, owner=api.owner)
    events = client.watch(api.sh("echo up; cat"))
    next(events)
    threading.Thread(target=client.close).start()
    with pytest.raises(PtyrpcError, match="has been closed"):
        next(events)


def test_closing_fails_a_call_that_is_about_to_be_sent(server, monkeypatch):
    client = Client(server.address)
    find_method = client._method

    def find_method_and_close(name):
        method = find_method(name)
        client.close()  # Another thread can do this at any point.
        return method

    monkeypatch.setattr(client, "_method", find_method_and_close)
    with pytest.raises(PtyrpcError, match="has been closed"):
        client.server_info()
