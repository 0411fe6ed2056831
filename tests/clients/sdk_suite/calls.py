"""Each call of the SDK, over a connection that does not fail."""

import shlex

from ptyrpc.v1 import pty_service_pb2, session_pb2, wait_pb2
from tests.clients.driving import fails, run
from tests.clients.sdk_suite.fixtures import Fixtures, await_streams, output_until
from tests.harness import seconds

NO_RM = """
[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "spawn", resource = "rm *", effect = "deny" },
]
"""


class Calls(Fixtures):
    def test_scenario(self, serve, connect):
        server = serve(NO_RM)
        sdk = connect(server.address)
        script = 'printf "Name? "; read name; echo "Hello, $name"; read go; seq 20000; sleep 99'
        spawned = sdk.Spawn(command="sh", args=["-c", script], wait={"input_wanted": True})
        session_id = spawned.session.id
        assert (spawned.result.reason, spawned.result.text.strip()) == (
            wait_pb2.REASON_INPUT_WANTED,
            "Name?",
        )

        greeting = {"pattern": r"Hello, (\w+)"}
        answered = sdk.Write(id=session_id, text="world", keys=["Enter"], wait=greeting)
        assert answered.result.groups == ["world"]
        [found] = sdk.Read(id=session_id, pattern="^hello", ignore_case=True).lines
        assert (found.number, found.text) == (2, "Hello, world")

        with fails("PERMISSION_DENIED", "BLOCKED"):
            sdk.Spawn(command="rm", args=["nothing"])

        watch = sdk.Watch(id=session_id)
        seen = output_until(watch, b"Hello, world\r\n")
        watch.proceed()
        server.crash()
        written = sdk.begin("Write", id=session_id, text="\n")
        server.start()
        assert written.result().bytes_written == 1
        seen += output_until(watch, b"\n20000\r\n")

        assert sdk.Kill(id=session_id).outcome == pty_service_pb2.OUTCOME_KILLED
        [last] = watch
        assert last.exit.session.exit.cause == session_pb2.CAUSE_KILL
        assert seen == server.api().output(session_id)[0]

    def test_example(self, example, server, api):
        printed = run(*example, PTYRPC_ADDRESS=server.address, PTYRPC_OWNER=api.owner)
        assert printed.splitlines() == [
            *("asked: Name?", "world", "Hello, world", "1", "2", "3"),
            *("exit code: 0", "line 2: Hello, world"),
        ]
        assert api.ids() == []

    def test_terminal_calls(self, sdk, api):
        script = 'trap "stty size" WINCH; trap "exit 7" INT; echo up; while :; do sleep .05; done'
        session_id = sdk.sh(script, size={"rows": 5}, wait={"literals": ["up"]})
        assert sdk.Resize(id=session_id, size={"rows": 3, "columns": 50}).session.size.rows == 3
        assert sdk.Wait(id=session_id, wait={"pattern": r"^\d+ \d+$"}).result.line == "3 50"
        assert sdk.GetScreen(id=session_id).lines == ["up", "3 50", ""]
        sdk.Signal(id=session_id, signal="INT")
        assert sdk.Wait(id=session_id).result.session.exit.code == 7
        assert sdk.Get(id=session_id).session.status == session_pb2.STATUS_EXITED

    def test_spans_and_bytes_arrive_as_given(self, sdk, api):
        session_id = sdk.sh("od -An -tx1 -N3", timeout=seconds(90.25))
        assert api.Get(id=session_id).session.timeout.ToTimedelta() == seconds(90.25)
        quiet = sdk.Wait(id=session_id, wait={"idle": seconds(0.01)}).result
        assert quiet.reason == wait_pb2.REASON_IDLE
        expired = sdk.Wait(id=session_id, wait={"timeout": seconds(0.01)}).result
        assert expired.reason == wait_pb2.REASON_WAIT_EXPIRED
        assert "ff fe 0a" in sdk.Write(id=session_id, raw_bytes=b"\xff\xfe\n", wait={}).result.text

    def test_description_is_the_command_line_cut_to_fit(self, sdk):
        for args in (["it's", "", "a b", "-x=1,2", "é", "x\n"], ["😀" * 3000]):
            session = sdk.Spawn(command="true", args=args).session
            assert session.description == shlex.join(["true", *args])[:2000]
        assert sdk.Spawn(command="true", description="mine").session.description == "mine"

    def test_list_gathers_every_page_and_close_owner_empties_it(self, sdk):
        ids = [sdk.sh("cat", labels={"odd": str(number % 2)}) for number in range(3)]
        assert [session.id for session in sdk.List(page_size=1).sessions] == ids
        assert [session.id for session in sdk.List(labels={"odd": "1"}).sessions] == ids[1:2]
        sdk.CloseOwner()
        assert sdk.List().sessions == []

    def test_errors_have_a_code_a_reason_and_metadata(self, sdk):
        with fails("INVALID_ARGUMENT", "INVALID_FIELD") as caught:
            sdk.Spawn(command="true", title="é" * 501)
        assert caught.value.metadata == {"field": "title"}
        assert "500" in str(caught.value)
        with fails("NOT_FOUND", "SESSION_NOT_FOUND"):
            next(sdk.Watch(id="pty_00000000"))
        with fails("NOT_FOUND", "SESSION_NOT_FOUND"):
            sdk.Kill(id="pty_00000000", cleanup=True)
        with fails("FAILED_PRECONDITION", "WRONG_NODE") as caught:
            sdk.Get(id="pty_00000000.nœud")
        assert caught.value.metadata == {"node": "nœud"}

    def test_abandoned_calls_free_their_streams(self, sdk, api):
        session_id = sdk.sh("echo up; cat")
        left, aborted = sdk.Watch(id=session_id), sdk.Watch(id=session_id)
        waiting = sdk.begin("Wait", id=session_id, wait={"timeout": seconds(999)})
        next(left)
        output_until(aborted, b"\n")
        await_streams(api, 3)
        left.leave()
        aborted.proceed()
        for call in (aborted, waiting):
            call.abort()
            with fails("CANCELLED") as caught:
                call.result()
            assert caught.value.aborted
        await_streams(api, 0)

    def test_close_cancels_open_calls_and_leaves_sessions(self, sdk, api):
        session_id = sdk.sh("cat")
        sdk.Watch(id=session_id)
        sdk.begin("Wait", id=session_id, wait={"timeout": seconds(999)})
        await_streams(api, 2)
        sdk.close()
        await_streams(api, 0)
        assert api.Get(id=session_id).session.status == session_pb2.STATUS_RUNNING
