"""The metrics page, as Prometheus's own parser reads it."""

import re
import signal
import socket
import struct
import subprocess

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ptyrpc.addresses import split_host_port
from tests.harness import ROOT, eventually, refused
from tests.mesh.envoy import http_get

METRICS = '[metrics]\nlisten = "127.0.0.1:0"\n'


def address_of(server):
    return server.logged("serving metrics")[0]["address"]


def families(server):
    return list(text_string_to_metric_families(http_get(address_of(server), "/metrics")))


def scrape(server):
    """Each of ptyrpc's samples, by its name and its labels' values, as in `calls_total OK Get`."""
    return {
        " ".join([name.removeprefix("ptyrpc_"), *map(labels.get, sorted(labels))]): value
        for family in families(server)
        for name, labels, value, *_ in family.samples
        if name.startswith("ptyrpc_")
    }


def assert_shows(server, expected):
    samples = scrape(server)
    assert {key: samples.get(key) for key in expected} == expected


def test_calls_sessions_and_bytes_are_counted(serve):
    server = serve(METRICS)
    assert_shows(server, {"sessions RUNNING": 0, "refusals_total SESSION_NOT_FOUND": 0})
    api = server.api()
    api.run("printf 1234567")
    running = api.spawn("cat")
    api.Write(id=running, text="abc")
    api.expect(running, "abc")
    watch = api.Watch(id=running)
    next(watch)
    with refused("SESSION_NOT_FOUND"):
        api.Get(id="pty_00000000")

    assert_shows(
        server,
        {
            "calls_total OK Spawn": 2,
            "calls_total OK Wait": 2,
            "calls_total NOT_FOUND Get": 1,
            "refusals_total SESSION_NOT_FOUND": 1,
            "call_seconds_count Spawn": 2,
            "call_seconds_bucket +Inf Spawn": 2,
            "sessions RUNNING": 1,
            "sessions EXITED": 1,
            "output_bytes_total": 10,
            "kept_output_bytes": 10,
            "input_bytes_total": 3,
            "streams": 1,
            "draining": 0,
        },
    )
    watch.cancel()
    eventually(lambda: scrape(server).get("calls_total CANCELLED Watch") == 1)
    server.process.send_signal(signal.SIGUSR1)
    eventually(lambda: scrape(server)["draining"] == 1)
    assert_shows(server, {"streams": 0})


def test_gaps_and_pending_asks_are_counted(serve):
    server = serve(
        f"""{METRICS}
        [limits]
        output_bytes = "64KiB"
        [permissions]
        rules = [{{ action = "spawn", resource = "seq *", effect = "allow" }}]
        """
    )
    api = server.api()
    session_id = api.spawn("seq", "100000")
    api.finish(session_id)
    (gap,) = (event.gap for event in api.Watch(id=session_id) if event.HasField("gap"))
    asks = api.WatchAsks()
    held = api.Spawn.future(command="true", description="a test")
    ask = next(asks).ask
    assert_shows(
        server, {"gaps_total": 1, "gap_bytes_total": gap.end - gap.start, "pending_asks": 1}
    )

    api.AnswerAsk(id=ask.id, decision="DECISION_REJECT")
    with refused("DECLINED"):
        held.result()
    assert_shows(server, {"pending_asks": 0, "refusals_total DECLINED": 1})


def test_the_series_are_the_manuals_and_no_caller_can_add_one(serve):
    server = serve(METRICS)

    def use(name):
        api = server.api(owner=name)
        api.finish(api.spawn("echo", name, labels={name: name}, title=name))
        with refused("COMMAND_NOT_FOUND"):
            api.spawn(name)
        with refused("WRONG_NODE"):
            api.Get(id=f"pty_00000000.{name}")
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            api.channel.unary_unary(f"/ptyrpc.v1.PtyService/{name}")(b"", timeout=30)
        return scrape(server).keys()

    assert use("first-caller") == use("second-caller")
    manual = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"^\| `(ptyrpc_\w+)`", manual, re.MULTILINE)) == {
        family.name + ("_total" if family.type == "counter" else "")
        for family in families(server)
        if family.name.startswith("ptyrpc_") and not family.name.endswith("_created")
    }


def test_a_broken_scrape_leaves_the_log_as_json(serve):
    server = serve(METRICS)
    address = split_host_port(address_of(server))
    with socket.create_connection(address) as reset:
        reset.sendall(b"GET /met")
        reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with socket.create_connection(address) as garbled:
        garbled.sendall(b"not HTTP\r\n\r\n")
        assert b"400" in garbled.makefile("rb").read()
    assert_shows(server, {"draining": 0})
    assert server.stop() == 0
    assert len(server.log()) == len(server.log_file.read_text().splitlines())


def test_a_busy_port_stops_start_up_by_name(make_server):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        server = make_server(f'[metrics]\nlisten = "127.0.0.1:{busy.getsockname()[1]}"')
        failed = subprocess.run(
            server.command(), env=server.env, capture_output=True, text=True, timeout=60
        )
    assert failed.returncode == 1
    assert "metrics.listen: cannot listen" in failed.stderr
    assert "Traceback" not in failed.stderr
