"""Assembling the gRPC server, and running it until it is told to stop."""

import asyncio
import gc
import logging
import os
import time
from contextlib import ExitStack, suppress
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ptyrpc import __version__
from ptyrpc.access.hook_runner import Hook
from ptyrpc.addresses import ADDRESS_FILE, unix_path
from ptyrpc.errors import StartupError
from ptyrpc.hooks import CallOutcome
from ptyrpc.limits import MIB
from ptyrpc.server import interceptors
from ptyrpc.server.call import Call
from ptyrpc.server.core import Core
from ptyrpc.server.interceptors.errors import ErrorsInterceptor, Observer
from ptyrpc.server.lifecycle import Lifecycle
from ptyrpc.server.listeners import bind, grpcurl_line
from ptyrpc.server.metrics import Metrics
from ptyrpc.server.servicers.admin import AdminServicer
from ptyrpc.server.servicers.permission import PermissionServicer
from ptyrpc.server.servicers.sessions import PtyServicer
from ptyrpc.server.settings import Settings, describe_policy
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.v1 import admin_service_pb2_grpc, permission_service_pb2_grpc, pty_service_pb2_grpc

log = logging.getLogger(__name__)

_OPTIONS = {
    "grpc.so_reuseport": 0,
    # Clients and proxies may ping once a second, with or without a call.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 500,
    # Far above any valid request, so that an oversize field is refused by name.
    "grpc.max_receive_message_length": 16 * MIB,
    # gRPC would otherwise drop calls when over a thousand arrive at once, as after a restart.
    "grpc.server.max_pending_requests": 100_000,
    "grpc.server.max_pending_requests_hard_limit": 100_000,
}
_SERVICES = ("PtyService", "PermissionService", "AdminService")
_STOP_GRACE_SECONDS = 1.0


async def run(settings: Settings, state_dir: StateDir, launcher: LauncherClient) -> None:
    with ExitStack() as cleanup:
        core = Core(settings, state_dir, launcher)
        errors = ErrorsInterceptor(core, _observers(core, cleanup))
        lifecycle = Lifecycle(core, errors.calls)
        server = assemble(core, errors, lifecycle)
        addresses = [bind(server, address, settings.certificates) for address in settings.listen]
        await lifecycle.begin()
        await core.recover()
        await launcher.ready()
        await server.start()
        tidying = asyncio.create_task(core.keep_tidy())
        gc.freeze()  # What has been loaded stays, and need not be walked by every collection.
        _announce(core, addresses)

        await lifecycle.until_stopped()
        tidying.cancel()
        await server.stop(_STOP_GRACE_SECONDS)
        await core.registry.finish_removals()
        for session in core.registry.all():
            if session.link:
                session.link.close()
    log.info("stopped")


def assemble(core: Core, errors: ErrorsInterceptor, lifecycle: Lifecycle) -> grpc.aio.Server:
    server = grpc.aio.server(
        interceptors=interceptors.chain(errors, core), options=list(_OPTIONS.items())
    )
    pty_service_pb2_grpc.add_PtyServiceServicer_to_server(PtyServicer(core), server)
    permission_service_pb2_grpc.add_PermissionServiceServicer_to_server(
        PermissionServicer(core), server
    )
    admin_service_pb2_grpc.add_AdminServiceServicer_to_server(
        AdminServicer(core, lifecycle), server
    )
    health_pb2_grpc.add_HealthServicer_to_server(lifecycle.health, server)
    names = [f"ptyrpc.v1.{service}" for service in _SERVICES]
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return server


def _observers(core: Core, cleanup: ExitStack) -> list[Observer]:
    config = core.settings.config
    observers: list[Observer] = []
    if config.metrics.listen:
        metrics = Metrics(core)
        log.info("serving metrics", extra={"address": metrics.serve(config.metrics.listen)})
        observers.append(metrics.observe)
    if config.tracing.endpoint:
        try:
            from ptyrpc.server.tracing import Tracing
        except ImportError:
            raise StartupError(
                "tracing.endpoint needs ptyrpc's `tracing` extra installed"
            ) from None
        tracing = Tracing(config.tracing.endpoint, core.node)
        cleanup.callback(tracing.close)
        observers.append(tracing.observe)
    if hook := core.settings.after_call:
        observers.append(partial(_tell_hook, hook))
    return observers


def _tell_hook(hook: Hook, call: Call, code: str, reason: str) -> None:
    if not call.is_ours:
        return
    subject = call.session or call.plan
    record = subject.record if subject else None
    hook.run_in_background(
        CallOutcome(
            principal=call.scope.principal,
            owner=call.scope.owner,
            session_id=record.id if record else "",
            labels=dict(record.labels) if record else {},
            workdir=record.workdir if record else "",
            method=call.method,
            code=code,
            reason=reason,
            seconds=time.monotonic() - call.began,
        )
    )


def _announce(core: Core, addresses: list[str]) -> None:
    settings = core.settings
    log.info(
        f"serving; {describe_policy(core.guard.policy)}",
        extra={
            "version": __version__,
            "node": core.node,
            "addresses": addresses,
            "project": str(settings.project),
            "state_dir": str(settings.state_dir),
            "sessions": len(core.registry.all()),
        },
    )
    if settings.tcp and not core.guard.policy.principals:
        log.warning("anyone who can reach this server can run commands as its user")
    elif settings.tcp and not settings.certificates:
        log.warning("TCP without TLS: tokens are only as safe as the network or mesh around it")
    if local := next(filter(unix_path, addresses), None):
        with suppress(OSError):
            (settings.state_dir / ADDRESS_FILE).write_bytes(os.fsencode(local))
    lines = [f"ptyrpc is listening on {address}" for address in addresses]
    with suppress(OSError):
        print(*lines, f"Try: {grpcurl_line(addresses[0], settings)}", sep="\n", flush=True)
