"""Queueing input for a terminal, so that none of it is lost and no Write waits for the program."""

import os
import select
import termios
import time
from collections import deque
from typing import NamedTuple

from ptyrpc.errors import Reason, Refusal
from ptyrpc.keeper.loop import WRITE, Loop
from ptyrpc.keeper.terminal.line_discipline import LineDiscipline
from ptyrpc.limits import CANONICAL_LINE_BYTES, UNREAD_INPUT_BYTES

KEY_PAUSE_SECONDS = 0.05
_FOREVER = float("inf")
_ESCAPE = b"\x1b"
# A line that is too long for canonical mode is sent in pieces of this size. Two pieces must fit in
# one line, because the mode can change while a piece is still on its way through the kernel.
_PIECE_BYTES = CANONICAL_LINE_BYTES // 2


class _Chunk(NamedTuple):
    """Input that is sent to the terminal in one write."""

    data: bytes
    # Before sending this, wait up to so many seconds for the program to read the earlier input.
    max_wait: float = 0
    # This is part of a line that is too long for canonical mode, and was accepted in raw mode.
    overlong: bool = False


class InputQueue:
    def __init__(self, loop: Loop, master: int, slave: int) -> None:
        self._loop = loop
        self._master = os.dup(master)  # The recorder has the loop's one callback for `master`.
        self._unread = select.poll()
        self._unread.register(slave, select.POLLIN)
        self._queue: deque[_Chunk] = deque()
        self._queued_bytes = 0
        self._waiting_since = 0.0
        # How many bytes the kernel holds of an unfinished line, in canonical mode.
        self._canonical_length = 0
        # This counts writes to the terminal, so that a caller can tell whether there has been one.
        self.deliveries = 0

    def discipline(self) -> LineDiscipline:
        return LineDiscipline(self._master)

    def all_read(self) -> bool:
        return not self._queue and self._terminal_is_empty()

    def accept(self, text: bytes, keys: list[bytes], discipline: LineDiscipline) -> None:
        """Queue all of the input, or refuse all of it. `deliver` sends it on its way."""
        data = text + b"".join(keys)
        if self._queued_bytes + len(data) > UNREAD_INPUT_BYTES:
            raise Refusal(
                Reason.INPUT_FULL,
                f"the program has left {self._queued_bytes} bytes of input unread, and the limit "
                f"is {UNREAD_INPUT_BYTES}; write again once it has read them",
            )
        longest = 0
        if discipline.canonical or len(text) > CANONICAL_LINE_BYTES:
            pending = self._canonical_length if discipline.canonical else 0
            longest, pending = discipline.measure(data, pending)
        if discipline.canonical and longest > CANONICAL_LINE_BYTES:
            raise Refusal(
                Reason.LINE_TOO_LONG,
                f"this input makes a line of {longest} bytes, and a terminal in canonical mode "
                f"cuts lines at {CANONICAL_LINE_BYTES}; send shorter lines, or use a file",
            )
        self._canonical_length = pending if discipline.canonical else 0

        if longest > CANONICAL_LINE_BYTES:
            starts = range(0, len(text), _PIECE_BYTES)
            self._queue += (_Chunk(text[at : at + _PIECE_BYTES], _FOREVER, True) for at in starts)
        elif text:
            self._queue.append(_Chunk(text))
        # A program reads two writes in quick succession as one. It would then take Enter as part of
        # pasted text, and Escape followed by a key as that key with Alt. So there is a pause before
        # the first key, and after each Escape.
        for before, key in zip([_ESCAPE, *keys], keys, strict=False):
            self._queue.append(_Chunk(key, KEY_PAUSE_SECONDS if before == _ESCAPE else 0))
        self._queued_bytes += len(data)

    def send_reply(self, reply: bytes) -> None:
        """Send the terminal's reply to a query, unless the program has stopped reading."""
        if self._queued_bytes + len(reply) <= UNREAD_INPUT_BYTES:
            self._queue.append(_Chunk(reply))
            self._queued_bytes += len(reply)
            self.deliver()

    def close(self) -> None:
        self._queue.clear()
        self.deliver()

    def deliver(self) -> None:
        """Write as much of the queue as the terminal takes now, and arrange to send the rest."""
        self._loop.unwatch(self._master)
        while self._queue and self._may_send(self._queue[0]):
            data, _, overlong = self._queue.popleft()
            if overlong:
                data += self._line_flush(data)
            try:
                count = os.write(self._master, data)
            except BlockingIOError:
                count = 0
            except OSError:
                count = len(data)  # The terminal has been hung up: nobody is left to read.
            self._queued_bytes -= count
            self.deliveries += 1
            if count < len(data):
                self._queue.appendleft(_Chunk(data[count:]))
                self._loop.watch(self._master, WRITE, self.deliver)
                return

    def _may_send(self, chunk: _Chunk) -> bool:
        if chunk.max_wait and not self._terminal_is_empty():
            self._waiting_since = self._waiting_since or time.monotonic()
            waited = time.monotonic() - self._waiting_since
            if waited < chunk.max_wait:
                # The kernel has no event for a terminal's input being read, so this polls.
                self._loop.after(min(waited / 4, KEY_PAUSE_SECONDS), self.deliver)
                return False
        self._waiting_since = 0.0
        return True

    def _line_flush(self, piece: bytes) -> bytes:
        """Return what must follow a piece of an overlong line, so that the kernel does not cut it.

        That is nothing in raw mode. If the program has since switched to canonical mode, it is the
        VEOF character, which hands the unfinished line to the program.
        """
        discipline = self.discipline()
        if not discipline.canonical or not discipline.measure(piece, 0)[1]:
            return b""
        flush = discipline.character(termios.VEOF)
        self._queued_bytes += len(flush)
        return flush

    def _terminal_is_empty(self) -> bool:
        # Unlike FIONREAD, poll first waits for input that is still on its way through the kernel.
        return not any(events == select.POLLIN for _, events in self._unread.poll(0))
