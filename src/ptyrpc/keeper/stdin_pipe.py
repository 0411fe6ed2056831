"""The stdin of a command on pipes. Input is queued, so that no Write waits for the command."""

import os
import select

from ptyrpc.errors import Reason
from ptyrpc.keeper.loop import WRITE, Loop
from ptyrpc.limits import UNREAD_INPUT_BYTES
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import ReceiptRing

_CLOSED_BY_CALLER = "the session's stdin has been closed with close_stdin, and takes no more input"
_CLOSED_BY_COMMAND = "the command has closed its stdin, so it would never read this input"


class StdinPipe:
    def __init__(self, loop: Loop, descriptor: int, directory: str) -> None:
        """`descriptor` is the non-blocking writing end of the pipe."""
        self._loop = loop
        self._descriptor: int | None = descriptor
        self._queue = bytearray()
        # Once this is set, it is the message with which further input is refused.
        self._closed = ""
        self.receipts = ReceiptRing(directory)
        self.line = InputLine()

    def write(self, request: messages.Write, position: int) -> messages.Report:
        """Queue all of the input, or refuse all of it. `position` is the output's length now."""
        data = request.text
        if not self._closed and not self._has_reader():
            self._closed = _CLOSED_BY_COMMAND
        if data and self._closed:
            return messages.Failed(Reason.STDIN_CLOSED, self._closed)
        if len(self._queue) + len(data) > UNREAD_INPUT_BYTES:
            return messages.Failed(
                Reason.INPUT_FULL,
                f"the command has left {len(self._queue)} bytes of input unread, and the limit "
                f"is {UNREAD_INPUT_BYTES}; write again once it has read them",
            )
        self._queue += data
        if request.close_stdin:
            self._closed = self._closed or _CLOSED_BY_CALLER
        self.line = self.line.after(data, secret=False)
        written = messages.Written(position, len(data), False, self.line, kernel_echo=False)
        if request.request_key:
            self.receipts.add(request.receipt(written))
        self._deliver()
        return written

    def _has_reader(self) -> bool:
        if self._descriptor is None:
            return False
        # poll reports an error on the writing end of a pipe that nobody has open for reading.
        errors = select.poll()
        errors.register(self._descriptor, select.POLLERR)
        return not errors.poll(0)

    def _deliver(self) -> None:
        """Write as much as the pipe takes now, and arrange to send the rest."""
        if self._descriptor is None:
            return
        self._loop.unwatch(self._descriptor)
        try:
            while self._queue:
                del self._queue[: os.write(self._descriptor, self._queue)]
        except BlockingIOError:
            self._loop.watch(self._descriptor, WRITE, self._deliver)
            return
        except BrokenPipeError:
            self._queue.clear()
            self._closed = self._closed or _CLOSED_BY_COMMAND
        if self._closed:
            self.close()

    def close(self) -> None:
        """Drop any queued input, so that whoever still reads the pipe gets end of file."""
        if self._descriptor is not None:
            self._loop.unwatch(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
            self._queue.clear()
