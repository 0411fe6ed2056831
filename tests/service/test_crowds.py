"""Many waits and watchers at once get right results while the server limits their memory."""

import sys

import grpc

from ptyrpc.addresses import grpc_target
from ptyrpc.limits import KIB, MIB
from ptyrpc.v1 import wait_pb2 as pb
from tests.harness import Api, seconds

LONG_LINES = """
import termios
mode = termios.tcgetattr(0); mode[3] &= ~termios.ECHO; termios.tcsetattr(0, termios.TCSANOW, mode)
print('\\r' + '漢' * 330_000, end=''); input()
print('first', end=''); input()
print('a' * 2_000_000, end=''); input()
print('\\nsecond'); input()
"""


def test_more_waits_on_a_long_line_than_may_keep_it_still_match_as_it_grows(api):
    """Case 53. Each wait holds 5 MB by the server's count, so most must forget the line."""
    session_id = api.prompt(sys.executable, "-c", LONG_LINES)

    def start(pattern):
        wait = {"pattern": pattern, "timeout": seconds(90), "max_text_bytes": 100}
        return [api.Wait.future(id=session_id, wait=wait) for _ in range(6)]

    def catch_up():
        """A wait with no pattern match scans the whole line, as the earlier ones do first."""
        result = api.wait(session_id, pattern="absent", input_wanted=True, max_text_bytes=1)
        assert result.reason == pb.REASON_INPUT_WANTED

    firsts, seconds_ = start("漢(first)"), start("^second|^$")
    catch_up()
    api.Write(id=session_id, text="\n")
    assert [wait.result().result.groups for wait in firsts] == [["first"]] * 6
    for _ in range(2):
        api.Write(id=session_id, text="\n")
        catch_up()
    assert [wait.result().result.line for wait in seconds_] == ["second"] * 6


def test_stalled_watchers_make_events_small_and_lose_nothing(server, api):
    """Case 54."""
    session_id = api.run(f"head -c {6 * MIB} /dev/zero").session.id
    # Without probing, gRPC keeps its window small, and the output backs up in the server.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(grpc_target(server.address), options) as channel:
        stalled = [Api(channel, api.owner).Watch(id=session_id) for _ in range(12)]
        for watch in stalled:
            watch.initial_metadata()
        *events, _ = api.Watch(id=session_id)
        assert {len(event.output.data) for event in events[-10:]} == {32 * KIB}
        for watch in stalled:
            assert sum(len(event.output.data) for event in watch) == 6 * MIB
    assert len(next(api.Watch(id=session_id)).output.data) > 32 * KIB
