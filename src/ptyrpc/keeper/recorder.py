"""Reading a command's output and appending it to the log.

Output is stored at once. The exception is a flood, where it is gathered for a few milliseconds so
that the server is woken less often. If the disk is full, the recorder is `stalled`: it holds what
it has read and stops reading, which blocks the command until there is room.
"""

import os
import select
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.format import TERMINAL
from ptyrpc.output.log.writer import LogWriter

_WINDOW_SECONDS = 0.004
# Output counts as a flood when it reaches either of these within one window.
_FLOOD_STORES = 24
_FLOOD_BYTES = 16 * KIB
_BATCH_BYTES = 256 * KIB
_TERMINAL_READ_BYTES, _PIPE_READ_BYTES = 8 * KIB, 64 * KIB
_DISK_RETRY_SECONDS = 0.1
# This is more than the kernel buffers. It ends a drain even if a writer could not be killed.
_DRAIN_BYTES = 2 * MIB


class Recorder:
    """Copies a command's output into the log, and calls `on_stored` with each batch."""

    def __init__(
        self,
        loop: Loop,
        log: LogWriter,
        outputs: dict[int, int],
        segment_bytes: int,
        on_stored: Callable[[bytes], None],
    ) -> None:
        self._loop = loop
        self._log = log
        self._outputs = dict(outputs)
        self._more = select.poll()
        for descriptor in outputs:
            self._more.register(descriptor, READ)
        self._batch_bytes = min(_BATCH_BYTES, segment_bytes)
        self._on_stored = on_stored
        # Output that has been read but not yet stored, as pairs of a stream and its pieces.
        self._held: deque[tuple[int, list[bytes]]] = deque()
        self._window_end = 0.0
        self._stores = self._stored_bytes = 0
        self._paused = self._briefly_paused = self._watching = False
        self._holding = False
        self.last_byte = b""
        self.held_bytes = 0
        self.stalled = False
        self._update_watching()

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._update_watching()

    def pause_for(self, seconds: float) -> None:
        """Stop reading for a moment, to free the CPU. `catch_up` and `drain` still read."""
        self._briefly_paused = True
        self._loop.after(seconds, self._end_brief_pause)
        self._update_watching()

    def hold(self) -> None:
        """Keep up to one batch of new output in memory, so that `release` can still change it."""
        self._holding = True

    def release(self, edit: Callable[[bytes], bytes] | None = None) -> None:
        """Store a terminal's output so far. `edit` first changes what has not been stored yet."""
        self._holding = False
        if edit:
            for descriptor in list(self._outputs):
                self._read(descriptor, self.held_bytes + _BATCH_BYTES)
            data = edit(b"".join(piece for _, pieces in self._held for piece in pieces))
            self._held, self.held_bytes = deque([(TERMINAL, [data])]), len(data)
            self._store()
        else:
            self.drain()

    def add(self, data: bytes) -> None:
        """Store text of the keeper's own, as if the terminal had shown it."""
        self._held.append((TERMINAL, [data]))
        self.held_bytes += len(data)
        self._store()

    def drain(self) -> None:
        """Store what the command has written so far, as far as the disk allows."""
        if self._held:
            self._store()
        for descriptor in list(self._outputs):
            for _ in range(_DRAIN_BYTES // self._batch_bytes):
                if self.stalled:
                    return
                more = self._read(descriptor, self._batch_bytes)
                if self._held:
                    self._store()
                if not more:
                    break

    def catch_up(self) -> None:
        """Store at most one batch of waiting output, unless reading is paused or stalled."""
        if not (self._paused or self.stalled):
            for descriptor in list(self._outputs):
                self._read(descriptor, self._batch_bytes)
            self._store_unless_holding()

    def abandon(self) -> int:
        """Stop waiting for a full disk, and return how many bytes of output are lost."""
        for descriptor in list(self._outputs):
            self._read(descriptor, _DRAIN_BYTES)
        return self.held_bytes

    def _end_brief_pause(self) -> None:
        self._briefly_paused = False
        self._update_watching()

    def _update_watching(self) -> None:
        watching = not (self._paused or self._briefly_paused or self.stalled)
        if watching != self._watching:
            self._watching = watching
            for descriptor in self._outputs:
                if watching:
                    self._loop.watch(descriptor, READ, partial(self._on_readable, descriptor))
                else:
                    self._loop.unwatch(descriptor)

    def _on_readable(self, descriptor: int) -> None:
        flooding = self._stores >= _FLOOD_STORES or self._stored_bytes >= _FLOOD_BYTES
        self._read(descriptor, self._batch_bytes, until=self._window_end if flooding else 0)
        self._store_unless_holding()

    def _store_unless_holding(self) -> None:
        if self._held and not (self._holding and self.held_bytes < self._batch_bytes):
            self._store()

    def _read(self, descriptor: int, limit: int, until: float = 0) -> bool:
        """Read until `limit` bytes are held, and say whether more may be waiting.

        A terminal's buffer is so small that a flooding command blocks whenever the keeper is not
        reading. So until the time `until`, this waits for more output itself, without returning
        to the event loop.
        """
        stream, room = self._outputs[descriptor], limit - self.held_bytes
        size = _TERMINAL_READ_BYTES if stream == TERMINAL else _PIPE_READ_BYTES
        pieces: list[bytes] = []
        try:
            while room > 0:
                try:
                    piece = os.read(descriptor, size if size < room else room)
                except BlockingIOError:
                    if time.monotonic() < until and self._more.poll(1) == [(descriptor, READ)]:
                        continue
                    break
                if not piece:
                    raise EOFError
                pieces.append(piece)
                room -= len(piece)
        except (EOFError, OSError):  # A terminal ends with EIO, not with an empty read.
            self._loop.unwatch(descriptor)
            self._more.unregister(descriptor)
            del self._outputs[descriptor]
        self.held_bytes = limit - room
        if pieces and self._held and self._held[-1][0] == stream:
            self._held[-1][1].extend(pieces)
        elif pieces:
            self._held.append((stream, pieces))
        return self.held_bytes >= limit and descriptor in self._outputs

    def _store(self) -> None:
        self._loop.cancel(self._store)
        self.stalled = False
        if (now := time.monotonic()) >= self._window_end:
            self._window_end, self._stores, self._stored_bytes = now + _WINDOW_SECONDS, 0, 0
        self._stores += 1
        stored = []
        while self._held and not self.stalled:
            stream, pieces = self._held.popleft()
            data = b"".join(pieces)
            count = self._log.append(data, stream)
            stored.append(data[:count])
            self.held_bytes -= count
            self._stored_bytes += count
            if count < len(data):
                self._held.appendleft((stream, [data[count:]]))
                self.stalled = True
                self._loop.after(_DISK_RETRY_SECONDS, self._store)
        self._update_watching()
        if data := b"".join(stored):
            self.last_byte = data[-1:]
            self._on_stored(data)
