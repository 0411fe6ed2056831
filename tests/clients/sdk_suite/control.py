"""TakeControl, the timed Watch and the observer role."""

from ptyrpc.v1 import session_pb2, wait_pb2
from tests.access.configs import principal
from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures, await_streams, output_until
from tests.harness import seconds

SMALL = {"rows": 9, "columns": 50}


def rows_of(events):
    return [event.resize.size.rows for event in events if event.HasField("resize")]


class Control(Fixtures):
    def test_only_the_token_types_until_control_is_released(self, sdk):
        shell = sdk.Spawn(shell=True).session.id
        control = sdk.TakeControl(id=shell)
        grant = next(control)
        assert (grant.session.id, grant.session.controller) == (shell, "local")
        calls = {
            "Run": {"script": "true"},
            "Write": {"text": "#"},
            "Feed": {"raw_bytes": b"\n"},
            "Resize": {"size": SMALL},
        }
        for method, fields in calls.items():
            with fails("FAILED_PRECONDITION", "SESSION_CONTROLLED") as caught:
                sdk.begin(method, id=shell, **fields).result()
            assert caught.value.metadata == {"controller": "local"}
            sdk.begin(method, id=shell, control_token=grant.control_token, **fields).result()
        with fails("FAILED_PRECONDITION", "SESSION_CONTROLLED"):
            next(sdk.TakeControl(id=shell))
        brief = {"control_released": True, "timeout": seconds(0.01)}
        assert sdk.Wait(id=shell, wait=brief).result.reason == wait_pb2.REASON_WAIT_EXPIRED
        waiting = sdk.begin("WaitAny", targets=[{"id": shell}], wait={"control_released": True})

        control.leave()
        assert sdk.Write(id=shell, text="#", wait=brief).result.session.size.rows == 40
        assert waiting.result().result.reason == wait_pb2.REASON_CONTROL_RELEASED
        with fails("FAILED_PRECONDITION", "CONTROL_ENDED"):
            sdk.Write(id=shell, text="#", control_token=grant.control_token)

    def test_a_write_never_overtakes_a_release(self, sdk, api):
        session_id = api.prompt("cat")
        for _ in range(20):
            control = sdk.TakeControl(id=session_id)
            sdk.Resize(id=session_id, size=SMALL, control_token=next(control).control_token)
            control.leave()
            assert api.Write(id=session_id, text="x").bytes_written == 1

    def test_control_ends_with_the_session(self, sdk, api):
        session_id = api.prompt("cat")
        control = sdk.TakeControl(id=session_id)
        sdk.Write(id=session_id, keys=["C-d"], control_token=next(control).control_token)
        assert list(control) == []
        with fails("FAILED_PRECONDITION", "NOT_RUNNING"):
            next(sdk.TakeControl(id=session_id))

    def test_lost_control_is_an_error_and_is_not_taken_again(self, serve, connect):
        server = serve("[server]\nheartbeat = 0.1")
        sdk, session_id = connect(server.address), server.api().prompt("cat")
        control = sdk.TakeControl(id=session_id)
        next(control)
        # The SDK's stream is older than this one, so it too has had a heartbeat by now.
        assert next(server.api().Watch(id=session_id, from_now=True)).HasField("heartbeat")
        server.restart()
        with fails("UNAVAILABLE"):
            next(control)
        assert sdk.Write(id=session_id, text="x").bytes_written == 1

    def test_control_reaches_the_sessions_node(self, serve, proxy_to, connect):
        here, there = serve(args=["--node", "a"]), serve(args=["--node", "b"])
        proxy = proxy_to({"a": here, "b": there})
        sdk, session_id = connect(proxy.address, node="a"), there.api().prompt("cat")
        control = sdk.TakeControl(id=session_id)
        sdk.Write(id=session_id, text="x", control_token=next(control).control_token)
        control.leave()
        assert {call.node for call in proxy.calls} == {"b"}
        assert there.api().Get(id=session_id).session.controller == ""

    def test_a_timed_watch_gives_each_resize_once_across_restarts(self, serve, connect):
        server = serve()
        sdk, api = connect(server.address), server.api()
        session_id = api.prompt("sh", "-c", "stty -echo; echo one; read x; echo two; read x")

        def resize(*heights):
            for rows in heights:
                api.Resize(id=session_id, size={"rows": rows, "columns": 50})

        # A watch that is still searching starts again from the beginning after each restart.
        watches = [sdk.Watch(id=session_id, timed=True, pattern=each) for each in ("", "never")]
        for watch in watches:
            first = next(watch).output
            assert (first.HasField("time"), first.size.rows) == (True, 40)
            if not first.data.endswith(b"\n"):
                output_until(watch, b"\n")
        resize(10, 11)
        for watch in watches:
            assert rows_of([next(watch), next(watch)]) == [10, 11]

        api = server.restart().api()
        resize(10)
        api.type(session_id, "\n")
        for watch in watches:
            assert rows_of([next(watch)]) == [10]
            assert output_until(watch, b"\n") == b"two\r\n"

        resize(12)
        api = server.restart().api()
        resize(13)
        api.Write(id=session_id, text="\n")
        for watch in watches:
            *rest, last = watch
            assert (rows_of(rest), len(rest), last.HasField("exit")) == ([12, 13], 2, True)
        assert rows_of(sdk.Watch(id=session_id)) == []

    def test_a_timed_watch_from_now_repeats_no_resize(self, serve, connect):
        server = serve()
        sdk, api = connect(server.address), server.api()
        session_id = api.prompt("cat")
        api.Resize(id=session_id, size={"rows": 10, "columns": 50})
        watch = sdk.Watch(id=session_id, timed=True, from_now=True)
        await_streams(api, 1)
        api.Resize(id=session_id, size={"rows": 11, "columns": 50})
        assert rows_of([next(watch)]) == [11]
        api = server.restart().api()
        api.Resize(id=session_id, size={"rows": 12, "columns": 50})
        api.Kill(id=session_id)
        assert rows_of(watch) == [12]

    def test_an_observer_does_not_keep_trying_to_acknowledge(self, serve, proxy_to, connect):
        server = serve(principal("agent") + principal("eve", "observer"))
        session_id = server.api(token="agent").run("true", notify_on_exit=True).session.id
        later = server.api(token="agent").run("true", notify_on_exit=True).session.id
        proxy = proxy_to({"": server})
        sdk = connect(proxy.address, token="eve")
        for each in (session_id, later):
            assert sdk.Wait(id=each).result.session.status == session_pb2.STATUS_EXITED
        sdk.close()
        assert proxy.count("Acknowledge") == 2
