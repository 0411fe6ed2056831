"""Spans, as an OTLP collector on loopback receives them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.harness import refused, seconds

TRACE, PARENT = "a1" * 16, "b2" * 8
DIRECT = {"no_proxy": "*"}


class Export(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.batches += ExportTraceServiceRequest.FromString(body).resource_spans
        self.send_response(self.server.status)
        self.end_headers()


class Collector(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Export)
        self.batches, self.status = [], 200
        self.config = f'[tracing]\nendpoint = "http://127.0.0.1:{self.server_port}/v1/traces"'

    def spans(self):
        """By method name."""
        scopes = [scope for batch in self.batches for scope in batch.scope_spans]
        return {span.name.rpartition("/")[2]: span for scope in scopes for span in scope.spans}


@pytest.fixture
def collector():
    with Collector() as listening:
        thread = threading.Thread(target=listening.serve_forever, args=[0.02])
        thread.start()
        yield listening
        listening.shutdown()
        thread.join()


def attributes(holder):
    return {entry.key: entry.value.string_value for entry in holder.attributes}


def traced(server, traceparent):
    return server.api("traced", metadata=[("traceparent", traceparent)])


def test_spans_continue_the_callers_trace(collector, serve):
    server = serve(collector.config, args=["--node", "east"], env=DIRECT)
    api = traced(server, f"00-{TRACE}-{PARENT}-01")
    session_id = api.spawn("head", "-n1", env={"KEY": "hush"})
    api.Write(id=session_id, text="hush\n", wait={"timeout": seconds(30)})
    api.output(session_id)
    with refused("SESSION_NOT_FOUND"):
        api.Get(id="pty_00000000")
    traced(server, f"00-{TRACE}-{PARENT}-00").List()
    traced(server, "not a trace").GetServerInfo()
    assert server.stop() == 0

    spans = collector.spans()
    assert spans.keys() == {"Spawn", "Write", "Watch", "Get", "GetServerInfo"}
    afresh = spans.pop("GetServerInfo")
    assert (afresh.trace_id.hex() == TRACE, afresh.parent_span_id) == (False, b"")
    for span in spans.values():
        assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
        assert (span.kind, span.status.code) == (Span.SPAN_KIND_SERVER, Status.STATUS_CODE_UNSET)
        assert span.start_time_unix_nano < span.end_time_unix_nano
    assert attributes(spans["Spawn"]) == {
        "rpc.system.name": "grpc",
        "rpc.method": "ptyrpc.v1.PtyService/Spawn",
        "rpc.response.status_code": "OK",
        "ptyrpc.principal": "local",
        "ptyrpc.owner": "traced",
        "ptyrpc.session": session_id,
    }
    assert attributes(spans["Get"])["ptyrpc.reason"] == "SESSION_NOT_FOUND"
    resource = attributes(collector.batches[0].resource)
    assert (resource["service.name"], resource["service.instance.id"]) == ("ptyrpc", "east")
    assert "hush" not in str(collector.batches)


def test_a_failing_collector_costs_only_the_spans(collector, serve):
    collector.status = 400
    server = serve(collector.config, env=DIRECT | {"OTEL_SERVICE_NAME": "terminals"})
    assert server.api().run("echo fine").text == "fine\n"
    assert server.stop() == 0
    assert attributes(collector.batches[0].resource)["service.name"] == "terminals"
    assert [entry for entry in server.log() if entry["level"] == "error"]
