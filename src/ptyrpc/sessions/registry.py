"""Every session that the server holds, from when it starts until its files are deleted."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from ptyrpc.limits import KIB, MIB
from ptyrpc.names import Scope, new_id
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.summary import Summary
from ptyrpc.protocol import messages
from ptyrpc.protocol.receipts import WriteReceipt
from ptyrpc.protocol.state import State
from ptyrpc.sessions.disk_usage import DiskUsage
from ptyrpc.sessions.phases import Phase
from ptyrpc.sessions.request_ids import Fingerprint, RequestIds
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.notices import Notice, Notices
from ptyrpc.sessions.store.record import RECORD_FILE, SessionRecord
from ptyrpc.sessions.store.session_files import discard_directory, remove_directory
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.tasks import BackgroundTasks

log = logging.getLogger(__name__)

# How long a removed session's files are kept for the calls that are still reading them.
_READERS_SECONDS = 2.0
# For this long after a Write, the same principal's flooding keepers are told to pause.
_TYPING_SECONDS = 0.05
_FLOOD_BYTES, _FLOOD_PAUSE_SECONDS = 128 * KIB, 0.004


@dataclass
class Totals:
    """Counts since the server started, for metrics."""

    output_bytes: int = 0
    input_bytes: int = 0
    gaps: int = 0
    gap_bytes: int = 0


class Registry:
    """The sessions by id and by owner, with their exit notices and request ids.

    Other parts append to the three `on_` lists, to be told of each session and its commands.
    """

    def __init__(self, state_dir: StateDir, node: str, scheduler: ScanScheduler) -> None:
        self._root = str(state_dir.sessions)
        self._node = node
        self._scheduler = scheduler
        self._sessions: dict[str, Session] = {}
        self._by_scope: dict[Scope, dict[str, Session]] = {}
        self._removals: dict[str, asyncio.Task[None]] = {}
        self._evicted: dict[str, list[str]] = {}
        self._tasks = BackgroundTasks()
        self._typing_until: dict[str, float] = {}
        self.notices = Notices(state_dir)
        self.request_ids = RequestIds()
        self.totals = Totals()
        self.disk_usage = DiskUsage()
        self.on_added: list[Callable[[Session], None]] = []
        self.on_commands_changed: list[Callable[[Session], None]] = []
        self.on_ended: list[Callable[[Session], None]] = []

    def all(self) -> Collection[Session]:
        return self._sessions.values()

    def of(self, scope: Scope) -> Collection[Session]:
        return self._by_scope.get(scope, {}).values()

    def get(self, session_id: str) -> Session | None:
        return self._sessions.get(session_id)

    def unused_id(self) -> str:
        while True:
            candidate = new_id("pty", self._node)
            if candidate not in self._sessions and candidate not in self.notices:
                return candidate

    def new_session(self, record: SessionRecord) -> Session:
        """Make a session in the phase STARTING. It is added when it leaves that phase."""
        return Session(record, f"{self._root}/{record.id}", self, self._scheduler)

    async def write(
        self, session: Session, request: messages.Write, *, by_controller: bool
    ) -> messages.Written:
        # The request id was unknown when the call began. But if the session was UNCONFIRMED, its
        # keeper may since have reported that it did this write for the previous server.
        earlier = self.request_ids.find(Fingerprint(request.request_key, request.request_digest))
        if earlier and (done := earlier.write):
            return messages.Written(done.position, done.written, done.secret, session.input.line)
        self._typing_until[session.scope.principal] = monotonic() + _TYPING_SECONDS
        return await session.input.write(request, by_controller=by_controller)

    def evict(self, sessions: Collection[Session], successor: Session) -> None:
        """Remove ended sessions to make room for a new one."""
        self._evicted[successor.id] = [session.id for session in sessions]
        for session in sessions:
            self.remove(session)

    def evicted_for(self, session: Session) -> list[str]:
        """Return the ids of the sessions that this server removed to make room for one."""
        return self._evicted.get(session.id, [])

    def remove(self, session: Session) -> None:
        """Forget an ended session now. Its files are deleted once its readers have finished."""
        if session.phase is Phase.REMOVED:
            return
        self.notices.before_removal(session.id)
        # If this server dies now, the next one deletes any directory that has no record.
        try:
            os.unlink(f"{session.directory}/{RECORD_FILE}")
        except OSError as error:
            # On a read-only disk the session stays whole, and the caller is told. A fault in this
            # one directory must not stand in the way of removing others.
            if not isinstance(error, FileNotFoundError) and not os.access(self._root, os.W_OK):
                raise
        session.mark_removed()
        del self._sessions[session.id]
        siblings = self._by_scope[session.scope]
        del siblings[session.id]
        if not siblings:
            del self._by_scope[session.scope]
        self._evicted.pop(session.id, None)
        self.request_ids.forget(session.record)
        self.disk_usage.forget(session)
        self._removals[session.id] = self._tasks.start(self._delete_files(session))

    async def finish_removals(self, sessions: Collection[Session] | None = None) -> None:
        """Wait until the files of these removed sessions, or of all of them, have been deleted."""
        ids = self._removals.keys() if sessions is None else [session.id for session in sessions]
        if removals := [self._removals[id_] for id_ in ids if id_ in self._removals]:
            await asyncio.wait(removals)

    # These six methods make the registry a `SessionObserver`.

    def on_started(self, session: Session) -> None:
        self._sessions[session.id] = session
        self._by_scope.setdefault(session.scope, {})[session.id] = session
        self.request_ids.add_spawn(session.record)
        self.disk_usage.touch(session)
        for callback in self.on_added:
            callback(session)

    def on_receipts(self, session: Session, receipts: list[WriteReceipt]) -> None:
        if session.phase is not Phase.REMOVED:
            for receipt in receipts:
                self.request_ids.add_write(session.id, receipt)

    def on_output(self, session: Session, count: int) -> None:
        self.totals.output_bytes += count
        self.disk_usage.touch(session)
        # A flood keeps two cores busy. Each process on a keystroke's path would then have to wait
        # for a core, so a principal's floods are slowed down while it is typing.
        typing_until = self._typing_until.get(session.scope.principal, 0)
        if count >= _FLOOD_BYTES and monotonic() < typing_until:
            session.pause_output(_FLOOD_PAUSE_SECONDS)

    def on_input(self, session: Session, count: int) -> None:
        self.totals.input_bytes += count

    def on_commands(self, session: Session) -> None:
        for callback in self.on_commands_changed:
            callback(session)

    def on_exit(self, session: Session, state: State) -> None:
        assert state.exit
        if self.notices.is_owed(session.record, state.exit):
            self._tasks.start(self._post_notice_and_publish(session, state))
        else:
            self._publish_exit(session, state)

    async def _post_notice_and_publish(self, session: Session, state: State) -> None:
        try:
            summary = await session.summary()
        except Exception as error:
            # The owner should still get the notice, even without the last lines.
            log.error("unreadable output", extra={"session": session.id, "error": repr(error)})
            summary = Summary()
        try:
            self.notices.post(Notice(session.record, state, summary, session.refused.all()))
        finally:
            self._publish_exit(session, state)

    def _publish_exit(self, session: Session, state: State) -> None:
        session.publish_exit(state)
        self.disk_usage.touch(session)
        for callback in self.on_ended:
            callback(session)

    async def _delete_files(self, session: Session) -> None:
        try:
            large = session.kept_bytes > MIB
            await session.release_output(_READERS_SECONDS)
            if large:
                # If no thread can be started, the files are deleted below instead.
                with suppress(RuntimeError):
                    await asyncio.to_thread(remove_directory, session.directory)
        finally:
            discard_directory(session.directory)
            del self._removals[session.id]
