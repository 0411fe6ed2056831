"""`ptyrpc ps` in a real terminal."""

from ptyrpc.v1 import session_pb2
from tests.cli.conftest import ASK_ALWAYS, HOSTILE, HOSTILE_AS_TEXT
from tests.harness import refused


def test_sessions_output_search_and_kill(serve, terminal):
    server = serve()
    one, other = server.api("one"), server.api("other")
    failed = one.run("echo '[b]bold[/b]'; exit 3", title=HOSTILE, notify_on_exit=True).session.id
    window = terminal("ps", env={"PTYRPC_ADDRESS": server.address}, rows=30)
    window.shows(failed, "exited 3", HOSTILE_AS_TEXT, "1 [b]bold[/b]")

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
    window.shows(held.result().session.id, "1 please", without="pending ask")
