"""OpenTelemetry tracing, from the `tracing` extra. Each call is a span in its caller's trace."""

import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from ptyrpc import __version__
from ptyrpc.server.call import Call

_EXPORT_SECONDS = 2


class Tracing:
    def __init__(self, endpoint: str, node: str) -> None:
        identity = {"service.name": "ptyrpc", "service.version": __version__}
        resource = Resource.create(identity | ({"service.instance.id": node} if node else {}))
        # The variables OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override these attributes.
        resource = resource.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint, timeout=_EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("ptyrpc")

    def observe(self, call: Call, code: str, reason: str) -> None:
        attributes = {
            "rpc.system.name": "grpc",
            "rpc.method": call.method.path[1:],
            "rpc.response.status_code": code,
            "ptyrpc.reason": reason,
            "ptyrpc.principal": call.principal.name,
            "ptyrpc.owner": call.owner,
            "ptyrpc.session": call.session.id if call.session else "",
        }
        span = self._tracer.start_span(
            call.method.path[1:],
            context=extract(call.metadata),
            kind=SpanKind.SERVER,
            attributes={key: value for key, value in attributes.items() if value},
            start_time=time.time_ns() - int((time.monotonic() - call.began) * 1e9),
        )
        if code in ("INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED"):
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()
