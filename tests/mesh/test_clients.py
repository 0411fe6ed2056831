"""The Python SDK through the shipped Envoy config, while nodes join, die and come back."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ptyrpc.access.principals import hash_token
from ptyrpc.client import Client, Decision, Reason, Status, UnavailableError, Until
from ptyrpc.names import node_of
from tests.harness import eventually
from tests.mesh.envoy import NODES

FIRST, SECOND, THIRD = NODES


def client_of(mesh, owner, **options):
    return mesh.enter_context(Client(mesh.address, owner=owner, **options))


def test_fifty_owners_spread_and_a_joining_node_strands_none(make_mesh):
    mesh = make_mesh("[limits]\nrunning_sessions = 50\nrunning_per_principal = 50")
    mesh.start(FIRST, SECOND)
    clients = [client_of(mesh, f"owner-{number}") for number in range(50)]
    ids = {client: client.spawn("cat", notify_on_exit=True).session.id for client in clients}
    spread = Counter(map(node_of, ids.values()))
    assert spread.keys() == {FIRST, SECOND}
    assert min(spread.values()) >= 15

    def assert_answers(client, session_id, line):
        reply = client.write(session_id, f"{line}\n", wait=Until(pattern=f"^{line}$"))
        assert reply.result.reason == Reason.REASON_MATCH
        assert client.read(session_id).lines[-1].text == line
        assert line in client.screen(session_id).lines

    for client, session_id in ids.items():
        assert_answers(client, session_id, "before")

    mesh.nodes[THIRD].start()
    mesh.until_ready(*NODES)
    rehashed = [c for c in clients if mesh.api(c.owner).GetServerInfo().node == THIRD]
    assert len(rehashed) >= 5

    for client, session_id in ids.items():
        # A new client can tell the session's node only from its id.
        stranger = client_of(mesh, client.owner)
        assert_answers(stranger, session_id, "after")
        assert [session.id for session in client.list()] == [session_id]
        stranger.signal(session_id, "INT")
        assert next(client.notices()).session.id == session_id
    assert node_of(rehashed[0].spawn("true").session.id) == node_of(ids[rehashed[0]])
    assert node_of(client_of(mesh, rehashed[1].owner).spawn("true").session.id) == THIRD


def test_watches_resume_and_a_spawn_runs_once_when_a_node_is_killed(make_mesh, tmp_path):
    mesh = make_mesh().start(FIRST, SECOND)
    client = client_of(mesh, "survivor")
    script = "seq 1 20000; until [ -e go ]; do sleep 0.02; done; seq 20001 40000; touch went; cat"
    session_id = client.spawn("sh", "-c", script).session.id
    node = mesh.nodes[node_of(session_id)]
    (other,) = {FIRST, SECOND} - {node_of(session_id)}
    watches = [client.watch(session_id) for _ in range(3)]
    received = [next(watch).output.data for watch in watches]
    runs = tmp_path / "runs"

    with ThreadPoolExecutor() as threads:
        rests = [threads.submit(list, watch) for watch in watches]
        # This Spawn is carried out, but the node dies before it can say so.
        command = ("sh", "-c", f"echo ran >> {runs}; until [ -e go ]; do sleep 0.02; done")
        spawn = threads.submit(client_of(mesh, "survivor").spawn, *command, wait=Until())
        eventually(runs.exists)
        node.crash()
        (node.project / "go").touch()
        mesh.until_ready(other)
        assert mesh.api("survivor").GetServerInfo().node == other
        with pytest.raises(UnavailableError):
            client_of(mesh, "survivor", retry_for=0).get(session_id)
        eventually((node.project / "went").exists)

        node.start()
        client.write(session_id, keys="C-d")

    whole = "".join(f"{number}\r\n" for number in range(1, 40001)).encode()
    for first, rest in zip(received, rests, strict=True):
        assert first + b"".join(event.output.data for event in rest.result()) == whole
        assert rest.result()[-1].exit.session.status == Status.STATUS_EXITED
    assert runs.read_text() == "ran\n"
    assert [session.id for session in client.list()] == [session_id, spawn.result().session.id]
    assert mesh.api("survivor", other).ids() == []


def test_an_approver_reaches_each_node_by_name(make_mesh):
    mesh = make_mesh(
        f"""
        permissions.rules = [{{ action = "spawn", resource = "*", effect = "ask" }}]
        principals = [
          {{ name = "agent", token_sha256 = "{hash_token("agent")}" }},
          {{ name = "person", token_sha256 = "{hash_token("person")}", roles = ["approver"] }},
        ]
        """
    ).start(FIRST, SECOND)
    for node in (FIRST, SECOND):
        agent = mesh.api("asking", node, token="agent")
        held = agent.Spawn.future(command="true", description="a test")
        ask = next(client_of(mesh, "watching", token="person", node=node).watch_asks()).ask
        # The answer goes to the node in the ask's id, although this client names another node.
        answerer = client_of(mesh, "answering", token="person", node=THIRD)
        answerer.answer_ask(ask.id, Decision.DECISION_ALWAYS)
        assert node_of(held.result().session.id) == node
