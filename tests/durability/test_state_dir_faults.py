"""A missing or read-only state directory is named as the cause, and the server recovers."""

import os
import shutil
import subprocess

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ptyrpc.v1 import session_pb2 as pb
from tests.access.configs import ALWAYS, asks, permissions, spawning
from tests.harness import eventually, need, refused

# Permission bits do not bind root while it has this capability.
WITHOUT_OVERRIDE = ["--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def is_serving(api, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    reply = health_pb2_grpc.HealthStub(api.channel).Check(request, timeout=30)
    return reply.status == health_pb2.HealthCheckResponse.SERVING


@pytest.mark.parametrize("part", ["", "sessions"])
def test_case_57_a_missing_state_directory(serve, part):
    server = serve()
    api = server.api()
    ended, running = api.run("echo before").session.id, api.spawn("cat")
    (folder := server.state_dir / part).rename(server.root / "moved")
    shutil.rmtree(server.root / "moved")
    for call in (lambda: api.spawn("true"), lambda: api.lines(ended)):
        with refused("STATE_DIR_UNUSABLE", server.state_dir, part, "is missing"):
            call()
    eventually(lambda: not is_serving(api))
    assert is_serving(api, "liveness")
    assert api.Kill(id=running).session.status == pb.STATUS_KILLED

    folder.mkdir(mode=0o700)
    after = api.run("echo after")
    assert (after.text, server.audit()[-1]["session"]) == ("after\n", after.session.id)
    eventually(lambda: is_serving(api))
    assert len(server.logged("not ready")) == 1
    assert server.restart().api().lines(after.session.id) == ["after"]


def test_case_57_a_read_only_state_directory(serve):
    prefix = [need("setpriv"), *WITHOUT_OVERRIDE] if os.getuid() == 0 else []
    server = serve(permissions("allow spawn *", "ask spawn ls"), prefix=prefix)
    api, closing = server.api(), server.api("closing")
    ended = api.run("echo before").session.id
    running = closing.spawn("cat", notify_on_exit=True)
    held = spawning(api, "ls")
    (ask,) = asks(api)
    subprocess.run(["chmod", "-R", "a-w", server.state_dir], check=True)
    try:
        for call in (
            lambda: api.spawn("true"),
            lambda: api.Kill(id=ended, cleanup=True),
            lambda: api.AnswerAsk(id=ask.id, decision=ALWAYS),
            closing.CloseOwner,
        ):
            with refused("STATE_DIR_UNUSABLE", server.state_dir, "read-only"):
                call()
        assert closing.Get(id=running).session.exit.cause == pb.CAUSE_OWNER_CLOSED
        assert api.lines(ended) == ["before"]
        eventually(lambda: not is_serving(api))
    finally:
        subprocess.run(["chmod", "-R", "u+w", server.state_dir], check=True)
    eventually(lambda: is_serving(api))
    api.AnswerAsk(id=ask.id, decision=ALWAYS)
    started = held.result().session.id
    closing.CloseOwner()
    assert (api.ids(), closing.ids()) == ([ended, started], [])
