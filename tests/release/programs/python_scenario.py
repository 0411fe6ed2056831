"""A user's program for the Python SDK: `python_scenario.py blocking` or `... async`.

It takes the server's address and the owner from the environment, and fails on a wrong result. Last
it prints the directory that it imported the SDK from.
"""

import asyncio
import sys

import ptyrpc
from ptyrpc.client import (
    AsyncClient,
    Cause,
    Client,
    Decision,
    ErrorReason,
    Outcome,
    PermissionDeniedError,
    Reason,
    Status,
    Until,
)

GREETER = 'printf "Name? "; read name; echo "Hello, $name"; cat'


class InThreads:
    """Makes a blocking client's methods awaitable, so that one scenario serves both clients."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        method = getattr(self._client, name)

        async def stream(*args, **options):
            events = method(*args, **options)
            while (event := await asyncio.to_thread(next, events, None)) is not None:
                yield event

        async def call(*args, **options):
            return await asyncio.to_thread(method, *args, **options)

        return stream if name in ("watch", "watch_asks", "notices") else call


async def hold_a_conversation(client):
    started = await client.spawn("sh", "-c", GREETER, wait=Until(input_wanted=True))
    session_id, prompt = started.session.id, started.result
    assert (prompt.reason, prompt.text) == (Reason.REASON_INPUT_WANTED, "Name? "), prompt

    answer = await client.write(session_id, "Ada", keys="Enter", wait=Until(pattern=r"lo, (\w+)"))
    assert answer.result.groups == ["Ada"], answer
    await client.wait(session_id, Until(input_wanted=True))
    [found] = (await client.read(session_id, pattern="^hello", ignore_case=True)).lines
    assert (found.number, found.text) == (2, "Hello, Ada"), found
    await client.resize(session_id, rows=3, columns=50)
    screen = await client.screen(session_id)
    assert screen.lines == ["Name? Ada", "Hello, Ada", ""], screen
    [listed] = await client.list(statuses=[Status.STATUS_RUNNING])
    assert (listed.id, listed.size.columns) == (session_id, 50), listed

    output = b""
    async for event in client.watch(session_id, pattern="Hello"):
        output += event.output.data
        if event.HasField("match"):
            assert (await client.kill(session_id)).outcome == Outcome.OUTCOME_KILLED
    assert output == b"Name? Ada\r\nHello, Ada\r\n", output
    assert event.exit.session.exit.cause == Cause.CAUSE_KILL, event


async def take_notices(client):
    """Each new stream begins with the oldest notice that has not been acknowledged."""
    for word in ("first", "second"):
        started = await client.spawn("sh", "-c", f"echo {word}; exit 3", notify_on_exit=True)
        notice = await anext(client.notices())
        assert (notice.session.id, notice.session.exit.code) == (started.session.id, 3), notice
        assert notice.last_line == word, notice
        await client.acknowledge(notice.session.id)


async def be_refused(client):
    [error] = await asyncio.gather(client.spawn("rm", "nothing"), return_exceptions=True)
    assert isinstance(error, PermissionDeniedError), error
    assert error.reason == ErrorReason.BLOCKED, error


async def answer_an_ask(client):
    held = asyncio.create_task(client.spawn("echo", "please", wait=Until()))
    ask = (await anext(client.watch_asks())).ask
    assert (ask.action, ask.resources) == ("spawn", ["echo please"]), ask
    await client.answer_ask(ask.id, Decision.DECISION_ONCE)
    assert (await held).result.text == "please\n"


async def main(kind):
    if kind == "async":
        client = AsyncClient(auto_acknowledge=False)
    else:
        client = InThreads(Client(auto_acknowledge=False))
    try:
        for step in (hold_a_conversation, take_notices, be_refused, answer_an_ask):
            await step(client)
        await client.close_owner()
        assert await client.list() == []
    finally:
        await client.close()


asyncio.run(main(sys.argv[1]))
print(ptyrpc.__path__[0])
