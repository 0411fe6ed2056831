"""The release's clients work against today's server, and today's against the release's server.

Every test runs once in each direction.
"""

import asyncio
import json
import os
import subprocess
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from ptyrpc.client import Client, FailedPreconditionError
from ptyrpc.features import FEATURES
from ptyrpc.v1 import permission_service_pb2, pty_service_pb2, session_pb2, wait_pb2
from tests.access.configs import asks
from tests.clients.driving import Driver, environment, fails, run
from tests.durability.support import QUICK_HEARTBEAT, notices
from tests.harness import children_of, need
from tests.release.mcp_host import mcp_client
from tests.release.servers import keeper_package, package_of, serving
from tests.release.versions import NO_PYTHONPATH, TODAY

# The first test may have to download and compile the SDKs' dependencies.
pytestmark = [pytest.mark.xdist_group("release-clients"), pytest.mark.timeout(600)]

CONFIG = f"""
{QUICK_HEARTBEAT}
[permissions]
rules = [
  {{ action = "*", resource = "*", effect = "allow" }},
  {{ action = "spawn", resource = "rm *", effect = "deny" }},
  {{ action = "spawn", resource = "echo please", effect = "ask" }},
]
"""
GREETER = 'printf "Name? "; read name; echo "Hello, $name"; cat'
GREETING = "Name? Ada\r\nHello, Ada\r\n"
ONCE = permission_service_pb2.DECISION_ONCE


@pytest.fixture(scope="module", params=["released-clients", "released-server"])
def server(request, release):
    with serving(release if request.param == "released-server" else TODAY, CONFIG) as server:
        yield server


@pytest.fixture
def clients(server, release):
    """The version that the server is not."""
    return release if server.version == TODAY else TODAY


@pytest.fixture
def api(server):
    """The bare stubs, under the owner that the client under test uses too."""
    api = server.api(owner=f"test-{uuid.uuid4().hex[:8]}")
    yield api
    api.CloseOwner()


def test_the_server_and_its_keepers_are_of_one_version(server, api):
    [launcher] = children_of({server.process.pid})
    assert package_of(launcher) == server.version.package
    assert keeper_package(api, api.prompt("cat")) == server.version.package


def test_only_a_server_that_is_older_than_the_list_of_features_has_it_empty(server, api):
    features = api.GetServerInfo().features
    if "ptyrpc.v1.GetServerInfoResponse.features" in server.version.proto_fields:
        assert "features" in features
    else:
        assert (server.version.name, features) == ("release", [])


def test_todays_sdk_refuses_to_rely_on_a_feature_that_the_server_lacks(server, api):
    lacking = [name for name in FEATURES if name not in api.GetServerInfo().features]
    with Client(server.address) as client:
        client.require_features(*set(FEATURES).difference(lacking))
        for name in lacking:
            with pytest.raises(FailedPreconditionError, match="restart or upgrade") as caught:
                client.require_features(name)
            assert caught.value.reason == "SERVER_TOO_OLD"


@pytest.mark.parametrize("kind", ["blocking", "async"])
def test_python(server, api, clients, kind):
    settings = {"PTYRPC_ADDRESS": server.address, "PTYRPC_OWNER": api.owner}
    imported_from = clients.run_program("python_scenario.py", kind, **settings)
    assert Path(imported_from.strip()) == clients.package


def typescript_driver(version):
    node, directory = need("node"), version.typescript
    script = 'console.log(import.meta.resolve("ptyrpc"))'
    resolved = run(node, "--input-type=module", "--eval", script, cwd=directory)
    assert resolved.startswith(directory.resolve().as_uri())
    return [node, directory / "driver.mjs"]


def go_driver(version):
    resolved = run(need("go"), "list", "-m", "-f", "{{.Dir}}", cwd=version.go)
    assert version.go.samefile(resolved.strip())
    return [version.go / "driver"]


@pytest.fixture(params=[typescript_driver, go_driver], ids=["typescript", "go"])
def sdk(request, server, api, clients):
    options = {"address": server.address, "owner": api.owner}
    with closing(Driver(request.param(clients), options, {})) as driver:
        yield driver


def test_typescript_and_go(sdk, api):
    started = sdk.Spawn(command="sh", args=["-c", GREETER], wait={"input_wanted": True})
    session_id, prompt = started.session.id, started.result
    assert (prompt.reason, prompt.text) == (wait_pb2.REASON_INPUT_WANTED, "Name? ")
    answer = sdk.Write(id=session_id, text="Ada", keys=["Enter"], wait={"pattern": r"lo, (\w+)"})
    assert answer.result.groups == ["Ada"]
    sdk.Wait(id=session_id, wait={"input_wanted": True})
    [found] = sdk.Read(id=session_id, pattern="^hello", ignore_case=True).lines
    assert (found.number, found.text) == (2, "Hello, Ada")
    sdk.Resize(id=session_id, size={"rows": 3, "columns": 50})
    assert sdk.GetScreen(id=session_id).lines == ["Name? Ada", "Hello, Ada", ""]
    assert [(each.id, each.size.columns) for each in sdk.List().sessions] == [(session_id, 50)]
    watch = sdk.Watch(id=session_id)
    first = next(watch)
    assert sdk.Kill(id=session_id).outcome == pty_service_pb2.OUTCOME_KILLED
    *events, last = first, *watch
    assert b"".join(event.output.data for event in events) == GREETING.encode()
    assert last.exit.session.exit.cause == session_pb2.CAUSE_KILL

    told, discarded = (api.run("echo bye; exit 3", notify_on_exit=True).session for _ in range(2))
    stream = sdk.Watch(notices=True)
    notice = next(stream).exit
    assert (notice.session.id, notice.session.exit.code, notice.last_line) == (told.id, 3, "bye")
    stream.leave()
    assert [notice.session.id for notice in notices(api)] == [discarded.id]
    sdk.Acknowledge(ids=[discarded.id])
    assert notices(api) == []

    with fails("PERMISSION_DENIED", "BLOCKED"):
        sdk.Spawn(command="rm", args=["nothing"])

    held = sdk.begin("Spawn", command="echo", args=["please"], wait={})
    asks(api)
    [ask] = sdk.ListAsks().asks
    assert (ask.action, ask.resources) == ("spawn", ["echo please"])
    sdk.AnswerAsk(id=ask.id, decision=ONCE)
    assert held.result().result.text == "please\n"


@pytest.fixture
def start_command(server, api, clients):
    """Starts `ptyrpc` with these arguments, and ends it after the test if it is still running."""
    env = environment(PTYRPC_ADDRESS=server.address, PTYRPC_OWNER=api.owner, **NO_PYTHONPATH)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with ExitStack() as stack:

        def start(*args):
            process = subprocess.Popen([*clients.command_line, *args], env=env, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def printed_by(process, status=0):
    """Wait for the command to exit with this status, and return its stdout."""
    out, err = process.communicate(timeout=90)
    assert process.returncode == status, (out, err)
    return out.decode()


def test_command_line(start_command, api, clients):
    def ptyrpc(*args):
        return printed_by(start_command(*args))

    session_id = ptyrpc("spawn", "--input-wanted", "sh", "-c", GREETER).strip()
    assert ptyrpc("write", session_id, "Ada", "--enter", "--input-wanted") == "Ada\nHello, Ada\n"
    watch = start_command("watch", session_id)
    assert ptyrpc("read", session_id, "--pattern", "^hello", "-i", "-n") == "2:Hello, Ada\n"
    assert ptyrpc("screen", session_id) == "Name? Ada\nHello, Ada\n"
    [listed] = json.loads(ptyrpc("list", "--json"))
    assert (listed["id"], listed["status"]) == (session_id, "STATUS_RUNNING")
    assert package_of(watch.pid) == clients.package
    assert ptyrpc("kill", session_id) == f"{session_id}: killed\n"
    assert printed_by(watch, status=143).splitlines() == GREETING.splitlines()

    ended = api.run("echo bye; exit 3", notify_on_exit=True).session.id
    notice = json.loads(start_command("watch", "--notices", "--json").stdout.readline())
    assert (notice["session"]["id"], notice["last_line"]) == (ended, "bye")
    assert notices(api) == []

    blocked = start_command("spawn", "rm", "nothing")
    assert blocked.stderr.read().endswith(b"(BLOCKED)\n")
    assert blocked.wait() == 1

    held = start_command("run", "echo", "please")
    ptyrpc("approve", asks(api)[0].id)
    assert printed_by(held) == "please\n"


async def test_todays_mcp_hands_a_password_prompt_over_on_either_server(server, api):
    async with mcp_client(TODAY, server, "--owner", api.owner) as host:

        async def tool(name, **arguments):
            return (await host.call_tool(name, {"wait_seconds": 60, **arguments})).content[0].text

        text = await tool("pty_spawn", command="bash", args=["-c", "read -s x; echo Welcome; cat"])
        [session_id] = api.ids()
        flag = " --take-control" * ("control" in api.GetServerInfo().features)
        assert f"`ptyrpc attach{flag} {session_id} --address" in text
        assert "still waiting" in await tool("pty_wait", id=session_id, wait_seconds=0.3)
        api.Write(id=session_id, text="secret\n")
        assert "Welcome" in await tool("pty_wait", id=session_id)


async def test_mcp(server, api, clients):
    others = children_of({os.getpid()})
    async with mcp_client(clients, server, "--owner", api.owner) as host:
        [pid] = children_of({os.getpid()}) - others
        assert package_of(pid) == clients.package

        async def tool(name, is_error=False, **arguments):
            result = await host.call_tool(name, arguments)
            [content] = result.content
            assert bool(result.is_error) == is_error, content.text
            return content.text

        text = await tool("pty_spawn", command="sh", args=["-c", GREETER], wait_seconds=30)
        [session_id] = api.ids()
        assert text.startswith(f"{session_id}: waiting for input\n<output>\nName? \n</output>")
        text = await tool("pty_write", id=session_id, text="Ada", keys=["Enter"], pattern="lo, A")
        assert "matched: Hello, Ada" in text
        assert "waiting for input" in await tool("pty_wait", id=session_id, input_wanted=True)
        assert "\n2| Hello, Ada\n" in await tool("pty_read", id=session_id, pattern="^Hello")
        assert "\nName? Ada\nHello, Ada\n" in await tool("pty_screen", id=session_id)
        assert f"{session_id} (sh -c" in await tool("pty_list")

        # A notice arrives in the background, and rides on the next result of any tool.
        ended = api.run("echo bye; exit 3", notify_on_exit=True).session.id
        async with asyncio.timeout(30):
            while "Exit notice" not in (text := await tool("pty_screen", id=session_id)):
                pass
        assert f"Exit notice: {ended}" in text
        assert "killed" in await tool("pty_kill", id=session_id)

        assert "BLOCKED" in await tool("pty_spawn", is_error=True, command="rm", args=["nothing"])

        held = asyncio.create_task(
            tool("pty_spawn", command="echo", args=["please"], wait_seconds=30)
        )
        api.AnswerAsk(id=(await asyncio.to_thread(asks, api))[0].id, decision=ONCE)
        assert "<output>\nplease\n</output>" in await held
    assert notices(api) == []
