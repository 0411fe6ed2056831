"""Prometheus metrics. Label values come from fixed sets, so callers cannot create new series."""

import logging
import socket
import threading
import time
from collections import Counter as Tally
from collections.abc import Iterator
from functools import cache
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

from ptyrpc.access.asks import Asks
from ptyrpc.access.quotas import Quotas
from ptyrpc.addresses import split_host_port
from ptyrpc.errors import Reason, StartupError
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.v1 import session_pb2

log = logging.getLogger(__name__)

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600)


class _Scrape(WSGIRequestHandler):
    """Handles one HTTP request from Prometheus."""

    timeout = 30  # Without this, a silent connection would hold its thread for ever.

    def log_message(self, *args: object) -> None:
        """Log nothing. The base class would write plain text into the server's JSON log."""


class _ScrapeServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family = found[0][0]
        super().__init__((str(found[0][4][0]), port), _Scrape)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("a scrape was cut short", exc_info=True)


class StateCollector(Collector):
    """The metrics that are read from the server's current state at each scrape."""

    def __init__(self, registry: Registry, spawner: Spawner, quotas: Quotas, asks: Asks) -> None:
        self._registry = registry
        self._spawner = spawner
        self._quotas = quotas
        self._asks = asks

    def collect(self) -> Iterator[Metric]:
        # This runs on the scrape's thread, while the event loop may change the collections. `list`
        # copies one without releasing the GIL, and so is safe.
        totals = self._registry.totals
        sessions = list(self._registry.all())
        counts = Tally(replies.status(session.state) for session in sessions)
        by_status = GaugeMetricFamily("ptyrpc_sessions", "Sessions held.", labels=["status"])
        for name, status in session_pb2.Status.items()[1:]:
            by_status.add_metric([name.removeprefix("STATUS_")], counts[status])
        yield by_status
        for name, meaning, value in (
            ("kept_output_bytes", "Output on disk.", sum(s.kept_bytes for s in sessions)),
            ("streams", "Open watches and waits.", sum(list(self._quotas.streams.values()))),
            ("pending_asks", "Calls that wait for an approver.", len(self._asks)),
            ("draining", "1 if the node takes no new sessions.", self._spawner.draining),
        ):
            yield GaugeMetricFamily(f"ptyrpc_{name}", meaning, value)
        for name, meaning, value in (
            ("output_bytes", "Output that commands have written.", totals.output_bytes),
            ("input_bytes", "Input that Write has queued.", totals.input_bytes),
            ("gaps", "Gap events sent to watchers.", totals.gaps),
            ("gap_bytes", "Output that watchers missed.", totals.gap_bytes),
        ):
            yield CounterMetricFamily(f"ptyrpc_{name}", meaning, value)


class Metrics:
    """Counts and times calls, and serves those metrics together with the server's state."""

    def __init__(self, state: StateCollector) -> None:
        self._registry = registry = CollectorRegistry()
        self._calls = Counter(
            "ptyrpc_calls", "Finished calls.", ["method", "code"], registry=registry
        )
        self._refusals = Counter("ptyrpc_refusals", "Refused calls.", ["reason"], registry=registry)
        # Each series starts at 0, or else Prometheus's `increase` would miss the first refusal.
        for reason in Reason:
            self._refusals.labels(reason.value)
        self._latency = Histogram(
            "ptyrpc_call_seconds",
            "How long calls took, their waits included.",
            ["method"],
            buckets=_BUCKETS,
            registry=registry,
        )
        # Looking a series up by its labels takes longer than updating it.
        self._calls_of, self._latency_of = cache(self._calls.labels), cache(self._latency.labels)
        ProcessCollector(registry=registry)
        registry.register(state)

    def serve(self, address: str) -> str:
        """Answer scrapes on a thread, and return the address that was bound."""
        try:
            server = _ScrapeServer(*split_host_port(address))
        except OSError as error:
            raise StartupError(
                f"metrics.listen: cannot listen on {address}: {error.strerror}"
            ) from None
        server.set_app(make_wsgi_app(self._registry))
        # A poll interval of None stops it from waking up to check for a shutdown that never comes.
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
        return f"{address.rpartition(':')[0]}:{server.server_port}"

    def observe(self, call: Call, code: str, reason: str) -> None:
        self._calls_of(call.method.name, code).inc()
        self._latency_of(call.method.name).observe(time.monotonic() - call.began)
        if reason:
            self._refusals.labels(reason).inc()
