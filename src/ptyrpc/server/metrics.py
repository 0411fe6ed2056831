"""Prometheus metrics. Every label's values come from a fixed set, so no caller can grow one."""

import logging
import socket
import threading
import time
from collections import Counter as Tally
from collections.abc import Iterator
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    make_wsgi_app,
)
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ptyrpc.addresses import split_host_port
from ptyrpc.errors import Reason, StartupError
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.core import Core
from ptyrpc.v1 import session_pb2

log = logging.getLogger(__name__)

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600)


class _Scrape(WSGIRequestHandler):
    timeout = 30  # Or a silent connection would hold its thread for ever.

    def log_message(self, *args: object) -> None:
        """The server's log is JSON, and has no line for a request."""


class _ScrapeServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family = found[0][0]
        super().__init__((str(found[0][4][0]), port), _Scrape)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("a scrape was cut short", exc_info=True)


class Metrics(Collector):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._registry = registry = CollectorRegistry()
        self._calls = Counter(
            "ptyrpc_calls", "Finished calls.", ["method", "code"], registry=registry
        )
        self._refusals = Counter("ptyrpc_refusals", "Refused calls.", ["reason"], registry=registry)
        # A series that began at 1 would hide the first refusal from `increase`.
        for reason in Reason:
            self._refusals.labels(reason.value)
        self._latency = Histogram(
            "ptyrpc_call_seconds",
            "How long calls took, their waits included.",
            ["method"],
            buckets=_BUCKETS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def serve(self, address: str) -> str:
        """Answer scrapes on a thread, and return the address that was bound."""
        try:
            server = _ScrapeServer(*split_host_port(address))
        except OSError as error:
            raise StartupError(
                f"metrics.listen: cannot listen on {address}: {error.strerror}"
            ) from None
        server.set_app(make_wsgi_app(self._registry))
        # Nothing shuts it down, so it need not wake to ask.
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
        return f"{address.rpartition(':')[0]}:{server.server_port}"

    def observe(self, call: Call, code: str, reason: str) -> None:
        if call.is_ours:
            self._calls.labels(call.method, code).inc()
            self._latency.labels(call.method).observe(time.monotonic() - call.began)
            if reason:
                self._refusals.labels(reason).inc()

    def collect(self) -> Iterator[Metric]:
        # This runs on the scrape's thread. Each `list` is one step under the GIL.
        core, totals = self._core, self._core.registry.totals
        sessions = list(core.registry.all())
        counts = Tally(replies.status(session.state) for session in sessions)
        by_status = GaugeMetricFamily("ptyrpc_sessions", "Sessions held.", labels=["status"])
        for name, status in session_pb2.Status.items()[1:]:
            by_status.add_metric([name.removeprefix("STATUS_")], counts[status])
        yield by_status
        for name, meaning, value in (
            ("kept_output_bytes", "Output on disk.", sum(s.kept_bytes for s in sessions)),
            ("streams", "Open watches and waits.", sum(list(core.quotas.streams.values()))),
            ("pending_asks", "Calls that wait for an approver.", len(core.asks)),
            ("draining", "1 if the node takes no new sessions.", core.spawner.draining),
        ):
            yield GaugeMetricFamily(f"ptyrpc_{name}", meaning, value)
        for name, meaning, value in (
            ("output_bytes", "Output that commands have written.", totals.output_bytes),
            ("input_bytes", "Input that Write has queued.", totals.input_bytes),
            ("gaps", "Gap events sent to watchers.", totals.gaps),
            ("gap_bytes", "Output that watchers missed.", totals.gap_bytes),
        ):
            yield CounterMetricFamily(f"ptyrpc_{name}", meaning, value)
