"""On a full disk, commands block and Spawn is refused, but calls that free space still work."""

from contextlib import ExitStack

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.disks import LimitedDisk, SmallDisk, can_mount, small_tmpfs
from tests.durability.support import (
    QUICK_HEARTBEAT,
    keeper_of,
    kill,
    noticed,
    notices,
    numbers,
    session_folders,
)
from tests.harness import eventually, refused, seconds

CONFIG = f"{QUICK_HEARTBEAT}[limits]\nsessions_per_owner = 10"


@pytest.fixture(params=["tmpfs", "size-limit"])
def disk(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "tmpfs" and can_mount("tmpfs"):
            (mount_point := tmp_path / "disk").mkdir()
            made = SmallDisk(stack.enter_context(small_tmpfs(mount_point)), CONFIG)
        else:
            made = LimitedDisk(CONFIG)
        stack.callback(made.server.close)
        made.server.start()
        yield made


class Flood:
    """A command that has printed `1`, and will print the numbers up to `last` when told to."""

    def __init__(self, api, gate, last, **fields):
        self.id = api.sh(f"echo 1; {gate.wait}; seq 2 {last}; exit 6", **fields)
        self._gate = gate
        api.expect(self.id, "1")

    def run_into_full_disk(self, api):
        self._gate.open()
        api.expect(self.id, "^2$")  # The file's last block still had room.
        held = api.wait(self.id, idle=seconds(0.15)).session
        assert held.status == pb.STATUS_RUNNING
        assert held.total_bytes <= 8192
        return held


def test_commands_are_held_back_and_go_on_whole(disk, make_gate):
    server = disk.server
    api = server.api()
    floods = {
        Flood(api, make_gate(), 200_000): numbers(200_000),
        Flood(api, make_gate(), 200_000, mode=pb.MODE_PIPES): numbers(200_000, b"\n"),
        # This one exits while the last of its output is still to be stored.
        Flood(api, make_gate(), 3000, mode=pb.MODE_PIPES): numbers(3000, b"\n"),
    }
    with disk.kept_full():
        held = [flood.run_into_full_disk(api) for flood in floods]
        for _ in range(2):
            with refused("HOST_EXHAUSTED", "clean up"):
                api.spawn("true", notify_on_exit=True)
            assert session_folders(server) == {flood.id for flood in floods}
            assert list(api.List().sessions) == held
            api = server.restart().api()
    for flood, truth in floods.items():
        output, end = api.output(flood.id)
        assert output == truth
        assert (end.session.exit.code, end.session.exit.unsaved_bytes) == (6, 0)
        assert end.session.total_lines == truth.count(b"\n")
    assert api.run("echo room").text == "room\n"


def test_write_kill_cleanup_and_acknowledge_need_no_room(disk, gate):
    server = disk.server
    api, closing = server.api(), server.api("closing")
    flood, reader = Flood(api, gate, 200_000), api.prompt("sh", "-c", "stty -echo; read n; exit $n")
    old = api.run("echo old", notify_on_exit=True).session.id
    closing.spawn("cat")
    with disk.kept_full():
        held = flood.run_into_full_disk(api)
        write = {"id": reader, "text": "9\n", "request_id": "w", "wait": {}}
        assert api.Write(**write).result.session.exit.code == 9
        assert api.Write(**write).result.session.exit.code == 9
        killed = api.Kill(id=flood.id).session
        assert (killed.status, killed.total_bytes) == (pb.STATUS_KILLED, held.total_bytes)
        assert killed.exit.unsaved_bytes > 0
        api.Acknowledge(ids=[old])
        api.Kill(id=old, cleanup=True)
        closing.CloseOwner()
        with refused("OWNER_CLOSED"):
            closing.spawn("cat")
        assert session_folders(server) == {flood.id, reader}

        api = server.restart().api()
        assert (api.Get(id=flood.id).session, noticed(api)) == (killed, [])
        assert api.Get(id=reader).session.exit.code == 9


def test_notices_that_find_no_room_outlive_their_sessions_and_the_server(disk):
    server = disk.server
    api = server.api()
    script = "stty -echo; echo bye; read n; exit 3"
    ids = [api.prompt("sh", "-c", script, notify_on_exit=True) for _ in range(4)]
    kept, removed, acknowledged, lost = ids
    with disk.kept_full():
        for session_id in (kept, removed, acknowledged):
            api.Write(id=session_id, text="\n", wait={})
        kill(keeper_of(api, lost))
        api.finish(lost)
        for session_id in (removed, acknowledged):
            api.Kill(id=session_id, cleanup=True)
        assert noticed(api) == ids
        assert not list(server.state_dir.glob("notices/*.json"))
        api.Acknowledge(ids=[acknowledged])

        api = server.restart().api()
        codes = {notice.session.id: notice.session.exit.code for notice in notices(api)}
        assert (codes, api.ids()) == ({kept: 3, removed: 3, lost: -1}, [kept, lost])
    saved = {f"{session_id}.json" for session_id in codes}
    eventually(lambda: {path.name for path in server.state_dir.glob("notices/*")} == saved)
    api.Acknowledge(ids=ids)
    assert not noticed(server.restart().api())


def test_a_timeout_ends_a_session_whose_command_has_exited_on_a_full_disk(disk, gate):
    api = disk.server.api()
    flood = Flood(api, gate, 3000, mode=pb.MODE_PIPES, timeout=seconds(2))
    with disk.kept_full():
        gate.open()
        session = api.finish(flood.id).session
    assert (session.exit.code, session.exit.cause) == (6, pb.CAUSE_FINISHED)
    assert session.exit.unsaved_bytes == len(numbers(3000, b"\n")) - session.total_bytes > 0
