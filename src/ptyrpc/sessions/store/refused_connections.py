"""The destinations that the sandbox's proxy has refused a session, which outlast the server."""

import asyncio
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec

from ptyrpc import limits
from ptyrpc.json_store import write_atomically
from ptyrpc.text import head_bytes

_FILE = "refused.json"
# A command can be refused thousands of times a second, so saves are at least this far apart.
_SAVE_SECONDS = 0.25


class RefusedConnection(msgspec.Struct, frozen=True):
    destination: str
    cause: str
    time_ns: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class RefusedConnections:
    """The latest refusal of each destination, oldest first."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        # When this server last refused each destination, on the monotonic clock.
        self._refused_at: dict[str, float] = {}
        self._is_saved = True
        self._pause: asyncio.TimerHandle | None = None

    @cached_property
    def _latest(self) -> dict[str, RefusedConnection]:
        try:
            content = Path(self._directory, _FILE).read_bytes()
            saved = msgspec.json.decode(content, type=list[RefusedConnection])
        except (OSError, ValueError, msgspec.DecodeError):
            return {}
        return {each.destination: each for each in saved[-limits.REFUSED_CONNECTIONS :]}

    def all(self) -> list[RefusedConnection]:
        return list(self._latest.values())

    def since(self, began: float) -> list[str]:
        """Return the destinations that were refused after a time on the monotonic clock."""
        return [destination for destination, at in self._refused_at.items() if at >= began]

    def add(self, destination: str, cause: str) -> None:
        self._forget(destination)
        if len(self._latest) >= limits.REFUSED_CONNECTIONS:
            self._forget(next(iter(self._latest)))
        cause = head_bytes(cause, limits.REFUSAL_CAUSE_BYTES)
        self._latest[destination] = RefusedConnection(destination, cause, time.time_ns())
        self._refused_at[destination] = time.monotonic()
        self._is_saved = False
        if not self._pause:
            self._save_and_pause()

    def save(self) -> None:
        """Write any change now. If the disk is full, only the next server misses it."""
        if not self._is_saved:
            self._is_saved = True
            with suppress(OSError):
                write_atomically(Path(self._directory, _FILE), msgspec.json.encode(self.all()))

    def _forget(self, destination: str) -> None:
        self._latest.pop(destination, None)
        self._refused_at.pop(destination, None)

    def _save_and_pause(self) -> None:
        self._pause = None
        if not self._is_saved:
            self.save()
            self._pause = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self._save_and_pause)
