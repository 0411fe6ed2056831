"""How much disk each session takes, with its indexes, screen checkpoint and other files."""

import os
from contextlib import suppress
from itertools import islice
from time import monotonic

from ptyrpc.sessions.session import Session

# A keeper may write a checkpoint some time after the event that called for it.
_SETTLING_SECONDS = 3.0
# Measuring is done on the event loop, so one refresh takes at most about a millisecond.
_SESSIONS_PER_REFRESH = 32


class DiskUsage:
    """The size of a session's log is always known. Its other files are measured after activity."""

    def __init__(self) -> None:
        self._other_bytes: dict[Session, int] = {}
        # When each session was last active, in the order in which they are to be measured.
        self._active: dict[Session, float] = {}
        # This grows whenever a measurement differs from the one before.
        self.changes = 0

    def of(self, session: Session) -> int:
        return session.kept_bytes + self._other_bytes.get(session, 0)

    def touch(self, session: Session) -> None:
        """Note that a session's files may have changed, or be about to."""
        self._active[session] = monotonic()

    def forget(self, session: Session) -> None:
        self._active.pop(session, None)
        self._other_bytes.pop(session, None)

    def refresh(self) -> None:
        """Measure the active sessions that have waited longest."""
        for session in list(islice(self._active, _SESSIONS_PER_REFRESH)):
            active_at = self._active.pop(session)
            if monotonic() < active_at + _SETTLING_SECONDS:
                self._active[session] = active_at
            size = _size_without_log(session.directory)
            self.changes += size != self._other_bytes.get(session)
            self._other_bytes[session] = size


def _size_without_log(directory: str) -> int:
    size = 0
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if not entry.name.endswith(".log"):
                with suppress(FileNotFoundError):  # The keeper has just dropped this index.
                    size += entry.stat(follow_symlinks=False).st_size
    return size
