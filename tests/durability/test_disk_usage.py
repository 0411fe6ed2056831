"""Every file of a session counts towards the disk limits, and no result is removed for nothing."""

import sys

from ptyrpc.v1 import session_pb2 as pb
from tests.durability.support import session_folders
from tests.harness import eventually

COLOURED_SCREEN = """
import sys
for cell in range(200 * 200):
    sys.stdout.write(f"\\033[38;5;{cell % 256}mx")
    if cell % 2000 == 1999:
        sys.stdout.flush()
        input()
"""
# Each write waits until the keeper has read it, so that every byte switches the stream.
ALTERNATING = """
import fcntl, os, termios
for number in range(3000):
    os.write(stream := 1 + number % 2, b"x")
    while fcntl.ioctl(stream, termios.FIONREAD, b"\\0" * 4) != b"\\0" * 4:
        os.sched_yield()
"""


def usage_on_disk(server, api):
    """Wait until the reported usage is the size of every session's files, and return it."""

    def agreed():
        size = sum(path.stat().st_size for path in server.state_dir.glob("sessions/*/*"))
        return api.GetServerInfo().usage.output_bytes == size and size

    return eventually(agreed)


def test_case_58_usage_counts_checkpoints_sizes_and_receipts(serve):
    server = serve('[limits]\noutput_bytes = "64KiB"')
    api = server.api()
    size = {"rows": 400, "columns": 200}
    session_id = api.prompt(sys.executable, "-c", COLOURED_SCREEN, size=size)
    for number in range(19):
        api.Write(id=session_id, text="\n", request_id=str(number), wait={"input_wanted": True})
        api.GetScreen(id=session_id)
    api.Resize(id=session_id, size={"rows": 401, "columns": 200})
    eventually(lambda: usage_on_disk(server, api) > 400_000)
    api.Kill(id=session_id)
    api = server.restart().api()
    assert usage_on_disk(server, api) > 400_000
    api.Kill(id=session_id, cleanup=True)
    assert api.GetServerInfo().usage.output_bytes == 0


def test_case_58_the_total_counts_indexes(serve):
    server = serve("[limits]\ntotal_output_bytes = 80_000")
    api = server.api()
    _, second = (
        api.finish(api.spawn(sys.executable, "-c", ALTERNATING, mode=pb.MODE_PIPES)).session
        for _ in range(2)
    )
    eventually(lambda: session_folders(server) == {second.id})
    assert (second.total_bytes, usage_on_disk(server, api) > 48_000) == (3000, True)


def test_case_59_a_small_result_is_kept_while_running_sessions_exceed_the_total(serve):
    server = serve("[limits]\ntotal_output_bytes = 200_000\nsessions_per_owner = 10")
    api = server.api()
    running = api.sh("head -c 300000 /dev/zero; echo up; exec cat")
    api.expect(running, "up")
    small = api.run("echo result").session.id
    api.run("head -c 100000 /dev/zero")
    eventually(lambda: session_folders(server) == {running, small})
    assert api.lines(small) == ["result"]
    # Small sessions are still bounded, because together they may not exceed the total.
    _, *newest = (api.run("head -c 60000 /dev/zero").session.id for _ in range(4))
    eventually(lambda: session_folders(server) == {running, *newest})
