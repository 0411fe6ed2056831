"""The fields that came after the first release, and the feature checks that go before them."""

import pytest

from ptyrpc.v1 import session_pb2
from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures
from tests.harness import eventually, seconds
from tests.release.servers import serving
from tests.release.versions import install_release

ONE_PERSON = """
[server]
project_from_caller = true

[limits]
sessions_per_owner = 1

[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "spawn", resource = "echo *", effect = "ask" },
]
"""


def uses_of_features(sdk, session_id):
    """Each feature's name, with a call that needs it."""
    rendered, released = {"rendered": True}, {"control_released": True}
    size = {"rows": 9, "columns": 9}
    return [
        ("inherited_env", lambda: sdk.Spawn(command="true", inherited_env={"A": "1"})),
        ("project", lambda: sdk.Spawn(command="true", project="/")),
        ("rendered", lambda: sdk.Spawn(command="true", wait=rendered)),
        ("lease", lambda: next(sdk.Watch(notices=True, lease=seconds(5)))),
        ("keep_output", lambda: sdk.CloseOwner(keep_output=True)),
        ("stdin", lambda: sdk.Spawn(command="cat", mode=session_pb2.MODE_PIPES, stdin=True)),
        ("stdin", lambda: sdk.RunToEnd(command="cat", input=b"text")),
        ("shell", lambda: sdk.Spawn(command="bash", shell=True)),
        ("listening", lambda: sdk.Spawn(command="true", wait={"listening": True})),
        ("sandbox", lambda: sdk.Spawn(command="true", sandbox="workspace")),
        ("sandbox", lambda: sdk.Spawn(command="true", default_sandbox="workspace")),
        ("sandbox", lambda: sdk.RunToEnd(command="true", sandbox="workspace")),
        ("control", lambda: sdk.Write(id=session_id, text="x", control_token="t")),
        ("control", lambda: sdk.Run(id=session_id, script="true", control_token="t")),
        ("control", lambda: sdk.Resize(id=session_id, size=size, control_token="t")),
        ("control", lambda: sdk.Wait(id=session_id, wait=released)),
        ("control", lambda: sdk.WaitAny(targets=[{"id": session_id}], wait=released)),
        ("timed", lambda: next(sdk.Watch(id=session_id, timed=True))),
        ("stdin", lambda: sdk.Write(id=session_id, close_stdin=True)),
        ("stdin", lambda: sdk.Feed(id=session_id, close_stdin=True)),
        ("shell", lambda: sdk.Wait(id=session_id, wait={"command_done": True})),
        ("listening", lambda: sdk.Wait(id=session_id, wait={"listening": True})),
        ("rendered", lambda: sdk.Write(id=session_id, text="\n", wait=rendered)),
        ("rendered", lambda: sdk.Wait(id=session_id, wait=rendered)),
        ("column", lambda: sdk.Read(id=session_id, column=1)),
    ]


class AddedFields(Fixtures):
    @pytest.fixture(scope="class")
    @classmethod
    def released_server(cls):
        with serving(install_release(), '[server]\nnode = "old"') as server:
            yield server

    def test_a_released_server_is_sent_no_added_field(self, released_server, proxy_to, connect):
        proxy = proxy_to({"old": released_server})
        sdk = connect(proxy.address)
        for feature, call in uses_of_features(sdk, "pty_00000000.old"):
            with fails("FAILED_PRECONDITION", "SERVER_TOO_OLD") as caught:
                call()
            assert caught.value.metadata == {"feature": feature}
        assert {call.method for call in proxy.calls} == {"GetServerInfo"}

    def test_a_method_that_the_server_lacks_is_named_as_a_feature(self, released_server, connect):
        sdk, session_id = connect(released_server.address), "pty_00000000.old"
        for feature, call in [
            ("shell", sdk.begin("Run", id=session_id, script="true")),
            ("shell", sdk.begin("ListCommands", id=session_id)),
            ("wait_any", sdk.begin("WaitAny", targets=[{"id": session_id}])),
            ("control", sdk.begin("TakeControl", id=session_id)),
            ("reload", sdk.begin("Reload")),
        ]:
            with fails("FAILED_PRECONDITION", "SERVER_TOO_OLD") as caught:
                call.result()
            assert caught.value.metadata == {"feature": feature}
        assert sdk.RunToEnd(command="echo", args=["old"])[:2] == (0, b"old\n")

    def test_a_retry_sends_no_sandbox_to_an_older_server_that_has_taken_over(
        self, server, released_server, proxy_to, connect
    ):
        proxy = proxy_to({"": server})
        proxy.replace_at("Spawn", released_server)
        with fails("FAILED_PRECONDITION", "SERVER_TOO_OLD"):
            connect(proxy.address, owner="retried").Spawn(command="true", sandbox="read-only")
        assert [call.method for call in proxy.calls] == ["GetServerInfo", "Spawn", "GetServerInfo"]
        assert released_server.api("retried").ids() == []

    def test_a_command_that_a_proxy_sent_to_an_older_server_is_killed(
        self, server, released_server, proxy_to, connect
    ):
        # The server that answers the check has no node name, so the Spawn cannot be routed to it.
        sdk = connect(proxy_to({"": server, "old": released_server}).address, owner="astray")
        with fails("FAILED_PRECONDITION", "SERVER_TOO_OLD") as caught:
            sdk.Spawn(command="cat", sandbox="read-only")
        assert 'without the sandbox "read-only", so it has been killed' in str(caught.value)
        [session] = released_server.api("astray").List().sessions
        assert caught.value.metadata == {"feature": "sandbox", "id": session.id}
        assert session.status == session_pb2.STATUS_KILLED

    def test_a_feature_is_checked_on_the_sessions_node(
        self, serve, released_server, proxy_to, connect
    ):
        proxy = proxy_to({"new": serve(args=["--node", "new"]), "old": released_server})
        sdk = connect(proxy.address)
        ours = sdk.Spawn(command="echo", args=["hi"], wait={}, inherited_env={"A": "1"}).session.id
        assert [call.method for call in proxy.calls] == ["GetServerInfo", "Spawn"]
        for _, call in uses_of_features(sdk, "pty_00000000.old")[-13:]:
            with fails("FAILED_PRECONDITION", "SERVER_TOO_OLD"):
                call()
            assert proxy.calls[-1] == ("GetServerInfo", "default", "old")
        assert sdk.Read(id=ours, column=1).lines[0].text == "i"
        assert sdk.GetServerInfo().node == "new"

    def test_calls_with_no_added_field_check_nothing(self, released_server, proxy_to, connect):
        proxy = proxy_to({"old": released_server})
        sdk = connect(proxy.address, owner="plain", node="old")
        session_id = sdk.Spawn(command="head", args=["-n1"], inherited_env={}).session.id
        sdk.Write(id=session_id, text="hi\n", wait={"rendered": False})
        sdk.Wait(id=session_id)
        sdk.Read(id=session_id, column=0)
        sdk.CloseOwner(keep_output=False)
        methods = [call.method for call in proxy.calls]
        assert methods == ["Spawn", "Write", "Wait", "Read", "CloseOwner"]

    def test_callers_environment_project_evictions_and_held_calls(self, serve, connect, tmp_path):
        server = serve(ONE_PERSON)
        sdk = connect(server.address)
        first = sdk.Spawn(
            command="sh",
            args=["-c", "echo $COLOUR; pwd"],
            inherited_env={"COLOUR": "red"},
            project=str(tmp_path),
            wait={},
        )
        assert first.result.text.split() == ["red", str(tmp_path)]
        assert sdk.Spawn(command="true", wait={}).evicted == [first.session.id]

        held = server.api().Spawn.future(command="echo", args=["a"], description="held")
        [call] = eventually(lambda: sdk.GetServerInfo().held_calls)
        assert (call.ask_id, call.action) == (server.api().ListAsks().asks[0].id, "spawn")
        held.cancel()

    def test_rendered_text_and_stopped_processes(self, sdk):
        script = r"printf 'one\n\033[Atwo\n'; read x; printf '\033[?1049h\033[Hfull\n'; read x"
        wait = {"input_wanted": True, "rendered": True}
        spawned = sdk.Spawn(command="sh", args=["-c", script], wait=wait)
        assert (spawned.result.text.split(), spawned.result.alternate) == (["two"], False)
        result = sdk.Write(id=spawned.session.id, text="\n", wait=wait).result
        assert (result.text.split(), result.alternate) == (["full"], True)

        session_id = sdk.Spawn(command="sh", args=["-c", "kill -STOP $$"]).session.id
        quiet = {"idle": seconds(0.05)}
        assert eventually(lambda: sdk.Wait(id=session_id, wait=quiet).result.stopped) == ["sh"]

    def test_columns_of_a_long_line(self, sdk):
        session_id = sdk.Spawn(command="printf", args=["a%03000dend\n", "0"], wait={}).session.id
        [line] = sdk.Read(id=session_id, pattern="end", column=3000).lines
        assert (line.text, line.match_column) == ("0end", 3001)
        assert sdk.Read(id=session_id, pattern="a").lines[0].HasField("match_column")
        assert not sdk.Read(id=session_id).lines[0].HasField("match_column")

    def test_a_lease_and_keep_output_end_sessions_and_keep_them(self, sdk, api):
        leased = api.prompt("sh", "-c", "echo leased; cat")
        noticed = api.run("true", notify_on_exit=True).session.id
        notices = sdk.Watch(notices=True, lease=seconds(1))
        assert next(notices).exit.session.id == noticed
        notices.leave()
        assert api.finish(leased).session.exit.cause == session_pb2.CAUSE_OWNER_CLOSED

        closed = api.prompt("sh", "-c", "echo closed; cat")
        sdk.CloseOwner(keep_output=True)
        assert api.Get(id=closed).session.exit.cause == session_pb2.CAUSE_OWNER_CLOSED
        assert api.lines(leased) + api.lines(closed) == ["leased", "closed"]
