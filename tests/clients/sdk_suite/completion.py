"""Running a command to its end in one call, and feeding a session's stdin."""

import random
from contextlib import closing

import pytest

from ptyrpc.v1 import session_pb2
from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures, await_streams
from tests.harness import Server, eventually, is_alive, seconds

# This is many times what a Write takes, and twice what a session holds of unread input.
NOISE = random.Random(1).randbytes(700_000)
SMALL_AND_STRICT = """
[limits]
output_bytes = "1MiB"

[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "spawn", resource = "echo *", effect = "ask" },
  { action = "input", resource = "forbidden*", effect = "deny" },
]
"""


def sh(script, **fields):
    return {"command": "sh", "args": ["-c", script], **fields}


def assert_aborted(call):
    with fails("CANCELLED") as caught:
        call.result()
    assert caught.value.aborted


class Completion(Fixtures):
    @pytest.fixture(scope="class")
    @classmethod
    def strict_server(cls):
        with closing(Server(SMALL_AND_STRICT)) as server:
            yield server.start()

    def test_run_to_end_gives_the_output_and_the_exit_code(self, sdk, api, tmp_path):
        script = r"cat; pwd; printf '\377\0%s' $WORD; seq 50000 >&2; exit 3"
        done = sdk.RunToEnd(**sh(script, workdir=str(tmp_path), env={"WORD": "é"}))
        numbers = b"".join(b"%d\n" % number for number in range(1, 50001))
        assert done[:5] == (3, bytes(tmp_path) + b"\n\xff\0" + "é".encode(), numbers, 0, False)
        assert done.session.status == session_pb2.STATUS_EXITED

        on_terminal = sh("stty size >&2", mode=session_pb2.MODE_PTY, size={"rows": 7})
        assert sdk.RunToEnd(**on_terminal)[:4] == (0, b"7 120\r\n", b"", 0)
        assert sdk.RunToEnd(**sh("kill -KILL $$"))[:5] == (137, b"", b"", 0, False)
        assert sdk.RunToEnd(command="sleep", args=["99"], timeout=seconds(1)).timed_out
        with fails("FAILED_PRECONDITION", "COMMAND_NOT_FOUND"):
            sdk.RunToEnd(command="no-such-program")
        assert api.ids() == []

    def test_run_to_end_feeds_input_exactly(self, sdk, api):
        assert sdk.RunToEnd(command="cat", input=NOISE)[:4] == (0, NOISE, b"", 0)
        assert sdk.RunToEnd(command="cat", input=b"")[:2] == (0, b"")
        assert sdk.RunToEnd(command="head", args=["-c3"], input=NOISE)[:2] == (0, NOISE[:3])
        assert sdk.RunToEnd(**sh("exec <&-; echo closed", input=NOISE))[:2] == (0, b"closed\n")
        with fails("INVALID_ARGUMENT", "INVALID_FIELD") as caught:
            sdk.RunToEnd(command="cat", input=b"text", mode=session_pb2.MODE_PTY)
        assert caught.value.metadata == {"field": "input"}
        assert api.ids() == []

    def test_run_to_end_counts_the_output_that_is_missing(self, strict_server, proxy_to, connect):
        proxy = proxy_to({"": strict_server})
        sdk, api = connect(proxy.address, owner="missing"), strict_server.api("missing")
        done = sdk.RunToEnd(**sh("echo 123456; echo abcdef >&2", max_output_bytes=4))
        assert done[:4] == (0, b"1234", b"abcd", 6)

        # The command ends, and the server drops its first output, before the client can read any.
        spawned = proxy.hold_replies("Spawn")
        flood = sdk.begin("RunToEnd", command="head", args=["-c3000000", "/dev/zero"])
        first_kept = api.finish(eventually(api.ids)[0]).session.first_position
        spawned.set()
        done = flood.result()
        assert done.dropped_bytes == first_kept == 3_000_000 - len(done.stdout) > 0

    def test_run_to_end_outlives_lost_replies_and_a_crash(self, serve, proxy_to, connect, tmp_path):
        server = serve()
        proxy = proxy_to({"": server})
        proxy.replies_to_lose.update(Spawn=1, Write=2, Kill=1)
        done = connect(proxy.address).RunToEnd(command="cat", input=NOISE[:200_000])
        assert done[:4] == (0, NOISE[:200_000], b"", 0)

        script = f"echo before; until [ -e {tmp_path}/go ]; do sleep .02; done; cat"
        call = connect(server.address).begin("RunToEnd", **sh(script, input=NOISE))
        api = server.api()
        api.expect(eventually(api.ids)[0], "before")
        server.crash()
        (tmp_path / "go").touch()
        server.start()
        assert call.result()[:4] == (0, b"before\n" + NOISE, b"", 0)
        assert server.api().ids() == []

    def test_an_abandoned_run_to_end_leaves_no_session(self, server, api, proxy_to, connect):
        proxy = proxy_to({"": server})
        sdk = connect(proxy.address, owner=api.owner)
        for unread, method, count in [(b"", "Watch", 1), (NOISE, "Write", 8)]:
            call = sdk.begin("RunToEnd", command="sleep", args=["99"], input=unread)
            eventually(lambda: proxy.count(method) >= count)  # noqa: B023 (it is used at once)
            [session] = api.List().sessions
            call.abort()
            assert_aborted(call)
            assert (api.ids(), is_alive(session.pid)) == ([], False)

        # The command has started, but the client does not know its id yet.
        spawned = proxy.hold_replies("Spawn")
        call = sdk.begin("RunToEnd", command="sleep", args=["99"])
        eventually(api.ids)
        call.abort()
        sdk.GetServerInfo()  # Once the driver has answered this, it has seen the abort.
        spawned.set()
        assert_aborted(call)
        assert api.ids() == []

    def test_closing_the_client_removes_only_the_sessions_of_run_to_end(self, sdk, api):
        kept = sdk.sh("cat")
        sdk.begin("RunToEnd", command="sleep", args=["99"])
        await_streams(api, 1)
        for _ in range(3):  # These are still starting when the client is closed.
            sdk.begin("RunToEnd", command="sleep", args=["99"])
        sdk.close()
        assert api.ids() == [kept]

    def test_a_refused_or_held_run_to_end_leaves_nothing(self, strict_server, connect):
        sdk, api = connect(strict_server.address, owner="held"), strict_server.api("held")
        with fails("PERMISSION_DENIED", "BLOCKED"):
            sdk.RunToEnd(command="cat", input=b"forbidden words\n")
        held = sdk.begin("RunToEnd", command="echo", args=["held"])
        eventually(lambda: api.ListAsks().asks)
        held.abort()
        assert_aborted(held)
        eventually(lambda: not api.ListAsks().asks)
        assert api.ids() == []

    def test_write_and_feed_fill_and_close_a_stdin_pipe(self, sdk, api):
        def spawn(script):
            return sdk.Spawn(**sh(script, mode=session_pb2.MODE_PIPES, stdin=True)).session

        session = spawn("cat")
        assert session.stdin
        sdk.Write(id=session.id, text="first\r\n")
        assert sdk.Feed(id=session.id, raw_bytes=NOISE) is True
        sdk.Write(id=session.id, text="last", close_stdin=True)
        assert api.output(session.id)[0] == b"first\r\n" + NOISE + b"last"
        assert sdk.Feed(id=session.id, raw_bytes=b"too late") is False

        session = spawn("cat; echo eof; sleep 99")
        assert sdk.Feed(id=session.id, close_stdin=True) is True
        api.expect(session.id, "eof")
        assert sdk.Feed(id=session.id, raw_bytes=b"too late") is False
        with fails("FAILED_PRECONDITION", "STDIN_CLOSED"):
            sdk.Write(id=session.id, text="too late")
