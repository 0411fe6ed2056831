"""The server's periodic work on its sessions and their files."""

import asyncio
import logging
from collections import deque
from time import monotonic

from ptyrpc.limits import Limits
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.retention import Sweeper
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.closed_owners import ClosedOwners
from ptyrpc.sessions.store.leases import Leases
from ptyrpc.sessions.store.session_files import flush_directories
from ptyrpc.sessions.store.state_check import StateCheck
from ptyrpc.tasks import BackgroundTasks

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 0.5
# An ended session's files are synced to disk after this long. Many are removed before then.
_FLUSH_SECONDS = 2.0


class Housekeeper:
    """Removes what is overdue, retries failed saves, syncs files, and replaces a dead launcher."""

    def __init__(
        self,
        registry: Registry,
        closed_owners: ClosedOwners,
        leases: Leases,
        launcher: LauncherClient,
        state: StateCheck,
        limits: Limits,
    ) -> None:
        self._registry = registry
        self._closed_owners = closed_owners
        self._leases = leases
        self._launcher = launcher
        self._state = state
        self._sweeper = Sweeper(registry, limits)
        self._tasks = BackgroundTasks()
        # When each ended session is due to be synced, and its id, in order of time.
        self._unflushed: deque[tuple[float, str]] = deque()
        registry.on_ended.append(self._on_ended)

    def tidy(self) -> None:
        self._launcher.restart_if_dead()
        if self._state.problem():
            return
        self._sweeper.sweep()
        self._registry.notices.retry_saves()
        self._closed_owners.tidy()
        self._leases.retry_saves()

    async def run(self) -> None:
        """Tidy up at every interval, until cancelled."""
        flush = None
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            try:
                self.tidy()
            except OSError as error:
                log.error("periodic cleanup failed", extra={"error": str(error)})
            if (flush is None or flush.done()) and (directories := self._due_for_flush()):
                flush = self._tasks.start(asyncio.to_thread(flush_directories, directories))

    def _on_ended(self, session: Session) -> None:
        self._unflushed.append((monotonic() + _FLUSH_SECONDS, session.id))

    def _due_for_flush(self) -> list[str]:
        directories = []
        while self._unflushed and self._unflushed[0][0] < monotonic():
            if session := self._registry.get(self._unflushed.popleft()[1]):
                directories.append(session.directory)
        return directories
