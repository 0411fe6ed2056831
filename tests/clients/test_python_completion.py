"""`run_to_end` under the interruptions that only Python has. The shared suite tests the rest."""

import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest

from ptyrpc.client import AsyncClient, Client, InvalidArgumentError, Mode, PtyrpcError
from tests.clients.lossy_proxy import LossyProxy
from tests.clients.sdk_suite.fixtures import await_streams
from tests.harness import eventually

# The client is never closed, so it is the call itself that has to remove the session.
INTERRUPTED = """
import signal, sys
from ptyrpc.client import Client

def interrupt(*_):
    print("interrupted", flush=True)
    raise KeyboardInterrupt

signal.signal(signal.SIGINT, interrupt)
Client(sys.argv[1], owner=sys.argv[2]).run_to_end("sleep", "99")
"""


@pytest.fixture
def proxy(server):
    with closing(LossyProxy({"": server})) as proxy:
        yield proxy


def test_an_unspecified_mode_is_pipes_as_in_the_other_sdks(server, api):
    with Client(server.address, owner=api.owner) as client:
        assert client.run_to_end("echo", mode=Mode.MODE_UNSPECIFIED).stdout == b"\n"


def test_threads_share_a_blocking_client(server, api):
    texts = [letter * 200_000 for letter in "aé😀"]
    with Client(server.address, owner=api.owner) as client, ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda text: client.run_to_end("cat", input=text), texts)
        assert [done.stdout.decode() for done in results] == texts
        assert api.ids() == []


@pytest.mark.parametrize("during", ["Spawn", "Watch"])
def test_ctrl_c_leaves_no_session(proxy, api, during):
    replies = proxy.hold_replies("Spawn")
    if during == "Watch":
        replies.set()
    command = [sys.executable, "-c", INTERRUPTED, proxy.address, api.owner]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        eventually(lambda: proxy.count(during) and api.ids())
        program.send_signal(signal.SIGINT)
        assert program.stdout.readline() == b"interrupted\n"
        replies.set()
        assert program.stderr.read().endswith(b"KeyboardInterrupt\n")
    assert api.ids() == []


def test_a_cancel_scope_that_cancels_again_and_again_leaves_no_session(proxy, api):
    async def main():
        replies = proxy.hold_replies("Spawn")
        async with AsyncClient(proxy.address, owner=api.owner) as client:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(client.run_to_end, "sleep", "99")
                await asyncio.to_thread(eventually, api.ids)
                tasks.cancel_scope.cancel()
            replies.set()
            await asyncio.to_thread(eventually, lambda: not api.ids())

    asyncio.run(main())


def test_closing_fails_a_call_in_another_thread(server, api):
    with ThreadPoolExecutor(1) as threads, Client(server.address, owner=api.owner) as client:
        call = threads.submit(client.run_to_end, "sleep", "99")
        await_streams(api, 1)
    with pytest.raises(PtyrpcError, match="the client has been closed"):
        call.result()
    assert api.ids() == []


def test_closing_removes_a_session_that_an_outage_left(proxy, server, api):
    with Client(proxy.address, owner=api.owner, retry_for=0) as client:
        proxy.replace_at("Kill", server)
        assert [client.run_to_end("true").session.id] == api.ids()
    assert api.ids() == []


@pytest.mark.parametrize("bad", [{"input": 42}, {"input": "\udc80"}, {"max_output_bytes": -1}])
def test_a_bad_argument_is_named_and_starts_nothing(server, api, bad):
    with Client(server.address, owner=api.owner) as client:
        with pytest.raises(InvalidArgumentError) as caught:
            client.run_to_end("cat", **bad)
        assert ([caught.value.metadata["field"]], api.ids()) == (list(bad), [])
