"""A person who takes control of a session, or who only watches it, in a real terminal."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.access.configs import permissions, principal
from tests.cli.test_attach import THEN_CHECK
from tests.harness import SHELL, eventually, refused

PEOPLE = principal("agent") + principal("eve", "observer") + principal("bo", "user", "observer")


@contextmanager
def controlled(api, session_id):
    stream = api.TakeControl(id=session_id)
    try:
        yield next(stream).control_token
    finally:
        stream.cancel()


def size_of(api, session_id):
    size = api.Get(id=session_id).session.size
    return size.rows, size.columns


def test_a_person_types_while_an_agent_writes(other, terminal):
    session_id = other.prompt(*SHELL, title=other.owner)
    window = terminal("attach", "--take-control", other.owner, script=THEN_CHECK, rows=20)
    window.shows("bash-", without="you have control")
    window.type("echo human typi")
    window.shows("human typi")
    with refused("SESSION_CONTROLLED"):
        other.Write(id=session_id, text="echo agent\n")
    window.type("ng $(stty size)", "Enter")
    window.shows("\nhuman typing 20 100\n")
    window.api.Resize(id=window.id, size={"rows": 30, "columns": 90})
    eventually(lambda: size_of(other, session_id) == (30, 90))

    window.type("", "C-]")
    window.shows("released control", "status 0\nrestored")
    other.Write(id=session_id, text="echo agent $(stty size)\n")
    other.expect(session_id, "^agent 40 120$")


def test_a_password_needs_no_approval_under_control(serve, terminal):
    server = serve(permissions("allow * *", "ask input *"))
    agent = server.api("agent")
    session_id = agent.prompt("bash", "-c", 'read -sp Password: x; echo " ${#x} letters"; exit 4')
    env = {"PTYRPC_ADDRESS": server.address}
    window = terminal("attach", "--take-control", script=THEN_CHECK, env=env)
    window.shows("Password:")
    window.type("hunter2", "Enter")
    window.shows("7 letters", f"{session_id}: exited 4", "status 4\nrestored")


def test_lost_control_is_reported_and_no_more_keys_go_anywhere(serve, terminal):
    server = serve()
    session_id = server.api().prompt("sh", "-c", "echo up; cat")
    env = {"PTYRPC_ADDRESS": server.address}
    window = terminal("attach", "--take-control", script=THEN_CHECK, env=env, columns=200)
    window.shows("up\n")
    api = server.restart().api()
    window.shows("control was lost", "your keys are no longer sent")
    api.type(session_id, "from the agent\n")
    window.shows("from the agent")
    window.type("rest of a password\r", "C-]")
    window.shows("after losing control", "status 1\nrestored", without="password")
    assert api.lines(session_id) == ["up", "from the agent", "from the agent"]


def test_someone_elses_control_is_explained(api, cli, terminal):
    session_id = api.Spawn(shell=True, description="a shell").session.id
    api.Run(id=session_id, script="true")
    with controlled(api, session_id):
        for command in ("write", "exec"):
            error = cli.fails(command, session_id, "true")
            assert re.search("local has taken control.*wait SESSION --control-released", error)
        assert re.search("controller: +local\n", cli("get", session_id)[0])
        assert re.search(r"STATE +CONTROLLER .*\n.* running +local ", cli("list")[0])
        assert "controlled by local" in cli("ps", "--owner", api.owner)[0]
        second = terminal("attach", "--take-control", session_id, script=THEN_CHECK, columns=250)
        second.shows("local has taken control", "status 1\nrestored")
        cli("wait", session_id, "--control-released", "--wait", "0.01", status=124)
        waiting = cli.start("wait", session_id, "--control-released")
    assert (b"nobody has control" in waiting.communicate()[1], waiting.returncode) == (True, 0)
    assert "CONTROLLER" not in cli("list")[0]


def test_a_plain_attach_says_when_it_cannot_type_and_when_it_can_again(api, terminal):
    session_id = api.prompt("sh", "-c", "echo up; cat")
    with controlled(api, session_id):
        window = terminal("attach", session_id)
        window.shows("up\n")
        window.type("early")
        window.shows('"local" has control, so your keys are not sent')
    window.shows("you can type again")
    eventually(lambda: size_of(api, session_id) == (24, 100))
    window.type("late", "Enter")
    api.expect(session_id, "^late$")


@pytest.mark.parametrize("options", [(), ("--stdin",)])
def test_the_piped_input_of_run_waits_for_control_to_end(serve, make_cli, options):
    server = serve()
    api, cli = server.api(), make_cli(PTYRPC_ADDRESS=server.address)
    process = cli.start("run", *options, "head", "-n1")
    [session_id] = eventually(api.ids)
    with controlled(api, session_id):
        process.stdin.write(b"kept\n")
        process.stdin.flush()
        # The streams are this one, the Watch of `run`, and its wait for the release.
        eventually(lambda: api.GetServerInfo().usage.streams == 3)
    assert (process.communicate()[0].endswith(b"kept\n"), process.returncode) == (True, 0)


@pytest.mark.parametrize("way_out", ["C-c", "C-]"])
def test_read_only_sends_nothing(api, terminal, way_out):
    session_id = api.prompt("sh", "-c", "echo up; cat")
    window = terminal("attach", "--read-only", session_id, script=THEN_CHECK)
    window.shows("up\n")
    window.api.Resize(id=window.id, size={"rows": 30, "columns": 90})
    window.type("typed\r", "C-\\", "C-d")
    window.shows("read-only; Ctrl-] or Ctrl-C detaches")
    api.type(session_id, "live\n")
    window.shows("live")
    window.type("", way_out)
    window.shows("detached", "status 0\nrestored")
    assert size_of(api, session_id) == (40, 120)
    api.Write(id=session_id, keys=["C-d"])
    assert api.finish(session_id).session.exit.code == 0
    assert api.lines(session_id) == ["up", "live", "live"]


def test_options_that_do_not_go_together(cli):
    assert "not both" in cli.fails("attach", "--take-control", "--read-only", status=2)
    assert "--json" in cli.fails("watch", "web", "--timed", status=2)


def test_an_observer_reads_every_session_by_any_name(serve, make_cli, terminal):
    server = serve(PEOPLE)
    agent = server.api("conversation", token="agent")
    session_id = agent.Spawn(shell=True, title="work", description="a shell").session.id
    agent.Run(id=session_id, script="echo seen-$((1 + 1))")
    ended = agent.run("true", notify_on_exit=True).session.id
    env = {"PTYRPC_ADDRESS": server.address, "PTYRPC_TOKEN": "eve"}
    eve = make_cli(**env)

    for listing in (["list"], ["list", "-a"], ["ps"], ["ls", "--owner", "conversation"]):
        assert re.search(f"{session_id} +agent +conversation ", eve(*listing)[0])
    assert session_id in eve("ps", "--owner", "conversation")[0]
    assert eve("list", "-q", "--owner", "nobody")[0] == ""
    assert "seen-2" in eve("logs", "work")[0]
    assert "seen-2" in eve("read", session_id[4:-1])[0]
    assert "seen-2" in eve("screen", "work", "--owner", "conversation")[0]
    assert "seen-2" in eve("wait", session_id, "--pattern", "seen-2")[0]
    assert "echo seen" in eve("history", "work")[0]
    eve("wait", "work", ended)
    assert "ROLE_REQUIRED" in eve.fails("write", "work", "x")
    assert next(agent.Watch(notices=True)).exit.session.id == ended

    window = terminal("attach", env=env)
    window.shows("seen-2")
    window.type("x")
    window.shows("this view is read-only")
    terminal("attach", "--take-control", env=env, columns=200).shows("ROLE_REQUIRED")


def test_a_user_who_also_observes_changes_only_their_own_sessions(serve, make_cli):
    server = serve(PEOPLE)
    theirs, own = (server.api(token=name).spawn("cat", title="web") for name in ("agent", "bo"))
    bo = make_cli(PTYRPC_ADDRESS=server.address, PTYRPC_TOKEN="bo")
    assert bo.json("get", theirs)["principal"] == "agent"
    bo("write", "web", "x")
    assert bo("kill", "--all-owners")[0] == f"{own}: killed\n"


def test_the_viewer_takes_control(api, terminal):
    session_id = api.prompt("sh", "-c", "echo up; cat")
    window = terminal("ps", "--owner", api.owner, columns=120)
    window.shows("│up", "Take control")
    window.type("t")
    window.shows("up\n", without="│")
    assert api.Get(id=session_id).session.controller == "local"
    window.type("", "C-]")
    window.shows("│up", without="controlled by")


def test_a_timed_watch_prints_times_and_resizes(api, cli):
    session_id = api.prompt("sh", "-c", "echo up; read x")
    api.Resize(id=session_id, size={"rows": 9, "columns": 50})
    api.Write(id=session_id, text="\n")
    events = list(map(json.loads, cli("watch", session_id, "--json", "--timed")[0].splitlines()))
    assert "time" in events[0]["output"]
    assert [e["resize"]["size"] for e in events if "resize" in e] == [{"rows": 9, "columns": 50}]
