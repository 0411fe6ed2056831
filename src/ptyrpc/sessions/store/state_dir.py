"""The state directory: its format version, and the lock that keeps it to one server."""

import fcntl
import os
from pathlib import Path

from ptyrpc.errors import StartupError
from ptyrpc.json_store import write_atomically
from ptyrpc.text import quoted

FORMAT = 1
_LONGEST_FORMAT = 100


class StateDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sessions = path / "sessions"
        self.notices = path / "notices"
        self.closed_owners = path / "closed-owners"
        self.kept_owners = path / "kept-owners"
        self.leases = path / "leases"
        self.approvals = path / "approvals"
        self.scratch = path / "scratch"
        self.audit_log = path / "audit.jsonl"
        self._locked: int | None = None

    def claim(self) -> None:
        """Create the directory if it is missing, and lock it until this process exits.

        A server calls this again if the directory may have been removed.
        """
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock()
            self._check_format()
            for folder in (self.sessions, self.notices, self.closed_owners, self.approvals):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StartupError(
                f"cannot use the state directory {self.path}: {error.strerror}"
            ) from None

    def _lock(self) -> None:
        if self._locked is not None and os.path.samestat(os.fstat(self._locked), self.path.stat()):
            return
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise StartupError(
                f"another server is using the state directory {self.path}; "
                "stop it, or choose another with --state-dir"
            ) from None
        if self._locked is not None:
            os.close(self._locked)
        self._locked = descriptor

    def _check_format(self) -> None:
        file = self.path / "FORMAT"
        if not file.exists():
            write_atomically(file, b"%d\n" % FORMAT, sync=True)
        found = file.read_text(errors="replace").strip()[:_LONGEST_FORMAT]
        if not found.isdecimal() or int(found) < 1:
            raise StartupError(f"{file} should hold a format number, but holds {quoted(found)}")
        if int(found) > FORMAT:
            raise StartupError(
                f"the state directory {self.path} has format {found}, and this ptyrpc reads "
                f"formats up to {FORMAT}; upgrade ptyrpc, or choose another with --state-dir"
            )
