"""The server's storage is bounded, and dropping old output changes no position or line number."""

import hashlib
import re
from pathlib import Path

import pytest

from ptyrpc.limits import KEPT_PER_PRINCIPAL, KIB, MIB
from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import (
    QUICK_HEARTBEAT,
    folder,
    keeper_of,
    noticed,
    numbers,
    reboot,
    session_folders,
)
from tests.harness import Api, eventually, refused


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * KIB


def principal(name):
    """TOML for a principal whose token is the same as its name."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f'[[principals]]\nname = "{name}"\ntoken_sha256 = "{digest}"\n'


def test_output_bytes_holds_and_nothing_shifts(serve):
    server = serve('[limits]\noutput_bytes = "64KiB"')
    session_id, truth = server.api().sh("seq 100000; exec cat"), numbers(100_000)
    first = server.api().expect(session_id, "^100000$").session.first_position
    for interrupt in (lambda: None, server.restart, lambda: (reboot(server), server.start())):
        interrupt()
        api = server.api()
        page = api.Read(id=session_id, limit=3)
        assert (page.session.first_position, page.session.total_bytes) == (first, len(truth))
        assert 64 * KIB <= len(truth) - first <= 72 * KIB
        logs = folder(server, session_id).glob("*.log")
        assert sum(path.stat().st_size for path in logs) == len(truth) - first
        assert page.first_offset == truth.count(b"\n", 0, first - 1) + 1
        lines = [*page.lines, *api.Read(id=session_id, offset=95_000, limit=1).lines]
        expected = [*range(page.first_offset + 1, page.first_offset + 4), 95_001]
        assert [(line.number, line.text) for line in lines] == [(n, str(n)) for n in expected]
        assert api.wait(session_id, pattern="^100000$").dropped_bytes == first


def test_memory_does_not_grow_with_output_even_for_a_watcher_that_never_reads(serve, make_gate):
    server = serve('[limits]\noutput_bytes = "4MiB"', fork=False)
    api, gate = server.api(), make_gate()
    flood = "yes 0123456789abcdef0123456789abcdef | head -c {}M; echo; echo {}"
    session_id = api.sh(
        f"{flood.format(20, 'warm')}; {gate.wait}; {flood.format(200, 'done')}; exec sleep 300",
        mode=pb.MODE_PIPES,
    )
    watch, pids = api.Watch(id=session_id), [server.process.pid, keeper_of(api, session_id)]
    position = api.expect(session_id, "warm").position
    before = sum(map(peak_memory, pids))
    gate.open()
    api.expect(session_id, "done", position)
    assert sum(map(peak_memory, pids)) - before < 40 * MIB
    watch.cancel()


def test_over_the_total_the_oldest_ended_sessions_of_the_largest_holder_go(serve):
    principals = "".join(map(principal, ("small", "large")))
    server = serve(f"[limits]\ntotal_output_bytes = 350_000\n{principals}")
    small, large = server.api(token="small"), server.api(token="large")
    fill = "head -c 100000 /dev/zero"
    modest = small.run("head -c 40000 /dev/zero").session.id
    running = large.sh(f"{fill}; echo up; exec cat")
    large.expect(running, "up")
    *_, third, fourth = (large.run(fill).session.id for _ in range(4))
    eventually(lambda: session_folders(server) == {modest, running, third, fourth})
    assert (small.ids(), large.ids()) == ([modest], [running, third, fourth])


def test_retention_removes_ended_sessions_and_reopens_owners_but_spares_notices(serve):
    server = serve(f'{QUICK_HEARTBEAT}[limits]\nretention = "300ms"')
    api = server.api()
    running = api.spawn("cat")
    server.api("closed").CloseOwner()
    ended = api.run("echo over", notify_on_exit=True).session.id
    eventually(lambda: session_folders(server) == {running})
    assert (api.ids(), noticed(api)) == ([running], [ended])
    eventually(lambda: not list((server.state_dir / "closed-owners").iterdir()))
    assert server.api("closed").run("exit 2").session.exit.code == 2


def test_an_owner_that_a_server_finds_over_its_limit_loses_its_oldest_ended_session(serve):
    server = serve("[limits]\nsessions_per_owner = 3")
    api = server.api()
    running, _, newest = api.spawn("cat"), api.run("true"), api.run("true").session.id
    server.config_file.write_text("[limits]\nsessions_per_owner = 2")
    assert server.restart().api().ids() == [running, newest]


@pytest.mark.timeout(600)
def test_a_principal_keeps_a_thousand_each_of_sessions_notices_and_closed_owners(serve):
    server = serve(f"{QUICK_HEARTBEAT}[limits]\nsessions_per_owner = 2000")
    api = server.api()
    request = {"command": "true", "description": "a test", "notify_on_exit": True, "wait": {}}
    oldest = [api.Spawn(**request).session.id for _ in range(3)]
    kept = set()
    while len(kept) < KEPT_PER_PRINCIPAL:
        batch = [api.Spawn.future(**request, mode=pb.MODE_PIPES) for _ in range(10)]
        kept.update(spawn.result().session.id for spawn in batch)
    for number in range(KEPT_PER_PRINCIPAL + 1):
        Api(api.channel, f"owner{number}").CloseOwner()
    eventually(lambda: session_folders(server) == kept)

    api = server.restart().api()
    assert set(api.ids(page_size=1000)) == set(noticed(api)) == kept
    with refused("SESSION_NOT_FOUND"):
        api.Get(id=oldest[-1])
    for name in ("notices", "closed-owners"):
        assert len(list((server.state_dir / name).iterdir())) == KEPT_PER_PRINCIPAL
    with refused("OWNER_CLOSED"):
        server.api("owner1").spawn("true")
    assert server.api("owner0").run("exit 2").session.exit.code == 2
