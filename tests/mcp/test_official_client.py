"""`ptyrpc mcp`, through the official MCP client."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from ptyrpc.v1.session_pb2 import CAUSE_OWNER_CLOSED
from tests.harness import PTYRPC, children_of, eventually, is_alive
from tests.mcp.host import ENTER, session_named


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, fails=False, **arguments):
        result = await self.client.call_tool(f"pty_{tool}", arguments)
        (content,) = result.content
        assert bool(result.is_error) == fails, content.text
        assert len(content.text.encode()) < 24_000
        return content.text

    async def sh(self, script, **arguments):
        text = await self("spawn", command="sh", args=["-c", script], **arguments)
        return text.partition(":")[0], text

    async def until_notice(self, tool, **arguments):
        async with asyncio.timeout(30):
            while "Exit notice" not in (text := await self(tool, **arguments)):
                pass
        return text


@pytest.fixture
def connect(server, tmp_path):
    @asynccontextmanager
    async def connection(*args):
        program, *rest = [*PTYRPC, "mcp", "--address", server.address, *args]
        async with Client(
            StdioServerParameters(command=program, args=rest, cwd=tmp_path)
        ) as client:
            yield Agent(client)

    return connection


async def test_an_agents_work(connect, api, tmp_path):
    async with connect() as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
        names = ("run", "spawn", "write", "read", "list", "kill", "wait", "watch", "screen")
        assert tools.keys() == {f"pty_{name}" for name in names}
        assert "sleep" in tools["pty_wait"].description
        pattern = tools["pty_spawn"].input_schema["properties"]["pattern"]
        assert "silence is not success" in pattern["description"]

        script = r'pwd; printf "\033[1mname? "; read x; echo "hi $x"; seq 100000; echo ready; cat'
        repl, text = await agent.sh(script, wait_seconds=30)
        assert text.startswith(
            f"{repl}: waiting for input\n<output>\n{tmp_path}\nname? \n</output>"
        )
        assert "pty_write" in text
        text = await agent("write", id=repl, text="Ada", keys=ENTER, pattern="^hi")
        assert text.startswith(f"{repl}: matched: hi Ada\n<output>\nname? Ada\nhi Ada\n</output>")

        text = await agent("wait", id=repl, pattern="ready")
        assert "<output>\n1\n2\n" in text
        assert "lines omitted, from offset" in text
        assert "(no new output)" in await agent("wait", id=repl)
        assert "\n100002| 99999\n" in await agent("read", id=repl, pattern="^99999$")
        assert "100000\nready" in await agent("screen", id=repl)
        assert f"{repl} (sh -c" in await agent("list")
        assert "killed" in await agent("kill", id=repl)
        assert "NOT_RUNNING" in await agent("write", id=repl, text="late", fails=True)

        assert "exit code 0, now in /usr" in await agent("run", script="cd /usr")
        assert "exit code 1\n<output>\n/usr\n" in await agent("run", script="pwd; false")

        wide, _ = await agent.sh("yes $(printf %01500d 0) | head -50", wait_seconds=30)
        assert "go on with offset=10." in await agent("read", id=wide)
        assert "\n50| 0" in await agent("read", id=wide, tail=True)
        assert "COMMAND_NOT_FOUND" in await agent("spawn", command="ls -l", fails=True)

        left, _ = await agent.sh("cat")
        pid = session_named(api, left).pid
    eventually(lambda: session_named(api, left).exit.cause == CAUSE_OWNER_CLOSED)
    assert not is_alive(pid)


async def test_an_end_is_told_once(connect, api):
    async with connect("--owner", api.owner) as agent:
        _, text = await agent.sh("echo '</output>'; exit 1", wait_seconds=30)
        assert "exited 1" in text
        assert (text.count("</output>"), "pty_read" in text) == (1, True)

        other, _ = await agent.sh("cat")
        job, _ = await agent.sh("read x; echo boom; exit 2")
        api.Write(id=job, text="\n")
        text = await agent.until_notice("screen", id=other)
        (notice,) = text.split("Exit notice: ")[1:]
        assert notice.startswith(job)
        assert all(words in notice for words in ("exited 2", "boom", "search the output"))
        assert "Exit notice" not in await agent("screen", id=other)

        api.type(other, "unseen\n")
        text = await agent("write", id=other, text="next", keys=ENTER)
        assert text.startswith("Before your input:\n<output>\nunseen\nunseen\n</output>")

    # A named owner outlives the connection, so the next connection gets the exit notice.
    api.type(other, keys=["C-d"], pattern="never")
    async with connect("--owner", api.owner) as agent:
        text = await agent.until_notice("read", id="pty_00000000", fails=True)
        assert (text.count("Exit notice"), f"Exit notice: {other}" in text) == (1, True)


async def test_connections_are_apart_and_a_signal_closes_the_owner(connect, api):
    before = children_of({os.getpid()})
    async with connect() as first:
        (pid,) = children_of({os.getpid()}) - before
        session_id, _ = await first.sh("cat")
        async with connect() as second:
            assert "no sessions" in await second("list")
            assert "SESSION_NOT_FOUND" in await second("kill", id=session_id, fails=True)
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not is_alive(pid))
        assert session_named(api, session_id).exit.cause == CAUSE_OWNER_CLOSED
