"""Exit notices, which tell an owner that a session has ended. Each is kept until acknowledged.

A session that is to have a notice gets a marker file in its directory before its command starts.
The marker is deleted once the notice is on disk. So a crash at any point neither loses a notice nor
brings back one that was acknowledged.

A session may be removed while a full disk still has no room for its notice. Its record and state
files are then moved here as stand-ins, which needs no space. A later server can rebuild the notice
from them, without the last lines of output.
"""

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from time import monotonic

import msgspec
from msgspec import Struct

from ptyrpc.json_store import JsonStore
from ptyrpc.limits import KEPT_PER_PRINCIPAL
from ptyrpc.names import Scope
from ptyrpc.output.summary import Summary
from ptyrpc.protocol.state import STATE_FILE, Cause, Exit, State
from ptyrpc.sessions.store.record import RECORD_FILE, SessionRecord, Snapshot
from ptyrpc.sessions.store.refused_connections import RefusedConnection
from ptyrpc.sessions.store.state_dir import StateDir
from ptyrpc.tasks import Notifier, next_heartbeat

_MARKER_FILE = "notice-owed"


class Notice(Struct):
    """A copy of all that an exit event needs, so that it can outlive its session's files."""

    record: SessionRecord
    state: State
    summary: Summary
    refused: list[RefusedConnection] = []

    def snapshot(self) -> Snapshot:
        assert self.state.exit
        return Snapshot(self.record, self.state, self.state.exit.extent, self.refused)


class Notices:
    def __init__(self, state_dir: StateDir) -> None:
        self._sessions = state_dir.sessions
        self._store = JsonStore(state_dir.notices, Notice)
        # This maps a principal and a session id to a serial number and the notice, oldest first.
        self._held: dict[str, dict[str, tuple[int, Notice]]] = defaultdict(dict)
        self._serials = itertools.count(1)
        self._posted = Notifier()
        self._path = state_dir.notices
        stored = self._load_stand_ins() | dict(self._store.load(_is_valid))
        for notice in sorted(stored.values(), key=_end_time):
            if not (self._path / f"{notice.record.id}.json").exists():
                self._store.save_eventually(notice.record.id, notice)
            if not self._store.is_unsaved(notice.record.id):
                self._delete_sources(notice.record.id)
            self._hold(notice)

    def __contains__(self, session_id: str) -> bool:
        return any(session_id in held for held in self._held.values())

    def scopes(self) -> set[Scope]:
        return {notice.record.scope for held in self._held.values() for _, notice in held.values()}

    def mark_owed(self, session_id: str) -> None:
        self._marker(session_id).touch()

    def waive(self, session_id: str) -> None:
        """Make sure that a session which is still running gets no notice."""
        with suppress(OSError):  # A read-only disk must not keep the session from being ended.
            self._marker(session_id).unlink()

    def is_owed(self, record: SessionRecord, end: Exit) -> bool:
        wanted = record.notify_on_exit and end.cause != Cause.KILL
        return wanted and self._marker(record.id).is_file()

    def post(self, notice: Notice) -> None:
        if self._store.save_eventually(notice.record.id, notice):
            self._delete_sources(notice.record.id)
        self._hold(notice)
        self._posted.notify()

    def before_removal(self, session_id: str) -> None:
        """Save stand-ins if the session's notice is not on disk. Its files are about to go."""
        if self._store.is_unsaved(session_id):
            record, state = self._stand_ins(session_id)
            with suppress(OSError):
                # The state is linked and not moved, so that a crash here leaves the session whole.
                state.hardlink_to(self._sessions / session_id / STATE_FILE)
            with suppress(OSError):
                (self._sessions / session_id / RECORD_FILE).replace(record)

    def acknowledge(self, scope: Scope, session_id: str) -> None:
        held = self._held[scope.principal].get(session_id)
        if held and held[1].record.owner == scope.owner:
            self._discard(scope.principal, session_id)

    def pending(self, scope: Scope, after: int = 0) -> list[tuple[int, Notice]]:
        return [
            (serial, notice)
            for serial, notice in self._held[scope.principal].values()
            if serial > after and notice.record.owner == scope.owner
        ]

    async def follow(self, scope: Scope, heartbeat: float) -> AsyncIterator[Notice | None]:
        """Yield the pending notices and then new ones, and None when a heartbeat is due."""
        seen, heartbeat_at = 0, next_heartbeat(heartbeat)
        while True:
            if fresh := self.pending(scope, seen):
                seen = fresh[-1][0]
                for _, notice in fresh:
                    if notice.record.id in self._held[scope.principal]:
                        yield notice
                        heartbeat_at = next_heartbeat(heartbeat)
            elif (rest := heartbeat_at - monotonic()) > 0:
                await self._posted.wait(rest)
            else:
                yield None
                heartbeat_at = next_heartbeat(heartbeat)

    def retry_saves(self) -> None:
        for session_id in self._store.retry_saves():
            self._delete_sources(session_id)

    def _load_stand_ins(self) -> dict[str, Notice]:
        found = {}
        paths = [*self._path.glob("*.record"), *self._path.glob("*.state")]
        for key in {path.stem for path in paths}:
            record, state = self._stand_ins(key)
            with suppress(OSError, ValueError, msgspec.DecodeError):
                notice = Notice(
                    msgspec.json.decode(record.read_bytes(), type=SessionRecord),
                    msgspec.json.decode(state.read_bytes(), type=State),
                    Summary(),
                )
                if _is_valid(key, notice):
                    found[key] = notice
            if key not in found:
                _unlink(record, state)
        return found

    def _hold(self, notice: Notice) -> None:
        held = self._held[notice.record.principal]
        held[notice.record.id] = (next(self._serials), notice)
        if len(held) > KEPT_PER_PRINCIPAL:
            self._discard(notice.record.principal, next(iter(held)))

    def _discard(self, principal: str, session_id: str) -> None:
        self._delete_sources(session_id)
        self._store.delete(session_id)
        del self._held[principal][session_id]

    def _delete_sources(self, session_id: str) -> None:
        """Delete the files from which a later server would create this notice again."""
        _unlink(self._marker(session_id), *self._stand_ins(session_id))

    def _marker(self, session_id: str) -> Path:
        return self._sessions / session_id / _MARKER_FILE

    def _stand_ins(self, session_id: str) -> tuple[Path, Path]:
        return self._path / f"{session_id}.record", self._path / f"{session_id}.state"


def _is_valid(key: str, notice: Notice) -> bool:
    record, state = notice.record, notice.state
    return key == record.id and record.is_valid() and bool(state.exit) and state.is_valid()


def _end_time(notice: Notice) -> int:
    assert notice.state.exit
    return notice.state.exit.time_ns


def _unlink(*paths: Path) -> None:
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            path.unlink()
