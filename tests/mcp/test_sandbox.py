"""`ptyrpc mcp --sandbox`, and what an agent is told of a sandbox."""

import re
import socket
import subprocess
import sys

import pytest

from tests.access.configs import ONCE, REJECT, asks, permissions
from tests.mcp.host import Agent, api_of, output_of
from tests.mcp.test_waits import SILENT_SERVER, connect_to


@pytest.fixture
def confined(server, api, make_host):
    """An agent that its host has given the profile `workspace`."""
    options = ["--address", server.address, "--owner", api.owner, "--sandbox", "workspace"]
    return Agent(make_host(*options, cwd=server.project))


def test_a_failure_is_explained_and_leaving_needs_an_ask_each_time(confined, server, api):
    outside = server.root / "outside"
    assert "sandbox" not in confined.run("touch inside && rm inside")
    for text in (confined.run(f"touch {outside}"), confined.spawn("touch", str(outside))[1]):
        assert all(words in text for words in ('"workspace"', "cause of", '"none"')), text
    for script in (
        f"seq 3000; touch {outside}; seq 3000; false",
        "sh -c 'echo > /tmp/only-outside/file'",
    ):
        assert "cause of" in confined.run(script)
    assert confined.run("false").endswith('exit code 1\n(in the sandbox "workspace")')

    for tool, arguments, decision in (
        ("spawn", {"command": "touch", "args": [str(outside)]}, REJECT),
        ("run", {"script": f"touch {outside}"}, ONCE),
        ("run", {"script": f"rm {outside}"}, REJECT),
    ):
        existed = outside.exists()
        request_id = confined.start(tool, sandbox="none", wait_seconds=60, **arguments)
        (ask,) = asks(api)
        assert (ask.action, ask.resources, str(outside) in ask.command) == (
            "sandbox",
            ["none"],
            True,
        )
        api.AnswerAsk(id=ask.id, decision=decision)
        confined.result(request_id, fails=decision == REJECT)
        assert outside.exists() == (existed or decision == ONCE)
    assert "exit code 1" in confined.run(f"rm {outside}")
    confined.run("cd $(mktemp -d)")
    assert "First cd" in confined.run("true", sandbox="none", fails=True)


def test_a_command_cannot_move_the_project(serve, make_host, tmp_path):
    server = serve("[server]\nproject_from_caller = true")
    project, outside = tmp_path / "project", tmp_path / "outside"
    for directory in (project / "sub", outside):
        directory.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", project], check=True)
    options = ["--address", server.address, "--sandbox", "workspace", "--workdir", project / "sub"]
    agent = Agent(make_host(*options))
    assert "exit code 0" in agent.run(f"cd .. && rmdir sub && ln -s {outside} sub")
    assert "exited 1" in agent.spawn("touch", str(outside / "file"))[1]
    assert not list(outside.iterdir())


def test_only_an_approved_session_outside_the_sandbox_takes_input(confined, api):
    foreign = api.spawn("bash", shell=True)
    assert "outside your sandbox" in confined.run("true", id=foreign, fails=True)
    assert "outside your sandbox" in confined.write(foreign, "true", fails=True)
    assert not api.ListCommands(id=foreign).commands

    request_id = confined.start("spawn", shell=True, sandbox="none", wait_seconds=60)
    api.AnswerAsk(id=asks(api)[0].id, decision=ONCE)
    approved = confined.result(request_id).partition(":")[0]
    assert output_of(confined.run("echo free", id=approved)) == "free"
    assert "cannot change" in confined.run("true", id=approved, sandbox="workspace", fails=True)


def test_a_held_connection_is_told_and_so_is_its_refusal(serve, make_host):
    server = serve(permissions("allow * *", "ask network 127.0.0.1:*"))
    options, api = ["--address", server.address, "--sandbox", "workspace"], server.api()
    confined = Agent(make_host(*options, cwd=server.project))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        destination = f"127.0.0.1:{listener.getsockname()[1]}"
        fetch = f"import urllib.request as u; u.urlopen('http://{destination}')"
        text = confined.run(f'no_proxy= NO_PROXY= {sys.executable} -c "{fetch}"')
        (ask,) = asks(api)
        assert re.search(f"held for approval\n.*ptyrpc approve {ask.id}", text), text
        api.AnswerAsk(id=ask.id, decision=REJECT)
        text = confined("wait")
    assert ("exit code 1" in text, f"refused a connection to {destination}" in text) == (True, True)


def test_a_confined_servers_port_is_reachable(agent):
    arguments = {"command": sys.executable, "args": ["-c", SILENT_SERVER], "listening": True}
    connect_to(agent("spawn", sandbox="read-only", **arguments))
    assert '"typo"' in agent("spawn", command="true", sandbox="typo", fails=True)


def test_an_exit_notice_explains_the_sandbox(agent, server, tmp_path):
    job, _ = agent.sh(f"read x; touch {tmp_path}/no", sandbox="read-only")
    api_of(server, job).Write(id=job, text="\n")
    news = agent.news()
    assert all(words in news for words in ("Exit notice", '"read-only"', "to ask for more")), news
