"""Lost replies, broken connections and servers that are gone."""

from ptyrpc.v1 import pty_service_pb2, wait_pb2
from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures, await_streams, output_until
from tests.harness import eventually, seconds


def kinds(events):
    return [event.WhichOneof("event") for event in events]


def data(events):
    return b"".join(event.output.data for event in events)


class Outages(Fixtures):
    def test_lost_replies_do_nothing_twice(self, server, api, proxy_to, connect):
        proxy = proxy_to({"": server})
        proxy.replies_to_lose.update(Spawn=2, Write=2, Signal=1, Kill=1)
        sdk = connect(proxy.address, owner=api.owner)
        session_id = sdk.sh("read first; read second; echo got $first $second; cat")
        assert api.ids() == [session_id]

        sdk.Write(id=session_id, text="one\n")
        assert sdk.Write(
            id=session_id, text="two\n", wait={"pattern": "^got (.+ .+)"}
        ).result.groups == ["one two"]

        with fails("UNAVAILABLE"):
            sdk.Signal(id=session_id, signal="WINCH")

        killed = sdk.Kill(id=session_id, cleanup=True)
        assert (killed.session.id, killed.outcome) == (
            session_id,
            pty_service_pb2.OUTCOME_ALREADY_ENDED,
        )
        assert api.ids() == []
        assert [proxy.count(name) for name in ("Spawn", "Write", "Signal", "Kill")] == [3, 4, 1, 2]

    def test_a_repeated_wait_gets_what_is_left_of_its_timeout(self, server, api, proxy_to, connect):
        proxy = proxy_to({"": server})
        proxy.replies_to_lose["Wait"] = 1
        sdk = connect(proxy.address, owner=api.owner)
        result = sdk.Wait(id=api.sh("cat"), wait={"timeout": seconds(0.1)}).result
        assert result.reason == wait_pb2.REASON_WAIT_EXPIRED
        first, second = map(pty_service_pb2.WaitRequest.FromString, proxy.requests)
        assert seconds(0) < second.wait.timeout.ToTimedelta() < first.wait.timeout.ToTimedelta()

    def test_calls_in_flight_survive_a_crash(self, serve, connect):
        server = serve("[server]\nheartbeat = 0.1")
        sdk = connect(server.address)
        script = "stty -echo; printf 'old\\nbuild '; read x; echo passed; echo build passed; read x"
        session_id = sdk.sh(script, wait={"input_wanted": True})
        split = sdk.Watch(id=session_id, pattern="^build passed")
        matched = sdk.Watch(id=session_id, literals=["old", "passed"])
        silent = sdk.Watch(id=session_id, pattern="passed", skip_output=True)
        from_now = sdk.Watch(id=session_id, from_now=True)
        spawning = sdk.begin("Spawn", command="cat", wait={"pattern": "typed"})
        assert output_until(split, b"build ") == b"old\r\nbuild "
        before = [next(matched)]
        while "match" not in kinds(before):
            before.append(next(matched))
        await_streams(server.api(), 5)
        eventually(lambda: len(server.api().ids()) == 2)
        # The SDK's streams are older than this one, so they too have had a heartbeat by now.
        # The assertions below check that the SDK hid it.
        assert next(server.api().Watch(id=session_id, from_now=True)).HasField("heartbeat")

        api = server.restart().api()
        api.Write(id=session_id, text="\n\n")
        _, cat = api.ids()
        api.Write(id=cat, text="typed\n")

        spawned = spawning.result()
        assert (spawned.session.id, spawned.result.reason) == (cat, wait_pb2.REASON_MATCH)
        assert len(api.ids()) == 2
        new = b"passed\r\nbuild passed\r\n"
        split = list(split)
        assert data(split) == data(from_now) == new
        assert split[0].output.position == len(b"old\r\nbuild ")
        # The first matching line began before the crash and ended after it.
        [match] = [event.match for event in split if event.HasField("match")]
        assert match.position <= len(b"old\r\nbuild passed\r\n")
        matched = [*before, *matched]
        assert (data(matched), kinds(matched).count("match")) == (b"old\r\nbuild " + new, 1)
        assert set(kinds(split)) == {"output", "match", "exit"}
        assert kinds(silent) == ["match", "exit"]

    def test_a_gap_is_told_once(self, serve, connect):
        server = serve('[limits]\noutput_bytes = "1MiB"')
        sdk = connect(server.address)
        session_id = sdk.sh("seq 400000; read x", wait={"input_wanted": True})
        watch = sdk.Watch(id=session_id, pattern="never")
        gap = next(watch).gap
        seen = output_until(watch, b"\n400000\r\n")
        api = server.restart().api()
        api.Write(id=session_id, text="\n")
        rest = list(watch)
        assert "gap" not in kinds(rest)
        assert (gap.start, gap.end) == (0, rest[-1].exit.session.first_position)
        assert seen + data(rest) == api.output(session_id)[0]

    def test_calls_sit_out_a_server_that_is_stopping(self, serve, connect):
        server = serve('[server]\non_stop = "keep"', listen="127.0.0.1:0", args=["--insecure"])
        sdk = connect(server.address)
        session_id = sdk.sh("cat")
        watch = sdk.Watch(id=session_id)
        waiting = sdk.begin("Wait", id=session_id, wait={"timeout": seconds(90)})
        await_streams(server.api(), 2)
        server.stop()
        signalling = sdk.begin("Signal", id=session_id, signal="TERM")
        server.start()
        signalling.result()
        assert waiting.result().result.session.exit.signal == "SIGTERM"
        assert kinds(watch) == ["exit"]

    def test_retries_end_with_their_time_or_an_abort(self, tmp_path, connect):
        address = f"unix:{tmp_path}/absent"
        brief = connect(address, retryMs=100)
        for call in (brief.begin("Spawn", command="true"), brief.Watch(id="pty_00000000")):
            with fails("UNAVAILABLE") as caught:
                call.result()
            assert address in str(caught.value)

        call = connect(address, retryMs=999_000).begin("List")
        call.abort()
        with fails("CANCELLED") as caught:
            call.result()
        assert caught.value.aborted
