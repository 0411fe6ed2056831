"""The server's side of the connection, against a keeper from an earlier or a later release."""

import asyncio
import socket

import pytest

from ptyrpc.errors import Refusal
from ptyrpc.protocol import messages
from ptyrpc.sessions.keeper_client import KeeperClient, expect
from tests.protocol.peers import message, receive

# This is the one request that a version 1 keeper may not know.
PAUSE = messages.PauseOutput(0.5)


class FakeKeeper:
    def __init__(self, connection):
        connection.settimeout(60)
        self.connection = connection
        self.requests = connection.makefile("rb")
        self.reports = []
        self.client = KeeperClient(self.reports.append)

    async def greet(self, version):
        state = {"rows": 24, "columns": 80}
        fields = {"extent": [0, 0, 0, False], "line": [b"", False], "receipts": b""}
        self.connection.sendall(message(0, "Hello", version=version, state=state, **fields))
        await self.client.greeting

    async def next_request(self):
        call, request = await asyncio.to_thread(receive, self.requests)
        return call, request["type"]

    def close(self):
        self.requests.close()
        self.connection.close()


@pytest.fixture
async def keeper():
    servers_end, keepers_end = socket.socketpair()
    fake = FakeKeeper(keepers_end)
    await fake.client.open(servers_end)
    yield fake
    fake.close()
    await fake.client.lost


async def reason_of(answer):
    with pytest.raises(Refusal) as caught:
        expect(await answer, messages.Done)
    return caught.value.reason


async def test_an_old_keeper_is_sent_only_what_it_knows(keeper):
    keeper.client.send(PAUSE)
    early_answer = keeper.client.call(PAUSE)
    await keeper.greet(version=1)
    keeper.client.send(PAUSE)
    assert await reason_of(early_answer) == "SESSION_TOO_OLD"
    assert await reason_of(keeper.client.call(PAUSE)) == "SESSION_TOO_OLD"
    keeper.client.send(messages.Signal(2))
    assert await keeper.next_request() == (0, "Signal")


@pytest.mark.parametrize("version", [messages.VERSION, messages.VERSION + 1])
async def test_a_new_request_waits_for_the_version_and_is_then_sent(keeper, version):
    answer = keeper.client.call(PAUSE)
    await keeper.greet(version)
    call, tag = await keeper.next_request()
    keeper.connection.sendall(message(call, "Done"))
    assert (tag, await answer) == ("Rest", messages.Done())
    keeper.client.send(PAUSE)
    assert await keeper.next_request() == (0, "Rest")


async def test_a_call_that_waits_for_the_version_ends_with_the_keeper(keeper):
    answer = keeper.client.call(PAUSE)
    keeper.close()
    assert await reason_of(answer) == "NOT_RUNNING"


async def test_what_a_newer_keeper_adds_does_not_break_the_connection(keeper):
    await keeper.greet(messages.VERSION + 1)
    answers = [keeper.client.call(messages.Signal(2)) for _ in range(3)]
    first, second, third = [(await keeper.next_request())[0] for _ in answers]
    keeper.connection.sendall(
        message(0, "ANewReport")
        + message(first, "ANewAnswer")
        + message(second, "Failed", reason="A_NEW_REASON", message="why")
        + message(third, "Done", a_new_field=1)
    )
    assert [await reason_of(answer) for answer in answers[:2]] == ["INTERNAL", "INTERNAL"]
    assert await answers[2] == messages.Done()
    assert [type(report) for report in keeper.reports] == [messages.Hello]
