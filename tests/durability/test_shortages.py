"""Running out of descriptors, processes or terminals. Only the test's own server runs out."""

import itertools
import os
import subprocess
from contextlib import contextmanager

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.disks import PRIVATELY, can_mount
from tests.durability.support import (
    QUICK_HEARTBEAT,
    end_spares,
    keeper_of,
    kill,
    launcher_of,
    noticed,
    session_folders,
)
from tests.harness import children_of, error_info, eventually, refused

# The limit on processes does not apply to root. So when root runs the tests, the server runs as
# nobody, and keeps only the capability to use root's files.
UNPRIVILEGED = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]


@contextmanager
def limited(server, pid, kind, count):
    """Lower a process's soft limit. prlimit runs as the server's user, as others may be refused."""

    def prlimit(*options):
        return subprocess.check_output([*server.prefix, "prlimit", f"--pid={pid}", *options])

    usual = int(prlimit(f"--{kind}", "--output=SOFT", "--noheadings").replace(b"unlimited", b"-1"))
    prlimit(f"--{kind}={count}:")
    try:
        yield
    finally:
        prlimit(f"--{kind}={usual}:")


def refusals_on_the_way_up(server, api, pid, kind, least, mode):
    """Raise a limit by one until a Spawn works, so that each step of a Spawn meets the shortage.

    Return the number of refusals, and the result of the session that finally ran.
    """
    before = session_folders(server)
    for count in itertools.count(least):
        if pid != server.process.pid:
            end_spares(server)
        with limited(server, pid, kind, count):
            spawn = api.Spawn.future(command="echo", args=["up"], description="a test", mode=mode)
            error = spawn.exception()
        if error is None:
            break
        assert error_info(error).reason == "HOST_EXHAUSTED", (count, error.details())
        eventually(lambda: session_folders(server) == before)
        assert api.GetServerInfo().usage.running_sessions == len(before)
    result = api.finish(spawn.result().session.id)
    api.Kill(id=result.session.id, cleanup=True)
    return count - least, result


@pytest.mark.parametrize("mode", [pb.MODE_PTY, pb.MODE_PIPES], ids=["pty", "pipes"])
def test_a_spawn_that_finds_no_descriptor_is_refused_and_leaves_nothing(serve, mode):
    server = serve()
    api = server.api()
    talker = api.prompt("cat")
    descriptors = server.descriptors()
    for pid in (server.process.pid, launcher_of(server)):
        least = len(os.listdir(f"/proc/{pid}/fd"))
        refusals, result = refusals_on_the_way_up(server, api, pid, "nofile", least, mode)
        assert refusals > 0
        assert (result.text, result.session.status) == ("up\n", pb.STATUS_EXITED)
    assert api.type(talker, "fine\n").text == "fine\nfine\n"
    eventually(lambda: server.descriptors() == descriptors)


def test_ends_and_removals_are_not_lost_to_a_lack_of_descriptors(serve):
    server = serve(QUICK_HEARTBEAT)
    api = server.api()
    script = "echo up; read line"
    exiting, killed, lost = (api.prompt("sh", "-c", script, notify_on_exit=True) for _ in range(3))
    keeper = keeper_of(api, lost)
    with limited(server, server.process.pid, "nofile", 3):
        with refused("HOST_EXHAUSTED", "descriptors"):
            api.Read(id=exiting)
        api.Write(id=exiting, text="\n")
        eventually(lambda: noticed(api) == [exiting])
        kill(keeper)
        assert api.Kill(id=killed, cleanup=True).session.status == pb.STATUS_KILLED
    assert api.finish(lost).session.status == pb.STATUS_LOST
    assert noticed(api) == [exiting, lost]
    assert api.output(exiting)[1].last_line == "up"
    eventually(lambda: session_folders(server) == {exiting, lost})


def test_the_launcher_outlives_a_keeper_that_dies_while_it_has_no_descriptor(serve):
    server = serve()
    api = server.api()
    keeper, launcher = keeper_of(api, api.prompt("cat")), launcher_of(server)
    eventually(lambda: server.processes("ptyrpc-spare"))
    with limited(server, launcher, "nofile", 3):
        kill(keeper)
        eventually(lambda: keeper not in children_of({launcher}))
    assert api.run("echo fine").text == "fine\n"
    assert launcher_of(server) == launcher


def test_a_spawn_that_finds_no_process_is_refused_and_leaves_nothing(make_server):
    server = make_server(prefix=UNPRIVILEGED if os.getuid() == 0 else [])
    server.root.chmod(0o755)
    api = server.start().api()
    talker, launcher = api.prompt("cat"), launcher_of(server)
    for mode in (pb.MODE_PTY, pb.MODE_PIPES):
        refusals, result = refusals_on_the_way_up(server, api, launcher, "nproc", 0, mode)
        assert refusals > 0
        assert result.text == "up\n"
    end_spares(server)
    with limited(server, server.process.pid, "nproc", 0):
        kill(launcher)
        with refused("HOST_EXHAUSTED", "processes"):
            api.spawn("true")
        assert api.type(talker, "fine\n").text == "fine\nfine\n"
    assert api.run("exit 2").session.exit.code == 2


def test_a_spawn_that_finds_no_terminal_is_refused_and_leaves_nothing(serve):
    options = "newinstance,max=2,ptmxmode=666"
    if not can_mount("devpts", "-o", options):
        pytest.skip("this machine allows no private set of terminals")
    script = f"mount -t devpts -o {options} devpts /dev/pts && mount --bind /dev/pts/ptmx /dev/ptmx"
    server = serve(prefix=[*PRIVATELY, "sh", "-c", f'{script} && exec "$@"', "sh"])
    api = server.api()
    first, second = api.prompt("cat"), api.prompt("cat")
    with refused("HOST_EXHAUSTED", "terminals"):
        api.spawn("cat")
    assert session_folders(server) == {first, second}
    assert api.run("echo piped", mode=pb.MODE_PIPES).text == "piped\n"
    api.Kill(id=first)
    assert api.run("echo room").text == "room\n"
