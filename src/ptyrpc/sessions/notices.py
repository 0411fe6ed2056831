"""Exit notices, each kept until it is acknowledged and never after.

A session that owes a notice has a marker in its directory from before its command starts. The
marker goes once the notice is on disk, so a crash at any point neither loses a notice nor brings
back an acknowledged one.
"""

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic

from msgspec import Struct

from ptyrpc.keeper.state import Cause, Exit, State
from ptyrpc.limits import KEPT_PER_PRINCIPAL
from ptyrpc.names import Scope
from ptyrpc.output.summary import Summary
from ptyrpc.records import RecordFolder
from ptyrpc.sessions.record import SessionRecord, Snapshot
from ptyrpc.sessions.state_dir import StateDir
from ptyrpc.tasks import Bell

_MARKER_FILE = "notice-owed"


class Notice(Struct):
    record: SessionRecord
    state: State
    summary: Summary

    def snapshot(self) -> Snapshot:
        assert self.state.exit
        return Snapshot(self.record, self.state, self.state.exit.extent)


class Notices:
    def __init__(self, state_dir: StateDir) -> None:
        self._sessions = state_dir.sessions
        self._folder = RecordFolder(state_dir.notices, Notice)
        # For each principal, by session id and oldest first: a serial number and the notice.
        self._held: dict[str, dict[str, tuple[int, Notice]]] = defaultdict(dict)
        self._serials = itertools.count(1)
        self._posted = Bell()
        stored = [(notice.state.exit, notice) for _, notice in self._folder.load()]
        for _, notice in sorted(stored, key=lambda pair: pair[0].time_ns if pair[0] else 0):
            if notice.state.exit:
                self._hold(notice)
                self._marker(notice.record.id).unlink(missing_ok=True)

    def __contains__(self, session_id: str) -> bool:
        return any(session_id in held for held in self._held.values())

    def promise(self, session_id: str) -> None:
        self._marker(session_id).touch()

    def is_owed(self, record: SessionRecord, end: Exit) -> bool:
        wanted = record.notify_on_exit and end.cause not in (Cause.KILL, Cause.OWNER_CLOSED)
        return wanted and self._marker(record.id).exists()

    def post(self, notice: Notice) -> None:
        if self._folder.save_eventually(notice.record.id, notice):
            self._marker(notice.record.id).unlink(missing_ok=True)
        self._hold(notice)
        self._posted.ring()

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
        """Pending notices and then new ones, with None after each `heartbeat` of quiet."""
        seen, sent_at = 0, monotonic()
        while True:
            if fresh := self.pending(scope, seen):
                seen = fresh[-1][0]
                for _, notice in fresh:
                    if notice.record.id in self._held[scope.principal]:
                        yield notice
                        sent_at = monotonic()
            elif (rest := sent_at + heartbeat - monotonic()) > 0:
                await self._posted.wait(rest)
            else:
                yield None
                sent_at = monotonic()

    def retry_saves(self) -> None:
        self._folder.retry_saves()

    def _hold(self, notice: Notice) -> None:
        held = self._held[notice.record.principal]
        held[notice.record.id] = (next(self._serials), notice)
        if len(held) > KEPT_PER_PRINCIPAL:
            self._discard(notice.record.principal, next(iter(held)))

    def _discard(self, principal: str, session_id: str) -> None:
        self._marker(session_id).unlink(missing_ok=True)
        self._folder.delete(session_id)
        del self._held[principal][session_id]

    def _marker(self, session_id: str) -> Path:
        return self._sessions / session_id / _MARKER_FILE
