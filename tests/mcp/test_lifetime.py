"""What happens to sessions and to the local server when a host quits or dies."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from ptyrpc.v1 import session_pb2
from tests.harness import PTYRPC, children_of, eventually, is_alive
from tests.mcp.host import Agent, api_of, output_of, session_named


@pytest.fixture
def machine(make_server):
    """The variables of a user who has no server yet. Any server that starts is stopped after."""
    unstarted = make_server()
    folders = ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME")
    env = {"HOME": str(unstarted.home), **{name: str(unstarted.root / name) for name in folders}}
    yield env
    ptyrpc("stop", env=env)


def ptyrpc(*args, env):
    command = [*PTYRPC, *args]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True)


def tree_of(pid):
    found = {pid}
    while more := children_of(found) - found:
        found |= more
    return found


def test_case_33_the_local_server_outlives_its_host_and_is_started_again(machine, make_host):
    starter, other = make_host(env=machine), Agent(make_host(env=machine))
    Agent(starter).sh("cat")
    session_id, _ = other.sh("cat")
    for pid in tree_of(starter.process.pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    starter.process.wait(60)
    assert output_of(other.write(session_id, "still here")) == "still here\nstill here"

    ptyrpc("stop", env=machine)
    assert output_of(other.spawn("echo", "again")[1]) == "again"

    # A command with other variables may start the next server on another socket.
    ptyrpc("stop", env=machine)
    elsewhere = {**machine, "XDG_RUNTIME_DIR": f"{machine['XDG_RUNTIME_DIR']}-2"}
    assert "started a server" in ptyrpc("list", env=elsewhere).stderr
    assert output_of(other.spawn("echo", "moved")[1]) == "moved"


@pytest.mark.timeout(150)
def test_case_34_the_sessions_of_a_killed_mcp_server_end_after_the_lease(server, api, make_host):
    own = make_host("--address", server.address)
    named = make_host("--address", server.address, "--owner", api.owner)
    session_id, kept = Agent(own).sh("echo work; cat")[0], Agent(named).sh("cat")[0]
    for host in (named, own):
        host.process.kill()
    reviewer = api_of(server, session_id)
    session = reviewer.finish(session_id).session
    assert (session.exit.cause, is_alive(session.pid)) == (session_pb2.CAUSE_OWNER_CLOSED, False)
    assert reviewer.lines(session_id) == ["work"]
    assert session_named(api, kept).status == session_pb2.STATUS_RUNNING


def test_a_host_that_dies_in_mid_call_leaves_no_process(server, api, make_host):
    host = make_host("--address", server.address)
    host.start("ptyrpc/wait_for_news")
    Agent(host).start("spawn", command="cat", title=api.owner, pattern="never", wait_seconds=3600)

    def its_sessions():
        return [s for s in api.List(all_owners=True).sessions if s.title == api.owner]

    eventually(its_sessions, timeout=60)
    host.stop_reading()
    assert host.close() == ""
    assert [s.exit.cause for s in its_sessions()] == [session_pb2.CAUSE_OWNER_CLOSED]
