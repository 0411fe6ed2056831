"""The scenario that every SDK passes, once blocking and once with asyncio."""

import pytest

from ptyrpc.client import (
    AsyncClient,
    Client,
    ErrorReason,
    Outcome,
    PermissionDeniedError,
    Reason,
    Status,
    Until,
)

RULES = """
[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "spawn", resource = "rm *", effect = "deny" },
]
"""
SCRIPT = 'printf "name? "; read name; echo "hello $name"; seq 50; read go; echo done; read more'
OUTPUT = "name? Ada\nhello Ada\n" + "".join(f"{n}\n" for n in range(1, 51)) + "go\ndone\n"
PROMPT = Until(input_wanted=True)


def check_events(events):
    kinds = [event.WhichOneof("event") for event in events]
    assert (kinds.count("match"), kinds[-1]) == (1, "exit")
    assert b"".join(event.output.data for event in events) == OUTPUT.replace("\n", "\r\n").encode()
    assert events[-1].exit.session.status == Status.STATUS_KILLED


def test_blocking(serve):
    server = serve(RULES)
    with Client(server.address, owner="scenario") as client:
        started = client.spawn("sh", "-c", SCRIPT, wait=PROMPT)
        session_id = started.session.id
        assert (started.result.reason, started.result.text) == (
            Reason.REASON_INPUT_WANTED,
            "name? ",
        )
        assert "hello Ada" in client.write(session_id, "Ada", keys="Enter", wait=PROMPT).result.text
        found = client.read(session_id, pattern="^4[89]$")
        assert [(line.number, line.text) for line in found.lines] == [(50, "48"), (51, "49")]
        with pytest.raises(PermissionDeniedError) as refusal:
            client.spawn("rm", "nothing")
        assert refusal.value.reason == ErrorReason.BLOCKED

        events = []
        for event in client.watch(session_id, pattern="hello"):
            events.append(event)
            if event.HasField("match"):
                server.restart()
                client.write(session_id, "go\n", wait=PROMPT)
                assert client.kill(session_id).outcome == Outcome.OUTCOME_KILLED
        check_events(events)


async def test_asyncio(serve):
    server = serve(RULES)
    async with AsyncClient(server.address, owner="scenario") as client:
        started = await client.spawn("sh", "-c", SCRIPT, wait=PROMPT)
        session_id = started.session.id
        assert (started.result.reason, started.result.text) == (
            Reason.REASON_INPUT_WANTED,
            "name? ",
        )
        answered = await client.write(session_id, "Ada", keys="Enter", wait=PROMPT)
        assert "hello Ada" in answered.result.text
        found = await client.read(session_id, pattern="^4[89]$")
        assert [(line.number, line.text) for line in found.lines] == [(50, "48"), (51, "49")]
        with pytest.raises(PermissionDeniedError) as refusal:
            await client.spawn("rm", "nothing")
        assert refusal.value.reason == ErrorReason.BLOCKED

        events = []
        async for event in client.watch(session_id, pattern="hello"):
            events.append(event)
            if event.HasField("match"):
                server.restart()
                await client.write(session_id, "go\n", wait=PROMPT)
                assert (await client.kill(session_id)).outcome == Outcome.OUTCOME_KILLED
        check_events(events)
