"""The parts of a server that know nothing of gRPC, wired together."""

import asyncio
import logging
import os
from collections import deque
from pathlib import Path
from time import monotonic

from ptyrpc.access.approvals import Approvals
from ptyrpc.access.asks import Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.guard import Guard
from ptyrpc.access.project import project_id
from ptyrpc.access.quotas import Quotas
from ptyrpc.errors import StartupError
from ptyrpc.protocol import messages
from ptyrpc.server.settings import Settings
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.recovery import recover
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.retention import Sweeper
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.closed_owners import ClosedOwners
from ptyrpc.sessions.store.session_files import flush_directories
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.tasks import in_background

log = logging.getLogger(__name__)

_TIDY_SECONDS = 0.5
# How long after its end a session is forced to disk. Many are removed before that.
_FLUSH_SECONDS = 2.0


class Core:
    def __init__(self, settings: Settings, state_dir: StateDir, launcher: LauncherClient) -> None:
        config = settings.config
        self.settings = settings
        self.node = settings.node
        self.heartbeat = config.server.heartbeat
        self.project_id = project_id(settings.project)
        self.limits = limits = config.limits_in_force()
        self.base_env = _base_env() | config.spawn.env
        self._state_dir = state_dir
        self._launcher = launcher
        self._unflushed: deque[tuple[float, str]] = deque()

        self.registry = Registry(state_dir, self.node)
        self.closed_owners = ClosedOwners(state_dir.closed_owners, limits.retention)
        self.spawner = Spawner(
            self.registry,
            launcher,
            self.closed_owners,
            limits.output_bytes,
            config.server.orphan_timeout,
        )
        self._sweeper = Sweeper(self.registry, limits)
        self.screens = Screens(launcher)
        self.searches = asyncio.Semaphore(limits.searches)

        self.quotas = Quotas(limits)
        self.audit = _open_audit(config.audit.path or state_dir.audit_log, config.audit.max_bytes)
        self.approvals = Approvals(state_dir.approvals, self.project_id, self.node)
        self.asks = Asks(self.approvals, self.node, config.permissions.ask_timeout)
        self.guard = Guard(
            config.policy(), self.approvals, self.asks, settings.evaluate, self.audit
        )

        self.registry.on_added.append(lambda session: self.quotas.hold(session.id, session.scope))
        self.registry.on_ended.append(self._on_ended)

    async def recover(self) -> None:
        await recover(self._state_dir.sessions, self.registry, self.limits.retention)
        # An earlier server may have died in the middle of a CloseOwner.
        scopes = {session.scope for session in self.registry.all()}
        for scope in scopes | self.registry.notices.scopes():
            if self.closed_owners.is_closed(scope):
                in_background(self.spawner.clear_owner(scope))
        self._tidy()

    async def keep_tidy(self) -> None:
        flush = None
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            try:
                self._tidy()
            except OSError as error:
                log.error("cannot tidy up", extra={"error": str(error)})
            if (flush is None or flush.done()) and (directories := self._due_for_flush()):
                flush = in_background(asyncio.to_thread(flush_directories, directories))

    def _due_for_flush(self) -> list[str]:
        directories = []
        while self._unflushed and self._unflushed[0][0] < monotonic():
            if session := self.registry.get(self._unflushed.popleft()[1]):
                directories.append(session.directory)
        return directories

    def _tidy(self) -> None:
        self._sweeper.sweep()
        self.registry.notices.retry_saves()
        self.closed_owners.tidy()
        self._launcher.revive()

    def _on_ended(self, session: Session) -> None:
        self.quotas.release(session.id)
        self._unflushed.append((monotonic() + _FLUSH_SECONDS, session.id))
        self.asks.withdraw(
            lambda check: check.session_id == session.id and check.action == "input",
            messages.ENDED.refusal(),
            by="session ended",
        )


def _base_env() -> dict[str, str]:
    def inherited(name: str, default: str) -> str:
        return (os.environ.get(name) or default).encode(errors="replace").decode()

    return {
        "HOME": inherited("HOME", os.path.expanduser("~")),
        "PATH": inherited("PATH", "/usr/local/bin:/usr/bin:/bin"),
        "LANG": inherited("LANG", "C.UTF-8"),
        "SHELL": "/bin/sh",
        "TERM": "xterm-256color",
        "PAGER": "cat",
        "GIT_PAGER": "cat",
    }


def _open_audit(path: Path, max_bytes: int) -> AuditLog:
    try:
        return AuditLog(path, max_bytes)
    except OSError as error:
        raise StartupError(f"cannot open the audit log {path}: {error.strerror}") from None
