"""The metadata that a proxy routes on."""

import pytest

from ptyrpc.v1 import permission_service_pb2
from tests.clients.sdk_suite.fixtures import Fixtures, await_streams, output_until
from tests.harness import seconds
from tests.mesh.envoy import NODES, Mesh

ASK_FOR_ECHO = """
[permissions]
rules = [
  { action = "*", resource = "*", effect = "allow" },
  { action = "spawn", resource = "echo *", effect = "ask" },
]
"""


class Routing(Fixtures):
    @pytest.fixture
    def nodes(self, serve):
        return {name: serve(ASK_FOR_ECHO, args=["--node", name]) for name in ("a", "b.zone-1")}

    def test_a_client_stays_on_its_node_and_ids_lead_to_theirs(self, nodes, proxy_to, connect):
        proxy = proxy_to(nodes)
        here, there = (server.api("me") for server in nodes.values())
        sdk = connect(proxy.address, owner="me")

        proxy.replies_to_lose["Spawn"] = 1
        ours = sdk.sh("true", notify_on_exit=True)
        assert (here.ids(), there.ids()) == ([ours], [])
        notices = sdk.Watch(notices=True)
        assert next(notices).exit.session.id == ours
        notices.leave()
        assert [session.id for session in sdk.List().sessions] == [ours]
        sdk.CloseOwner()
        assert proxy.calls[0] == ("GetServerInfo", "me", None)
        assert {(call.owner, call.node) for call in proxy.calls[1:]} == {("me", "a")}

        proxy.calls.clear()
        theirs = there.sh("read x", notify_on_exit=True)
        sdk.Resize(id=theirs, size={"rows": 9, "columns": 9})
        sdk.Signal(id=theirs, signal="WINCH")
        sdk.Write(id=theirs, text="\n")
        assert list(sdk.Watch(id=theirs))[-1].exit.session.id == theirs
        for method in (sdk.Wait, sdk.Read, sdk.Get, sdk.GetScreen, sdk.Kill):
            method(id=theirs)
        assert {(call.owner, call.node) for call in proxy.calls} == {("me", "b.zone-1")}

        proxy.calls.clear()
        sdk.Acknowledge(ids=[ours, theirs, ours])
        assert sorted(call.node for call in proxy.calls) == ["a", "b.zone-1"]

    def test_approvers_reach_a_given_node_or_that_of_an_id(self, nodes, proxy_to, connect):
        proxy = proxy_to(nodes)
        sdk = connect(proxy.address, env={"PTYRPC_NODE": "b.zone-1"})
        approver = connect(proxy.address, node="a")
        asks = sdk.WatchAsks()
        spawning = sdk.begin("Spawn", command="echo", args=["hi"])
        ask = next(asks).ask
        assert [listed.id for listed in sdk.ListAsks().asks] == [ask.id]
        assert approver.ListAsks().asks == []

        always = permission_service_pb2.DECISION_ALWAYS
        approval = approver.AnswerAsk(id=ask.id, decision=always).approval
        assert spawning.result().session.id.endswith(".b.zone-1")
        assert next(asks).ended_id == ask.id
        assert [listed.id for listed in sdk.ListApprovals().approvals] == [approval.id]
        assert approver.RevokeApproval(id=approval.id).revoked
        assert {call.owner for call in proxy.calls} == {"default"}

    def test_calls_behind_envoy_outlive_their_nodes_crash(self, tmp_path, cleanups, connect):
        name = NODES[0]
        mesh = cleanups.enter_context(Mesh(tmp_path)).start(name)
        node, sdk = mesh.nodes[name], connect(mesh.address)
        session_id = sdk.sh("stty -echo; echo before; read x; echo after")
        watch = sdk.Watch(id=session_id)
        seen = output_until(watch, b"before\r\n")
        watch.proceed()
        waiting = sdk.begin("Wait", id=session_id, wait={"timeout": seconds(90)})
        await_streams(node.api(), 2)
        node.restart()
        control = sdk.TakeControl(id=session_id)
        sdk.Write(id=session_id, text="\n", control_token=next(control).control_token)
        assert list(control) == []
        assert seen + b"".join(event.output.data for event in watch) == b"before\r\nafter\r\n"
        assert waiting.result().result.text.split() == ["before", "after"]
