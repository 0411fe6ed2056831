"""Starting sessions. Each attempt leaves either a listed session or nothing at all."""

import asyncio
import os
import time
from collections.abc import Sequence

from ptyrpc.errors import Reason, Refusal, exhausted
from ptyrpc.names import Scope
from ptyrpc.output.log.format import segment_size
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Cause
from ptyrpc.sandbox.confinement import Confinement
from ptyrpc.sessions.keeper_client import make_keeper_socket
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.phases import Phase
from ptyrpc.sessions.registry import Registry
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.closed_owners import ClosedOwners
from ptyrpc.sessions.store.record import SessionRecord, save_record
from ptyrpc.sessions.store.session_files import discard_directory
from ptyrpc.sessions.store.state_check import StateCheck
from ptyrpc.tasks import uninterrupted

_ATTEMPTS = 3


class Spawner:
    def __init__(
        self,
        registry: Registry,
        launcher: LauncherClient,
        closed_owners: ClosedOwners,
        state: StateCheck,
        output_bytes: int,
        orphan_timeout: float,
    ) -> None:
        self._registry = registry
        self._launcher = launcher
        self._closed_owners = closed_owners
        self._state = state
        self._segment_bytes = segment_size(output_bytes)
        self._orphan_timeout = float(orphan_timeout)  # msgspec cannot encode a subclass of float.
        self._launches: dict[asyncio.Task[None], Session] = {}
        self._last_created_ns = 0
        self.draining = False

    def require_accepting(self, scope: Scope, since: float) -> None:
        """Refuse a Spawn that began at `since`, if the server or the owner cannot take it."""
        if self.draining:
            raise Refusal(
                Reason.DRAINING,
                "this server is draining or stopping; try again later, or use another node",
            )
        if self._closed_owners.closure(scope, since):
            raise self._closed_owners.refusal(scope)
        self._state.require_usable()

    async def spawn(
        self,
        record: SessionRecord,
        env: dict[str, str],
        workdir: int,
        since: float,
        *,
        wrapper: Sequence[str] = (),
        sandbox: Confinement | None = None,
    ) -> Session:
        """Start a command in the directory open as `workdir`, for a call that began at `since`."""
        self.require_accepting(record.scope, since)
        # No two sessions may have the same creation time, because List pages by it.
        self._last_created_ns = max(time.time_ns(), self._last_created_ns + 1)
        record.create_time_ns, record.segment_bytes = self._last_created_ns, self._segment_bytes
        session = self._registry.new_session(record)
        start = self._start_message(session, env, wrapper, sandbox)
        launch = asyncio.create_task(self._launch(session, start, workdir))
        self._launches[launch] = session
        try:
            await uninterrupted(launch)
        finally:
            del self._launches[launch]
        # If the owner was closed meanwhile, the session is being ended. The caller is still given
        # it, unless it is also being removed.
        closure = self._closed_owners.closure(record.scope, since)
        if closure and not closure.keep_output:
            raise self._closed_owners.refusal(record.scope)
        return session

    async def clear_owner(self, scope: Scope, *, keep_output: bool) -> None:
        """End an owner's sessions, and remove its notices and, unless kept, those sessions.

        The owner `default` may spawn again meanwhile, and those sessions are left alone.
        """
        notices = self._registry.notices
        notified = [notice.record.id for _, notice in notices.pending(scope)]
        sessions = await self._sessions_after_launches(scope)
        for session in sessions:
            notices.waive(session.id)
        await _end_all(sessions)
        for session_id in (*notified, *(session.id for session in sessions)):
            notices.acknowledge(scope, session_id)
        if not keep_output:
            for session in sessions:
                self._registry.remove(session)
            await self._registry.finish_removals(sessions)

    async def end_sessions(self, scope: Scope) -> None:
        """End an owner's sessions. It did not ask for that, so it still gets their notices."""
        await _end_all(await self._sessions_after_launches(scope))

    async def running_sessions(self) -> list[Session]:
        """Wait for the spawns in progress, and return the sessions that have not ended."""
        return [
            session for session in await self._sessions_after_launches(None) if not session.ended
        ]

    async def _sessions_after_launches(self, scope: Scope | None) -> set[Session]:
        sessions = set(self._registry.of(scope) if scope else self._registry.all())
        launches = {task: s for task, s in self._launches.items() if scope in (None, s.scope)}
        if launches:
            await asyncio.wait(launches)
        return sessions | {s for s in launches.values() if self._registry.get(s.id)}

    def _start_message(
        self,
        session: Session,
        env: dict[str, str],
        wrapper: Sequence[str],
        confinement: Confinement | None,
    ) -> messages.Start:
        record = session.record
        is_extended = record.stdin or record.shell or confinement
        return (messages.ExtendedStart if is_extended else messages.Start)(
            directory=session.directory,
            argv=[*wrapper, *record.argv],
            env=env,
            pipes=record.pipes,
            rows=record.rows,
            columns=record.columns,
            timeout=record.timeout,
            orphan_timeout=self._orphan_timeout,
            segment_bytes=record.segment_bytes,
            stdin=record.stdin,
            shell=record.shell,
            confinement=confinement,
        )

    async def _launch(self, session: Session, start: messages.Start, workdir: int) -> None:
        record = session.record
        os.mkdir(session.directory, 0o700)
        try:
            save_record(session.directory, record)
            if record.notify_on_exit:
                self._registry.notices.mark_owed(record.id)
            for attempt in range(_ATTEMPTS):
                if await self._try_keeper(session, start, workdir, first=attempt == 0):
                    return
            raise exhausted("the processes, descriptors or memory that a keeper needs")
        except BaseException:
            discard_directory(session.directory)
            raise

    async def _try_keeper(
        self, session: Session, start: messages.Start, workdir: int, *, first: bool
    ) -> bool:
        """Start the session with one keeper. Return False if it is safe and useful to try again."""
        with make_keeper_socket(session.directory) as listener:
            connection = await self._launcher.fork(listener.fileno(), workdir)
        keeper = await session.attach(connection)
        keeper.send_job(start)
        greeting = await self._launcher.greeting_of(keeper)
        if isinstance(greeting, messages.Failed):
            await keeper.lost
            # The next spare keeper may have taken the last process. If so, the second attempt uses
            # that spare, and succeeds.
            if first and greeting.untried and greeting.reason == Reason.HOST_EXHAUSTED:
                return False
            raise greeting.refusal()
        return session.phase is not Phase.STARTING


async def _end_all(sessions: set[Session]) -> None:
    await asyncio.gather(*(session.end(Cause.OWNER_CLOSED) for session in sessions))
