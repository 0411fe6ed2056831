"""Every version must open this state directory of format 1, which a real server made."""

import os
from pathlib import Path

import pytest

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.make_fixture import CONFIG
from tests.durability.support import notices, numbers
from tests.harness import refused

FIXTURE = Path(__file__).parent / "fixtures/format-1"
YEAR_2100 = 4_102_444_800


def check_out(target, file_time, umask):
    for source in sorted(FIXTURE.rglob("*")):
        if source.is_file():
            copy = target / source.relative_to(FIXTURE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
    for path in (target, *target.rglob("*")):
        path.chmod((0o777 if path.is_dir() else 0o666) & ~umask)
        os.utime(path, (file_time, file_time))


@pytest.mark.parametrize(("file_time", "umask"), [(0, 0o077), (YEAR_2100, 0o002)])
def test_a_state_directory_of_format_1_opens_whole(make_server, file_time, umask):
    server = make_server(CONFIG)
    check_out(server.state_dir, file_time, umask)
    api = server.start().api("sample")
    greeter, pipes, long, running = sessions = api.List().sessions
    assert [(s.title, s.status, s.exit.code, s.exit.signal) for s in sessions] == [
        ("greeter", pb.STATUS_EXITED, 3, ""),
        ("pipes", pb.STATUS_EXITED, 143, "SIGTERM"),
        ("long", pb.STATUS_EXITED, 0, ""),
        ("running", pb.STATUS_LOST, -1, ""),
    ]

    assert (greeter.description, greeter.workdir) == ("greets", "/")
    assert greeter.labels == {"kind": "terminal"}
    assert api.output(greeter.id)[0] == b"world\r\n\x1b[1mhello\x1b[m world\r\n"
    assert api.GetScreen(id=greeter.id).lines[:2] == ["world", "hello world"]
    lines = [(line.text, line.stream) for line in api.Read(id=pipes.id).lines]
    assert lines == [("out", pb.STREAM_STDOUT), ("err", pb.STREAM_STDERR)]
    assert api.lines(running.id) == ["typed", "typed"]

    assert (long.first_position, long.total_bytes, long.total_lines) == (2816, 4893, 1000)
    assert api.output(long.id)[0] == numbers(1000)[2816:]
    lines = [(line.number, line.text) for line in api.Read(id=long.id).lines]
    assert lines == [(number, str(number)) for number in range(586, 1001)]
    screen = api.GetScreen(id=long.id)
    assert screen.size == long.size == pb.Size(rows=5, columns=20)
    assert screen.lines[:4] == ["997", "998", "999", "1000"]

    respawned = api.Spawn(
        command="sh",
        args=greeter.args,
        description="greets",
        title="greeter",
        labels={"kind": "terminal"},
        notify_on_exit=True,
        request_id="spawn-1",
    )
    assert respawned.session == greeter
    rewritten = api.Write(id=greeter.id, text="world", keys=["Enter"], request_id="write-1")
    assert (rewritten.position, rewritten.bytes_written) == (0, 6)
    assert api.Write(id=running.id, text="typed\n", request_id="write-2").bytes_written == 6

    told = {notice.session.id: notice.last_line for notice in notices(api)}
    assert told == {greeter.id: "hello world", running.id: "typed"}
    with refused("OWNER_CLOSED"):
        server.api("closed").spawn("true")
    assert [list(found.resources) for found in api.ListApprovals().approvals] == [["echo approved"]]
    assert api.finish(api.spawn("echo", "approved")).text == "approved\n"
    assert not [entry for entry in server.log() if entry["level"] == "error"]
