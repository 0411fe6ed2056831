"""`ptyrpc ps` in a real terminal, and in a pipe."""

import re

from ptyrpc.v1 import session_pb2
from tests.access.configs import asks, permissions, principal
from tests.cli.conftest import ASK_ALWAYS, HOSTILE, HOSTILE_AS_TEXT
from tests.harness import refused


def test_sessions_output_search_and_kill(serve, terminal):
    server = serve()
    one, other = server.api("one"), server.api("other")
    failed = one.run("echo '[b]bold[/b]'; exit 3", title=HOSTILE, notify_on_exit=True).session.id
    window = terminal("ps", env={"PTYRPC_ADDRESS": server.address}, rows=30, columns=120)
    window.shows(failed, "exited 3", HOSTILE_AS_TEXT, "│[b]bold[/b]")
    window.type("l")
    window.shows("1 [b]bold[/b]")

    live = other.prompt("sh", "-c", "echo apple; echo pear; cat", title="fruit")
    window.shows(live, "2 sessions, 1 running")
    window.type("", "Down")
    window.shows("1 apple", "2 pear")
    other.type(live, "plum\n")
    window.shows("4 plum")

    window.type("/")
    window.shows("An RE2 pattern")
    window.type("[", "Enter")
    window.shows("matching [", "pattern", without="apple")
    window.type("/ka/]pp", "Enter")
    window.shows("matching [ka/]pp", "1 apple", without="pear")
    window.type("", "Escape")
    window.shows("2 pear")

    window.type("k")
    window.shows(f"Kill {live} (fruit)?")
    window.type("y")
    assert other.finish(live).session.status == session_pb2.STATUS_KILLED
    other.CloseOwner()
    window.shows("1 session, 0 running", "[b]bold[/b]", without=live)

    server.crash()
    window.shows("cannot reach the server")
    server.start()
    window.shows(failed, without="cannot reach")
    window.type("q")
    assert (window.exit_code(), window.screen().alternate) == (0, False)
    assert next(server.api("one").Watch(notices=True)).exit.session.id == failed


def test_asks_are_shown_and_answered(serve, terminal):
    server = serve(ASK_ALWAYS)
    agent = server.api("agent")
    window = terminal("ps", env={"PTYRPC_ADDRESS": server.address})
    window.shows("There are no sessions")

    held = agent.Spawn.future(command="echo", args=[HOSTILE], description="[/oops]")
    window.shows("1 pending ask", HOSTILE_AS_TEXT)
    window.type("a")
    window.shows("purpose: [/oops]")
    window.type("r" + "no, try and/or ask nicely", "Enter")
    with refused("CORRECTED", "no, try and/or ask nicely"):
        held.result()

    held = agent.Spawn.future(command="echo", args=["please"], description="politely")
    window.shows("echo please", without="[red]")
    window.type("a")
    window.shows("purpose: politely")
    window.type("o")
    window.shows(held.result().session.id, "│please", without="pending ask")


def test_the_asks_of_one_call_are_one_question(serve, terminal):
    server = serve(permissions("ask spawn *", "ask env *"))
    agent = server.api("agent")
    window = terminal("ps", env={"PTYRPC_ADDRESS": server.address})

    def hold(word):
        held = agent.Spawn.future(command="echo", args=[word], env={"A": "b"}, description=word)
        asks(agent, 2)
        window.shows("1 pending ask", f"echo {word}", "A=b")
        window.type("a")
        window.shows(f"spawn: echo {word}", "env: A=b")
        return held

    held = hold("first")
    window.type("r" + "not now", "Enter")
    with refused("CORRECTED", "not now"):
        held.result()
    held = hold("second")
    window.type("A")
    window.shows(held.result().session.id, without="pending ask")
    assert len(agent.ListApprovals().approvals) == 2


def test_the_screen_has_its_colours_and_enter_attaches(api, cli, terminal):
    draw = (
        r"\033[?1049h\033[3;5H\033[31mred\033[m\033[1;1H\033[48;5;22mtop\033[m\033]0;x\007\033[5H"
    )
    live = api.prompt("sh", "-c", f"printf '{draw}'; read x; stty -echo; echo got $x; read x")
    pipes = api.spawn("sh", "-c", "echo piped; sleep 600", mode="MODE_PIPES")
    window = terminal("ps", "--owner", api.owner, columns=120)
    window.shows("PRINCIPAL", "│top", "│    red", "waiting for input")
    assert re.search(rf"{live} +local +{api.owner} +waiting for input", window.text())
    assert re.search(rf"{pipes} .* running", window.text())
    drawn = window.screen().ansi
    assert re.search(rb"\x1b\[38;5;1m(\x1b\[[0-9;]*m)*red", drawn), drawn
    assert re.search(rb"\x1b\[48;5;22m(\x1b\[[0-9;]*m)*top", drawn), drawn

    window.type("", "Enter")
    window.shows("top", "red", without="│")
    window.type("kq", "Enter")
    window.shows("got kq")
    window.type("", "C-]")
    window.shows("PRINCIPAL", "│got kq", "waiting for a password")

    # Keys that arrive together count in their order, so this does not attach to the first row.
    window.type("", "Down", "Enter")
    window.shows("1 piped", "has no terminal")
    window.type("q")
    assert (window.exit_code(), window.screen().alternate) == (0, False)


def test_in_a_pipe_it_prints_a_table(api, cli):
    out, err = cli("ps", "--owner", api.owner)
    assert out.split() == ["ID", "PRINCIPAL", "OWNER", "STATE", "TIME", "LINES", "TITLE"]
    assert f'The owner "{api.owner}" has no sessions' in err

    waiting, busy = api.prompt("cat", title=HOSTILE), api.spawn("sleep", "600")
    failed = api.run("exit 3", notify_on_exit=True).session.id
    rows = {row.split()[0]: row for row in cli("ps")[0].splitlines()}
    assert re.search(rf" local +{api.owner} +waiting for input ", rows[waiting])
    assert rows[waiting].endswith(HOSTILE_AS_TEXT)
    assert (" running " in rows[busy], " exited 3 " in rows[failed]) == (True, True)
    assert next(api.Watch(notices=True)).exit.session.id == failed


def test_an_empty_table_names_the_principal_that_cannot_see_sessions(serve, make_cli, terminal):
    server = serve(principal("ada", "user") + principal("bo", "user") + principal("cy", "approver"))
    server.api(token="ada").prompt("cat")
    env = {"PTYRPC_ADDRESS": server.address}
    assert 'principal "bo". Only an admin' in make_cli(**env, PTYRPC_TOKEN="bo")("ps")[1]
    window = terminal("ps", env=env | {"PTYRPC_TOKEN": "cy"})
    window.shows('"cy" has neither the user nor admin role')
