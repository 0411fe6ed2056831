"""Building a server from its parts, and running it until it is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import ExitStack
from pathlib import Path

import grpc

from ptyrpc.access.approvals import Approvals
from ptyrpc.access.asks import Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.guard import Guard
from ptyrpc.access.project import Projects
from ptyrpc.access.quotas import Quotas
from ptyrpc.errors import StartupError
from ptyrpc.limits import MIB
from ptyrpc.network.networks import Networks
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.protocol import messages
from ptyrpc.server.announce import announce
from ptyrpc.server.call import Call
from ptyrpc.server.controlled_input import ControlledInput
from ptyrpc.server.exit_audit import ExitAudit
from ptyrpc.server.interceptors.base import Interceptor
from ptyrpc.server.interceptors.errors import ErrorsInterceptor
from ptyrpc.server.interceptors.identity import IdentityInterceptor
from ptyrpc.server.interceptors.permission import PermissionInterceptor
from ptyrpc.server.interceptors.quota import QuotaInterceptor
from ptyrpc.server.interceptors.retries import RetriesInterceptor
from ptyrpc.server.interceptors.validation import ValidationInterceptor
from ptyrpc.server.lifecycle import Lifecycle
from ptyrpc.server.listeners import bind
from ptyrpc.server.metrics import StateCollector
from ptyrpc.server.observers import start_observers
from ptyrpc.server.owners import Owners
from ptyrpc.server.readiness import report_readiness
from ptyrpc.server.rebinding import Rebinder
from ptyrpc.server.reload import Reloader
from ptyrpc.server.requests.spawn_planner import SpawnPlanner
from ptyrpc.server.servicers.admin import AdminServicer
from ptyrpc.server.servicers.control import ControlServicer
from ptyrpc.server.servicers.info import InfoServicer
from ptyrpc.server.servicers.input import InputServicer
from ptyrpc.server.servicers.output import OutputServicer
from ptyrpc.server.servicers.permission import PermissionServicer
from ptyrpc.server.servicers.sessions import SessionServicer
from ptyrpc.server.servicers.shell import ShellServicer
from ptyrpc.server.servicers.standard import StandardServicer
from ptyrpc.server.servicers.waits import Waits
from ptyrpc.server.services import SERVICES, add_services
from ptyrpc.server.session_checks import ConnectionChecks
from ptyrpc.server.settings import Settings
from ptyrpc.server.unsent_replies import UnsentReplies
from ptyrpc.sessions.housekeeping import Housekeeper
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.ports import Ports
from ptyrpc.sessions.recovery import recover
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.closed_owners import ClosedOwners
from ptyrpc.sessions.store.leases import Leases
from ptyrpc.sessions.store.state_check import StateCheck
from ptyrpc.sessions.store.state_dir import StateDir

log = logging.getLogger(__name__)

_GRPC_OPTIONS = {
    "grpc.so_reuseport": 0,
    # Clients and proxies may ping once a second, with or without a call.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 500,
    # This is far above any valid request, so that our error can name the field that is too large.
    "grpc.max_receive_message_length": 16 * MIB,
    # gRPC would otherwise drop calls when over a thousand arrive at once, as after a restart.
    "grpc.server.max_pending_requests": 100_000,
    "grpc.server.max_pending_requests_hard_limit": 100_000,
}
_STOP_GRACE_SECONDS = 1.0
_PING_ANSWER_MS = 20_000


async def run(settings: Settings, state_dir: StateDir, launcher: LauncherClient) -> None:
    with ExitStack() as cleanup:
        await App(settings, state_dir, launcher, cleanup).serve()
    log.info("stopped")


class App:
    """Creates every part of a server, and gives each the other parts that it uses."""

    def __init__(
        self, settings: Settings, state_dir: StateDir, launcher: LauncherClient, cleanup: ExitStack
    ) -> None:
        config, node = settings.config, settings.node
        limits = config.limits_in_force(on_demand=settings.on_demand)
        self._settings = settings
        self._state_dir = state_dir
        self._launcher = launcher
        self._open_calls: set[Call] = set()
        self._projects = Projects(settings.project, from_caller=settings.project_from_caller)

        self._audit = _open_audit(config.audit.path or state_dir.audit_log, config.audit.max_bytes)
        self._state = StateCheck(state_dir, on_replaced=self._audit.reopen)
        self._scheduler = ScanScheduler()
        self._registry = Registry(state_dir, node, self._scheduler)
        self._ports = Ports()
        closed_owners = ClosedOwners(state_dir, limits.retention)
        leases = Leases(state_dir.leases)
        self._spawner = Spawner(
            self._registry,
            launcher,
            closed_owners,
            self._state,
            limits.output_bytes,
            config.server.orphan_timeout,
        )
        self._housekeeper = Housekeeper(
            self._registry, closed_owners, leases, launcher, self._state, limits
        )

        self._quotas = Quotas(limits, by_principal=config.limits_by_principal)
        self._approvals = Approvals(state_dir.approvals, self._projects, node)
        self._asks = Asks(self._approvals, node, config.permissions.ask_timeout)
        self._guard = Guard(
            config.policy(), self._approvals, self._asks, settings.evaluate, self._audit
        )
        self._owners = Owners(
            self._registry, self._spawner, closed_owners, leases, self._asks, self._audit
        )
        self._controlled = ControlledInput(self._audit)
        self._control = ControlServicer(
            self._asks, self._audit, self._controlled, config.server.heartbeat
        )
        connection_checks = ConnectionChecks(self._guard, self._approvals, self._projects)
        self._networks = Networks(connection_checks, self._ports)
        self._registry.on_added.append(self._on_session_added)
        self._registry.on_ended.append(self._on_session_ended)
        exit_audit = ExitAudit(self._audit)
        self._registry.on_commands_changed.append(exit_audit.on_commands_changed)
        self._registry.on_ended.append(exit_audit.on_session_ended)

        self._lifecycle = Lifecycle(config.server, self._registry, self._spawner, self._open_calls)
        self._reloader = Reloader(
            settings, self._guard, self._quotas, self._audit, self._open_calls
        )
        interceptors, servicers = self._interceptors(cleanup), self._servicers()

        def new_server() -> grpc.aio.Server:
            server = grpc.aio.server(interceptors=interceptors, options=_grpc_options(settings))
            add_services(server, servicers)
            return server

        self._new_server = new_server
        self.server = new_server()

    async def serve(self) -> None:
        settings, server = self._settings, self.server
        addresses = [bind(server, address, settings.certificates) for address in settings.listen]
        self._networks.reserve(addresses)
        rebinder = Rebinder(self._new_server, addresses, self._state_dir)
        await self._lifecycle.begin()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._reloader.on_signal)
        await self._recover()
        await self._launcher.ready()
        await server.start()
        rebinder.start()
        self._owners.start_clocks()
        housekeeping = asyncio.create_task(self._housekeeper.run())
        readiness = asyncio.create_task(
            report_readiness(self._state, self._lifecycle, self._spawner)
        )
        gc.freeze()  # What has been loaded is never freed, so collections need not look at it.
        announce(settings, self._guard.policy, addresses, len(self._registry.all()))

        await self._lifecycle.until_stopped()
        self._owners.stop_clocks()
        housekeeping.cancel()
        readiness.cancel()
        await asyncio.gather(server.stop(_STOP_GRACE_SECONDS), rebinder.stop(_STOP_GRACE_SECONDS))
        await self._networks.close()
        await self._registry.finish_removals()
        for session in self._registry.all():
            session.detach()
        if self._lifecycle.keeps_sessions:
            self._launcher.close()  # It stays for its keepers, so nothing should wait for its exit.

    def _interceptors(self, cleanup: ExitStack) -> list[Interceptor]:
        """Return the interceptors in the order in which a call passes them."""
        settings, registry, spawner = self._settings, self._registry, self._spawner
        state = StateCollector(registry, spawner, self._quotas, self._asks)
        planner = SpawnPlanner(settings, self._projects, registry, spawner, self._audit)
        return [
            ErrorsInterceptor(
                self._open_calls, start_observers(settings, state, cleanup), self._state
            ),
            IdentityInterceptor(self._guard, self._audit, tls=settings.certificates is not None),
            RetriesInterceptor(registry.request_ids),
            ValidationInterceptor(registry, planner, self._state, settings.node),
            QuotaInterceptor(self._quotas, registry, self._scheduler),
            PermissionInterceptor(
                self._guard, self._audit, self._quotas, spawner, self._projects, self._controlled
            ),
        ]

    def _servicers(self) -> list[object]:
        registry, spawner, asks, audit = self._registry, self._spawner, self._asks, self._audit
        node, heartbeat = self._settings.node, self._settings.config.server.heartbeat
        screens, unsent = Screens(self._launcher), UnsentReplies()
        waits = Waits(self._scheduler, self._launcher, screens, self._ports, unsent)
        return [
            SessionServicer(registry, spawner, self._owners, waits),
            InputServicer(registry, waits),
            self._control,
            ShellServicer(registry.request_ids, waits, unsent),
            OutputServicer(
                registry, self._owners, screens, waits, unsent, self._scheduler, heartbeat
            ),
            InfoServicer(registry, spawner, self._quotas, asks, node, self._projects.own),
            PermissionServicer(asks, self._approvals, audit, heartbeat),
            AdminServicer(self._lifecycle, self._reloader.reload, registry, audit),
            StandardServicer(self._lifecycle.health, [service.full_name for service in SERVICES]),
        ]

    async def _recover(self) -> None:
        await recover(self._state_dir.sessions, self._registry, self._quotas.limits.retention)
        for session in self._registry.all():
            self._control.resume(session)
        await self._networks.until_resumed()
        self._owners.resume_closing()
        self._housekeeper.tidy()

    def _on_session_added(self, session: Session) -> None:
        self._quotas.hold(session.id, session.scope)
        self._networks.on_session_added(session)

    def _on_session_ended(self, session: Session) -> None:
        self._quotas.release(session.id)
        self._networks.on_session_ended(session)
        # A Kill may still clean up. The proxy withdraws its own asks, as their clients have gone.
        self._asks.withdraw(
            lambda check: check.is_input_to(session.id),
            messages.ENDED.refusal(),
            by="session ended",
        )


def _grpc_options(settings: Settings) -> list[tuple[str, int]]:
    options = dict(_GRPC_OPTIONS)
    # A TCP peer can vanish without closing its connection, and would then hold its lease for ever.
    # On a Unix socket the kernel reports a dead client, and pings would only cut off a client that
    # its user has suspended.
    if settings.tcp:
        quiet_seconds = min(max(settings.config.server.heartbeat, 1), 60)
        options["grpc.keepalive_time_ms"] = int(quiet_seconds * 1000)
        options["grpc.keepalive_timeout_ms"] = _PING_ANSWER_MS
        options["grpc.http2.ping_timeout_ms"] = _PING_ANSWER_MS
    return list(options.items())


def _open_audit(path: Path, max_bytes: int) -> AuditLog:
    try:
        return AuditLog(path, max_bytes)
    except OSError as error:
        raise StartupError(f"cannot open the audit log {path}: {error.strerror}") from None
