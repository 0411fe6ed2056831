"""Draining a command's output into the log.

Output is stored at once, except in a flood, where it is gathered for a few milliseconds so
that the server wakes seldom. What the disk will not take is held, and reading stops, which
holds the command back until there is room.
"""

import os
import select
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.format import TERMINAL, LogWriter

_BEAT_SECONDS = 0.004
# More than either within one beat is a flood.
_CALM_STORES = 24
_CALM_BYTES = 16 * KIB
_BATCH_BYTES = 256 * KIB
_TERMINAL_READ_BYTES, _PIPE_READ_BYTES = 8 * KIB, 64 * KIB
_DISK_RETRY_SECONDS = 0.1
# More than the kernel buffers. It bounds a drain against a writer that would not die.
_DRAIN_BYTES = 2 * MIB


class Recorder:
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
        self._held: deque[tuple[int, list[bytes]]] = deque()
        self._beat_end = 0.0
        self._stores = self._stored_bytes = 0
        self._paused = self._resting = self._listening = False
        self.held_bytes = 0
        self.stalled = False
        self._listen()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._listen()

    def rest(self, seconds: float) -> None:
        """Leave the cores to others. Only `catch_up` and `drain` read meanwhile."""
        self._resting = True
        self._loop.after(seconds, self._end_rest)
        self._listen()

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
        """Like `drain`, but one batch at most, and nothing while reading is held back."""
        if not (self._paused or self.stalled):
            for descriptor in list(self._outputs):
                self._read(descriptor, self._batch_bytes)
            if self._held:
                self._store()

    def abandon(self) -> int:
        """Give up on the disk, and return how many bytes that costs."""
        for descriptor in list(self._outputs):
            self._read(descriptor, _DRAIN_BYTES)
        return self.held_bytes

    def _end_rest(self) -> None:
        self._resting = False
        self._listen()

    def _listen(self) -> None:
        listening = not (self._paused or self._resting or self.stalled)
        if listening != self._listening:
            self._listening = listening
            for descriptor in self._outputs:
                if listening:
                    self._loop.watch(descriptor, READ, partial(self._on_readable, descriptor))
                else:
                    self._loop.unwatch(descriptor)

    def _on_readable(self, descriptor: int) -> None:
        flooding = self._stores >= _CALM_STORES or self._stored_bytes >= _CALM_BYTES
        self._read(descriptor, self._batch_bytes, until=self._beat_end if flooding else 0)
        if self._held:
            self._store()

    def _read(self, descriptor: int, most: int, until: float = 0) -> bool:
        """Read until `most` bytes are held, and say whether more may be waiting.

        A terminal buffers so little that a command stands still whenever we do anything else. So
        up to the time `until`, this waits for more by itself rather than go round the loop.
        """
        stream, room = self._outputs[descriptor], most - self.held_bytes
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
        self.held_bytes = most - room
        if pieces and self._held and self._held[-1][0] == stream:
            self._held[-1][1].extend(pieces)
        elif pieces:
            self._held.append((stream, pieces))
        return self.held_bytes >= most and descriptor in self._outputs

    def _store(self) -> None:
        self._loop.cancel(self._store)
        self.stalled = False
        if (now := time.monotonic()) >= self._beat_end:
            self._beat_end, self._stores, self._stored_bytes = now + _BEAT_SECONDS, 0, 0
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
        self._listen()
        if data := b"".join(stored):
            self._on_stored(data)
