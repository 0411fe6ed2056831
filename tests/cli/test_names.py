"""Naming a session by its id, the start of its id, or its title."""

import pytest

from tests.cli.conftest import HOSTILE, HOSTILE_AS_TEXT
from tests.harness import is_alive


@pytest.fixture
def own_server(serve):
    return serve()


@pytest.fixture
def user(make_cli, own_server):
    """A command line with no owner chosen, on a server that has no other test's sessions."""
    return make_cli(PTYRPC_ADDRESS=own_server.address)


def test_every_form_reaches_another_owners_session(cli, other):
    session_id = other.prompt("cat", title=(title := f"{other.owner} repl"))
    cli("write", session_id, "one", "--enter", "--pattern", "one")
    assert cli("read", session_id[:-2])[0] == "one\none\n"
    assert cli("screen", session_id[4:-2])[0] == "one\none\n"
    assert cli("kill", title, session_id[4:])[0] == f"{session_id}: killed\n"
    assert cli("watch", title, status=143)[0] == "one\r\none\r\n"


def test_another_owner_keeps_its_exit_notice(cli, other):
    session_id = other.run("true", notify_on_exit=True).session.id
    cli("wait", session_id)
    cli("rm", session_id)
    assert next(other.Watch(notices=True, deadline=20)).exit.session.id == session_id


def test_looking_up_a_name_discards_no_notice(cli, api):
    session_id = api.run("true", notify_on_exit=True).session.id
    cli("get", api.spawn("cat")[:-1])
    assert next(api.Watch(notices=True, deadline=20)).exit.session.id == session_id


def test_an_ambiguous_name_lists_the_candidates(user, own_server):
    ids = [own_server.api(owner=owner).spawn("cat", title=HOSTILE) for owner in ("default", "b")]
    error = user.fails("kill", HOSTILE)
    assert f'{ids[1]} ("{HOSTILE_AS_TEXT}", running, owner b), {ids[0]} (' in error
    assert user.json("get", HOSTILE, env={"PTYRPC_OWNER": "b"})["id"] == ids[1]

    # To end or type into a session, only the running ones are candidates.
    assert user("kill", HOSTILE, "--owner", "b")[0] == f"{ids[1]}: killed\n"
    assert "2 sessions" in user.fails("rm", HOSTILE)
    assert user("kill", HOSTILE)[0] == f"{ids[0]}: killed\n"


def test_what_selects_nothing(user, own_server):
    session_id = own_server.api().spawn("cat", title="web")
    for name in (["we"], [""], ["pty_"], [session_id, "--owner", "b"], ["web", "--owner", "b"]):
        assert "SESSION_NOT_FOUND" in user.fails("get", *name)


def test_a_title_comes_before_the_start_of_an_id(cli, api):
    titled = api.spawn("cat", title=(name := api.spawn("cat")[4:7]))
    assert cli.json("get", name)["id"] == titled


def test_kill_all_stays_within_the_owner_unless_told(user, own_server):
    mine, agent = own_server.api(), own_server.api(owner="agent")
    ids, ended = [mine.spawn("cat"), mine.spawn("cat")], mine.run("true").session.id
    theirs = agent.Get(id=agent.spawn("cat")).session
    out, err = user("kill", "--all")
    assert out.splitlines() == [f"{session_id}: killed" for session_id in ids]
    assert "leaving 1 running session of other owners" in err
    assert is_alive(theirs.pid)
    reports = user.json("kill", "--all-owners", "--cleanup")
    assert [report["id"] for report in reports] == [*ids, ended, theirs.id]
    assert user("ls", "-a", "-q") == ("", "")


def test_a_bare_attach_takes_the_only_running_terminal(own_server, terminal):
    env, agent = {"PTYRPC_ADDRESS": own_server.address}, own_server.api(owner="agent")
    agent.run("true")
    agent.spawn("sleep", "300", mode="MODE_PIPES")
    terminal("attach", env=env).shows("no session with a terminal is running")
    session_id = agent.sh("echo up; cat")
    terminal("attach", env=env).shows("up\n")
    second = agent.spawn("cat")
    terminal("attach", env=env, columns=200).shows("name one of the 2 sessions", session_id, second)


def test_a_session_cannot_attach_to_itself(api, terminal):
    window = terminal("attach", script='read id; exec "$@" $id')
    window.type(window.id, "Enter")
    window.shows("cannot attach to it")
