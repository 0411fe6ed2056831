"""A draining node takes no new session, serves those that it has, and then stops."""

import signal

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ptyrpc.access.principals import hash_token
from ptyrpc.v1 import session_pb2
from tests.harness import refused, seconds

SERVING = health_pb2.HealthCheckResponse.SERVING
NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING
READINESS = ("", "readiness", "ptyrpc.v1.PtyService")

PRINCIPALS = f"""
[[principals]]
name = "operator"
token_sha256 = "{hash_token("operator")}"
roles = ["admin"]

[[principals]]
name = "agent"
token_sha256 = "{hash_token("agent")}"
"""


def health(server, service):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(server.channel()).Check(request, timeout=30).status


def drain_by(way, server):
    """Begin a drain, and wait for readiness to show it."""
    request = health_pb2.HealthCheckRequest(service=READINESS[-1])
    changes = health_pb2_grpc.HealthStub(server.channel()).Watch(request, timeout=30)
    assert next(changes).status == SERVING
    if way == "Drain":
        assert server.api(token="operator").Drain().running_sessions == 1
    else:
        server.process.send_signal(signal.Signals[way])
    assert next(changes).status == NOT_SERVING
    changes.cancel()


def watch_a_long_session(api):
    watch = api.Watch(id=api.spawn("sleep", "1000"))
    watch.initial_metadata()
    return watch


def assert_cut_short(watch, server):
    (event,) = watch
    assert event.exit.session.exit.cause == session_pb2.CAUSE_SHUTDOWN
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("way", ["SIGUSR1", "SIGTERM", "Drain"])
def test_sessions_stay_reachable_until_they_end(serve, way):
    server = serve(f'[server]\non_stop = "drain"\n{PRINCIPALS}')
    api = server.api(token="agent")
    session_id = api.spawn("head", "-n1", request_id="before")
    assert {health(server, service) for service in ("liveness", *READINESS)} == {SERVING}

    drain_by(way, server)

    assert {health(server, service) for service in READINESS} == {NOT_SERVING}
    assert health(server, "liveness") == SERVING
    assert api.GetServerInfo().draining
    with refused("DRAINING"):
        api.spawn("true")
    # A draining server still answers the retry of a Spawn that it has already carried out.
    assert api.spawn("head", "-n1", request_id="before") == session_id
    result = api.type(session_id, "bye\n", timeout=seconds(30))
    assert (result.text, result.session.status) == ("bye\nbye\n", session_pb2.STATUS_EXITED)
    assert server.process.wait(30) == 0


def test_a_signalled_drain_ends_at_the_configured_deadline(serve):
    server = serve('[server]\ndrain_timeout = "0.3s"')
    watch = watch_a_long_session(server.api())
    drain_by("SIGUSR1", server)
    assert_cut_short(watch, server)


def test_a_later_call_can_only_shorten_the_deadline(serve):
    server = serve(PRINCIPALS)
    operator = server.api(token="operator")
    watch = watch_a_long_session(operator)
    for timeout in (3600, 2, 3600):
        assert operator.Drain(timeout=seconds(timeout)).running_sessions == 1
    assert_cut_short(watch, server)


def test_a_second_sigterm_stops_at_once(serve):
    server = serve('[server]\non_stop = "drain"')
    watch = watch_a_long_session(server.api())
    drain_by("SIGTERM", server)
    server.process.terminate()
    assert_cut_short(watch, server)


def test_a_refused_drain_changes_nothing(serve):
    server = serve(PRINCIPALS, args=["--node", "east"])
    with refused("ROLE_REQUIRED", "admin"):
        server.api(token="agent").Drain()
    with refused("WRONG_NODE", "west"):
        server.api(token="operator", metadata=[("ptyrpc-node", "west")]).Drain()
    with refused("INVALID_FIELD", "timeout"):
        server.api(token="operator").Drain(timeout=seconds(-1))
    assert health(server, "readiness") == SERVING
