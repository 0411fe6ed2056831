"""Every session that the server holds, from its first report to its removal."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.limits import KIB, MIB
from ptyrpc.names import Scope, new_id
from ptyrpc.output.summary import Summary
from ptyrpc.protocol import messages
from ptyrpc.protocol.receipts import WriteReceipt, load_receipts
from ptyrpc.protocol.state import SOCKET_FILE, State, may_have_started
from ptyrpc.sessions.request_ids import Fingerprint, RequestIds
from ptyrpc.sessions.session import Session, expect
from ptyrpc.sessions.store.notices import Notice, Notices
from ptyrpc.sessions.store.record import RECORD_FILE
from ptyrpc.sessions.store.session_files import (
    SHORTAGE_RETRY_SECONDS,
    declare_lost,
    discard_directory,
    recorded_end,
    remove_directory,
)
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.tasks import in_background, uninterrupted
from ptyrpc.text import quoted

log = logging.getLogger(__name__)

_READERS_PATIENCE = 2.0
_TYPING_SECONDS = 0.05
_FLOOD_BYTES, _FLOOD_REST_SECONDS = 128 * KIB, 0.004


@dataclass
class Totals:
    """Running counts since the server started, for metrics."""

    output_bytes: int = 0
    input_bytes: int = 0
    gaps: int = 0
    gap_bytes: int = 0


class Registry:
    def __init__(self, state_dir: StateDir, node: str) -> None:
        self._root = str(state_dir.sessions)
        self._node = node
        self._sessions: dict[str, Session] = {}
        self._by_scope: dict[Scope, dict[str, Session]] = {}
        self._removals: dict[str, asyncio.Task[None]] = {}
        self._typing_until = 0.0
        self.notices = Notices(state_dir)
        self.retries = RequestIds()
        self.totals = Totals()
        self.on_added: list[Callable[[Session], None]] = []
        self.on_ended: list[Callable[[Session], None]] = []

    def all(self) -> Collection[Session]:
        return self._sessions.values()

    def of(self, scope: Scope) -> Collection[Session]:
        return self._by_scope.get(scope, {}).values()

    def get(self, session_id: str) -> Session | None:
        return self._sessions.get(session_id)

    def directory_of(self, session_id: str) -> str:
        return f"{self._root}/{session_id}"

    def unused_id(self) -> str:
        while True:
            candidate = new_id("pty", self._node)
            if candidate not in self._sessions and candidate not in self.notices:
                return candidate

    def add(self, session: Session) -> None:
        if session.id not in self._sessions:
            self._sessions[session.id] = session
            self._by_scope.setdefault(session.scope, {})[session.id] = session
            self.retries.add_spawn(session.record)
            for callback in self.on_added:
                callback(session)

    async def write(self, session: Session, request: messages.Write) -> messages.Written:
        # A keeper that was slow to greet this server has only now told what it had done.
        earlier = self.retries.find(Fingerprint(request.request_key, request.request_digest))
        if earlier and (done := earlier.write):
            return messages.Written(done.position, done.written, done.secret, session.line)
        answer = session.call(request)
        self._typing_until = monotonic() + _TYPING_SECONDS
        try:
            return expect(await uninterrupted(answer), messages.Written)
        finally:
            # Whether or not the caller is still there, a retry must find that this was done.
            if isinstance(written := answer.result(), messages.Written):
                session.line = written.line
                self.totals.input_bytes += written.count
                if request.request_key and session.id in self._sessions:
                    self.retries.add_write(session.id, request.receipt(written))

    def remove(self, session: Session) -> None:
        """Forget an ended session now. Its files go once its readers have finished."""
        if self._sessions.pop(session.id, None):
            siblings = self._by_scope[session.scope]
            del siblings[session.id]
            if not siblings:
                del self._by_scope[session.scope]
            self.retries.forget(session.record)
            self.notices.outlive(session.id)
            # Without its record, the rest is rubbish to any later server too.
            with suppress(FileNotFoundError):
                os.unlink(f"{session.directory}/{RECORD_FILE}")
            self._removals[session.id] = in_background(self._delete_files(session))

    async def finish_removals(self, sessions: Collection[Session] | None = None) -> None:
        ids = self._removals.keys() if sessions is None else [session.id for session in sessions]
        if removals := [self._removals[id_] for id_ in ids if id_ in self._removals]:
            await asyncio.wait(removals)

    # What sessions report as it happens

    def greeted(self, session: Session, receipts: list[WriteReceipt]) -> None:
        self.add(session)
        for receipt in receipts:
            self.retries.add_write(session.id, receipt)

    def grew(self, session: Session, count: int) -> None:
        self.totals.output_bytes += count
        # A flood keeps two cores busy, and a keystroke would queue for one at each of its hops.
        if count >= _FLOOD_BYTES and monotonic() < self._typing_until and session.link:
            session.link.send(messages.PauseOutput(_FLOOD_REST_SECONDS))

    def exited(self, session: Session, state: State) -> None:
        assert state.exit
        session.exiting, session.extent = True, state.exit.extent
        if self.notices.is_owed(session.record, state.exit):
            in_background(self._conclude_with_notice(session, state))
        else:
            self._conclude(session, state)

    def keeper_gone(self, session: Session) -> None:
        session.link = None
        with suppress(OSError):
            os.unlink(f"{session.directory}/{SOCKET_FILE}")
        if session.exiting or not (
            session.id in self._sessions or may_have_started(session.directory)
        ):
            return
        session.exiting = True
        self.add(session)
        self._read_end(session)

    def _read_end(self, session: Session) -> None:
        try:
            receipts = load_receipts(session.directory)
            state = recorded_end(session.directory, session.record)
            if state is None:
                state = declare_lost(session.directory, session.record)
                log.warning("session lost: its keeper has died", extra={"session": session.id})
        except OSError as error:
            if not shortage(error):
                raise
            asyncio.get_running_loop().call_later(SHORTAGE_RETRY_SECONDS, self._read_end, session)
        else:
            self.greeted(session, receipts)
            self.exited(session, state)

    async def _conclude_with_notice(self, session: Session, state: State) -> None:
        try:
            summary = await session.summary()
        except Exception as error:
            # The end is still worth telling without its last lines.
            log.error("unreadable output", extra={"session": session.id, "error": repr(error)})
            summary = Summary()
        try:
            self.notices.post(Notice(session.record, state, summary))
        finally:
            self._conclude(session, state)

    def _conclude(self, session: Session, state: State) -> None:
        session.conclude(state)
        for callback in self.on_ended:
            callback(session)

    async def _delete_files(self, session: Session) -> None:
        try:
            large = session.kept_bytes > MIB
            await session.give_up_output(_READERS_PATIENCE)
            if large:
                with suppress(RuntimeError):  # There may be no thread to be had.
                    await asyncio.to_thread(remove_directory, session.directory)
        finally:
            discard_directory(session.directory)
            del self._removals[session.id]


def not_found(session_id: str) -> Refusal:
    return Refusal(
        Reason.SESSION_NOT_FOUND,
        f"there is no session {quoted(session_id)} under this owner; List shows those there are",
    )
