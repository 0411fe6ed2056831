"""Sessions outlive the server and the launcher, and a keeper's death loses only its own session."""

import os
import signal

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import (
    QUICK_HEARTBEAT,
    folder,
    keeper_of,
    kill,
    launcher_of,
    noticed,
    notices,
    numbers,
    reboot,
    until_gone,
)
from tests.harness import SHELL, children_of, eventually, is_alive, refused, seconds

both_signals = pytest.mark.parametrize(
    "signum", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"]
)

NO_TOUCH = """
[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "input", resource = "touch *", effect = "deny" },
]
"""


def ending(session):
    return session.status, session.exit.cause, session.exit.code


LOST = pb.STATUS_LOST, pb.CAUSE_LOST, -1


@pytest.mark.parametrize(
    ("on_stop", "signum"),
    [("kill", signal.SIGKILL), ("keep", signal.SIGTERM), ("keep", signal.SIGINT)],
    ids=["crash", "keep-term", "keep-int"],
)
def test_sessions_go_on_with_no_server(serve, gate, on_stop, signum):
    server = serve(f'{QUICK_HEARTBEAT}on_stop = "{on_stop}"')
    api = server.api()
    talker = api.prompt("cat", labels={"kind": "talker"}, title="a title")
    api.type(talker, "before\n")
    api.Resize(id=talker, size={"rows": 9, "columns": 33})
    before = api.Get(id=talker).session
    worker = api.sh(f"{gate.wait}; seq 50000; exit 7", notify_on_exit=True)
    keeper = keeper_of(api, worker)

    assert server.stop(signum) == (-signum if signum == signal.SIGKILL else 0)
    gate.open()
    until_gone(keeper)
    api = server.start().api()

    assert api.ids() == [talker, worker]
    assert api.Get(id=talker).session == before
    assert api.type(talker, "after\n").text == "after\nafter\n"
    assert api.GetScreen(id=talker).lines[:4] == ["before", "before", "after", "after"]
    output, end = api.output(worker)
    assert output == numbers(50_000)
    assert ending(end.session) == (pb.STATUS_EXITED, pb.CAUSE_FINISHED, 7)
    assert notices(api) == [end]
    assert api.Kill(id=talker).session.status == pb.STATUS_KILLED


@both_signals
def test_by_default_a_stop_ends_sessions_and_the_next_server_says_so(serve, signum):
    server = serve(QUICK_HEARTBEAT)
    api = server.api()
    session_id = api.sh("setsid sleep 300 & echo up; wait", notify_on_exit=True)
    api.expect(session_id, "up")
    assert server.stop(signum) == 0
    assert not server.processes("sleep")
    eventually(lambda: not server.processes())

    api = server.start().api()
    assert ending(api.Get(id=session_id).session) == (pb.STATUS_KILLED, pb.CAUSE_SHUTDOWN, 143)
    assert (api.lines(session_id), noticed(api)) == (["up"], [session_id])


def test_a_timeout_fires_with_neither_server_nor_launcher(serve):
    server = serve()
    api, launcher = server.api(), launcher_of(server)
    session = api.Spawn(command="cat", description="a test", timeout=seconds(1)).session
    server.crash()
    kill(launcher)
    eventually(lambda: not server.processes())
    found = server.start().api().Get(id=session.id).session
    assert ending(found) == (pb.STATUS_KILLED, pb.CAUSE_TIMEOUT, 143)


def test_a_dead_launcher_costs_nothing_and_is_replaced(serve):
    server = serve()
    api = server.api()
    talker = api.prompt("cat")
    for _ in range(2):
        kill(launcher := launcher_of(server))
        assert api.run("exit 4").session.exit.code == 4
        assert launcher not in children_of({server.process.pid})
    assert api.type(talker, "hello\n").text == "hello\nhello\n"


def test_quotas_count_the_sessions_of_an_earlier_server(serve):
    server = serve("[limits]\nsessions_per_owner = 2\nrunning_sessions = 3")
    first, _ = server.api("a").spawn("cat"), server.api("a").spawn("cat")
    ended = server.api("b").run("true").session.id
    server.api("b").spawn("cat")
    server.restart()
    a, b = server.api("a"), server.api("b")
    assert a.GetServerInfo().usage.running_sessions == 3
    with refused("OWNER_QUOTA"):
        a.spawn("cat")
    with refused("SERVER_QUOTA"):
        b.spawn("cat")
    a.Kill(id=first)
    b.spawn("cat")
    assert ended not in b.ids()


def test_unfinished_input_lines_are_known_to_the_next_server(serve):
    server = serve(NO_TOUCH)
    api = server.api()
    shell, counter = api.prompt(*SHELL), api.prompt("sh", "-c", "head -1 | wc -c")
    api.Write(id=shell, text="tou")
    api.Write(id=counter, text="a" * 3000)

    api = server.restart().api()
    with refused("BLOCKED"):
        api.Write(id=shell, text="ch m\n")
    with refused("LINE_TOO_LONG"):
        api.Write(id=counter, text="a" * 1096 + "\n")
    api.Write(id=counter, text="a" * 1095 + "\n")
    assert api.finish(counter).text.endswith("\n4096\n")
    assert "tough: command not found" in api.type(shell, "gh\n").text
    assert not (server.project / "m").exists()


def test_a_keeper_that_is_slow_to_greet_lets_no_write_past_the_rules_or_in_twice(serve):
    server = serve(NO_TOUCH)
    api = server.api()
    ruled, retried = api.prompt("cat"), api.prompt("cat")
    keepers = [keeper_of(api, ruled), keeper_of(api, retried)]
    api.Write(id=ruled, text="tou")
    first = api.Write(id=retried, text="once\n", request_id="w", wait={"input_wanted": True})
    # The launcher would resume its keepers, so it is stopped too.
    stopped = [launcher_of(server), *keepers]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)

    api = server.restart().api()
    rest = api.Write.future(id=ruled, text="ch m\n")
    retry = api.Write.future(id=retried, text="once\n", request_id="w")
    assert [session.status for session in api.List().sessions] == [pb.STATUS_RUNNING] * 2
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    with refused("BLOCKED"):
        rest.result()
    assert retry.result().position == first.position
    api.type(retried, "last\n")
    assert api.lines(retried) == ["once", "once", "last", "last"]


@pytest.mark.parametrize("mode", [pb.MODE_PTY, pb.MODE_PIPES], ids=["pty", "pipes"])
def test_a_keepers_death_loses_its_session_and_ends_its_command(api, server, mode):
    bystander = api.prompt("cat")
    script = "trap '' HUP TERM; setsid sleep 300 & echo $!; wait"
    victim = api.sh(script, mode=mode)
    daemon = int(api.expect(victim, r"\d+").line)
    command = api.Get(id=victim).session.pid
    waiting = api.Wait.future(id=victim, wait={})
    kill(keeper_of(api, victim))

    assert ending(waiting.result().result.session) == LOST
    until_gone(command, daemon)
    assert api.lines(victim) == [str(daemon)]
    assert api.type(bystander, "fine\n").text == "fine\nfine\n"


@pytest.mark.parametrize("sandbox", ["none", "read-only"])
def test_a_keeper_that_dies_alone_takes_its_command_with_it(serve, sandbox):
    server = serve(QUICK_HEARTBEAT)
    api, launcher = server.api(), launcher_of(server)
    script = "trap '' HUP TERM; echo up; exec sleep 300"
    victim = api.sh(script, notify_on_exit=True, sandbox=sandbox)
    command, keeper = api.expect(victim, "up").session.pid, keeper_of(api, victim)
    server.crash()
    kill(launcher)
    kill(keeper)
    until_gone(command)
    (notice,) = notices(server.start().api())
    assert (notice.session.id, ending(notice.session), notice.last_line) == (victim, LOST, "up")


def test_after_a_reboot_ended_sessions_read_whole_and_the_others_are_lost(serve):
    server = serve()
    api = server.api()
    ended = api.run("seq 30000; exit 5").session
    running = api.sh("seq 30000; printf prompt; exec cat")
    before = api.expect(running, "prompt").session
    reboot(server)

    api = server.start().api()
    output, end = api.output(ended.id)
    assert (output, end.session) == (numbers(30_000), ended)
    output, end = api.output(running)
    assert (output, ending(end.session)) == (numbers(30_000) + b"prompt", LOST)
    assert (end.session.total_lines, end.session.pid) == (30_001, before.pid)
    assert api.GetScreen(id=running).lines[-2:] == ["30000", "prompt"]
    assert api.GetServerInfo().usage.running_sessions == 0
    assert not (folder(server, running) / "keeper.sock").exists()
    assert server.restart().api().Get(id=running).session == end.session


def test_orphan_timeout_ends_only_what_has_no_server(serve):
    server = serve(f'{QUICK_HEARTBEAT}orphan_timeout = "200ms"')
    api = server.api()
    session_id = api.spawn("cat", notify_on_exit=True)
    session = api.wait(session_id, idle=seconds(0.6)).session
    assert session.status == pb.STATUS_RUNNING
    server.crash()
    eventually(lambda: not server.processes())
    assert not is_alive(session.pid)
    (notice,) = notices(server.start().api())
    assert ending(notice.session) == (pb.STATUS_KILLED, pb.CAUSE_SHUTDOWN, 143)
