"""The audit log, with one JSON object for each decision: who asked for what, and who decided."""

import logging
import os
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ptyrpc.access.checks import Check
from ptyrpc.text import visible_json

log = logging.getLogger(__name__)


class AuditLog:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._descriptor = -1
        self._size = self._missed = 0
        self.reopen()

    def check(self, check: Check, decision: str, by: str, **more: object) -> None:
        if check.action in ("spawn", "script"):
            more["workdir"] = check.workdir
        self.record(
            principal=check.scope.principal,
            owner=check.scope.owner,
            action=check.action,
            resources=check.for_logs(),
            session=check.session_id,
            decision=decision,
            by=by,
            **more,
        )

    def record(self, **fields: object) -> None:
        """Append an entry. If the disk is full it is only counted, so that a Kill still works."""
        entry = {"time": datetime.now(UTC), **fields}
        if self._missed:
            entry["entries_missed"] = self._missed
        line = visible_json(msgspec.json.encode(entry)) + b"\n"
        try:
            if self._size + len(line) > self._max_bytes and self._size:
                self._rotate()
            if (written := os.write(self._descriptor, line)) < len(line):
                os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
                raise OSError("no room for a whole entry")
        except OSError as error:
            if not self._missed:
                log.error("cannot write the audit log", extra={"error": str(error)})
            self._missed += 1
        else:
            self._size, self._missed = self._size + len(line), 0

    def reopen(self) -> None:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._size = descriptor, os.fstat(descriptor).st_size

    def _rotate(self) -> None:
        if self._path.is_file() and not self._path.is_symlink():
            self._path.replace(f"{self._path}.1")
        self.reopen()
