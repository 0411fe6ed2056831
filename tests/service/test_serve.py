"""`ptyrpc serve`: starting, refusing to start, and stopping."""

import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from functools import partial

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from ptyrpc import __version__
from ptyrpc.addresses import grpc_target
from ptyrpc.v1 import session_pb2 as pb
from ptyrpc.v1 import wait_pb2
from tests.harness import Api, refused, seconds


@pytest.fixture
def make_server(make_server):
    """These tests are about starting and stopping, so each server starts as a user's does."""
    return partial(make_server, fork=False)


def refusal(server):
    """Run a server that must refuse to start, and return the one line that it prints."""
    run = subprocess.run(
        server.command(), env=server.env, capture_output=True, text=True, timeout=60
    )
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1), run.stderr
    return run.stderr


def test_a_server_is_private_and_describes_itself(server, api):
    assert stat.S_IMODE((server.root / "sock").stat().st_mode) == 0o600
    assert stat.S_IMODE(server.state_dir.stat().st_mode) == 0o700
    info = api.GetServerInfo()
    assert (info.version, info.node, info.limits.output_bytes) == (__version__, "", 128 << 20)
    services = ProtoReflectionDescriptorDatabase(api.channel).get_services()
    assert {"ptyrpc.v1.PtyService", "grpc.health.v1.Health"} <= set(services)
    assert server.logged("serving")[0]["addresses"] == [server.address]


def test_a_second_server_takes_nothing_from_the_first(serve, make_server):
    first = serve(args=["--listen", "127.0.0.1:0", "--insecure"])
    port = first.banner[1].split()[-1]
    assert "another server is using" in refusal(make_server(state_dir=first.state_dir))
    assert "another server is listening" in refusal(make_server(listen=first.address))
    for address in (port, port.replace("127.0.0.1", "localhost")):
        assert "already in use" in refusal(make_server(listen=address, args=["--insecure"]))
    assert first.api().run("echo first").text == "first\n"


def test_a_bad_address_is_named(make_server, tmp_path):
    (precious := tmp_path / "file").write_text("precious")
    for address, cause in (
        (f"unix:{precious}", "not a socket"),
        (f"unix:{tmp_path}/{'x' * 120}", "107 bytes"),
        ("7777", "HOST:PORT"),
        ("127.0.0.1:99999", "HOST:PORT"),
    ):
        assert cause in refusal(make_server(listen=address))
    assert precious.read_text() == "precious"


def test_awkward_paths_and_a_stale_socket_do_no_harm(serve, tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path := tmp_path / "a b%20?#é"))
    server = serve(listen=f"unix:{path}", state_dir=tmp_path / ("deep [é] " * 20) / ("er" * 100))
    session_id = server.api().prompt("cat")
    assert server.restart().api().type(session_id, "hi\n").text == "hi\nhi\n"


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_ends_sessions_and_tells_their_watchers(serve, signum):
    server = serve()
    api = server.api()
    watch = api.Watch(id=api.sh("(setsid sleep 300 &); sleep 300"))
    notices = api.Watch(notices=True)
    for stream in (watch, notices):
        stream.initial_metadata()
    assert server.stop(signum) == 0
    assert server.processes() == {}
    assert next(watch).exit.session.exit.cause == pb.CAUSE_SHUTDOWN
    with refused("DRAINING"):
        next(notices)
    assert not (server.root / "sock").exists()


def test_a_client_may_ping_every_second(server, api):
    options = [("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)]
    with grpc.insecure_channel(grpc_target(server.address), options) as channel:
        result = Api(channel, api.owner).wait(api.spawn("cat"), idle=seconds(5))
    assert result.reason == wait_pb2.REASON_IDLE


def test_elsewhere_than_linux_the_server_says_so(make_server):
    pretend = (
        "import platform, sys; platform.system = lambda: 'Darwin'; del sys.argv[1:4];"
        "from ptyrpc.cli.main import main; main()"
    )
    server = make_server(prefix=[sys.executable, "-c", pretend])
    assert "runs on Linux, on x86_64 or aarch64, and this is Darwin" in refusal(server)


def test_callers_that_give_up_at_any_moment_leave_no_error_in_the_log(serve):
    server = serve()
    api = server.api()
    session_id = api.run("echo x").session.id
    for number in range(600):
        deadline = number % 40 / 10_000
        api.Get.future(deadline, id=session_id).exception()
        with suppress(grpc.RpcError):
            list(api.Watch(deadline, id=session_id))
    assert api.GetServerInfo().version
    assert [entry for entry in server.log() if entry["level"] == "error"] == []
