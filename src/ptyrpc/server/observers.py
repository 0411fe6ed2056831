"""Choosing who is told of each finished call: metrics, traces and the `after_call` hook."""

import logging
import time
from contextlib import ExitStack
from functools import partial

from ptyrpc.access.hook_runner import Hook
from ptyrpc.errors import StartupError
from ptyrpc.hooks import CallOutcome
from ptyrpc.server.call import Call
from ptyrpc.server.interceptors.errors import Observer
from ptyrpc.server.metrics import Metrics, StateCollector
from ptyrpc.server.settings import Settings

log = logging.getLogger(__name__)


def start_observers(
    settings: Settings, state: StateCollector, cleanup: ExitStack
) -> list[Observer]:
    """Start the observers that the config asks for. Closing `cleanup` stops them."""
    config = settings.config
    observers: list[Observer] = []
    if config.metrics.listen:
        metrics = Metrics(state)
        log.info("serving metrics", extra={"address": metrics.serve(config.metrics.listen)})
        observers.append(metrics.observe)
    if config.tracing.endpoint:
        try:
            from ptyrpc.server.tracing import Tracing
        except ImportError:
            raise StartupError(
                "tracing.endpoint needs the `tracing` extra; install ptyrpc[tracing]"
            ) from None
        tracing = Tracing(config.tracing.endpoint, settings.node)
        cleanup.callback(tracing.close)
        observers.append(tracing.observe)
    if settings.after_call:
        observers.append(partial(_run_after_call, settings.after_call))
    return observers


def _run_after_call(hook: Hook, call: Call, code: str, reason: str) -> None:
    record = call.record
    hook.run_in_background(
        CallOutcome(
            principal=call.principal.name,
            owner=call.owner,
            session_id=record.id if record else "",
            labels=dict(record.labels) if record else {},
            workdir=record.workdir if record else "",
            method=call.method.name,
            code=code,
            reason=reason,
            seconds=time.monotonic() - call.began,
        )
    )
