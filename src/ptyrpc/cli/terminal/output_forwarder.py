"""Forwarding a session's raw output to this process's stdout and stderr."""

import os
import re
from contextlib import suppress
from typing import Self

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.terminal.tty import write_all
from ptyrpc.client.terminal_queries import HANDLED_BY_SERVER, split_incomplete
from ptyrpc.v1.pty_service_pb2 import WatchResponse
from ptyrpc.v1.session_pb2 import STREAM_STDERR, STREAM_UNSPECIFIED

_MODE_CHANGE = re.compile(rb"\x1b\[\?([\d;]+)([hl])")
# The DEC private modes that a full-screen program may leave changed, each with its default ("h" is
# set, "l" is reset). They cover the alternate screens, cursor keys, reverse video, origin mode,
# wrapping, cursor visibility, the keypad, mouse, focus and paste reports, synchronized output, and
# theme and size reports.
_DEFAULT_MODES = {
    **dict.fromkeys((b"1049", b"1047", b"47", b"1", b"5", b"6", b"9", b"66"), b"l"),
    **dict.fromkeys((b"7", b"25"), b"h"),
    **dict.fromkeys((b"1000", b"1002", b"1003", b"1004", b"1005", b"1006", b"1015", b"1016"), b"l"),
    **dict.fromkeys((b"2004", b"2026", b"2031", b"2048"), b"l"),
}
# Resets the colours, character set, keypad, insert mode and scrolling region. Resetting the region
# moves the cursor, so the cursor is saved before that and restored after it.
_RESET_OTHER_STATE = b"\x1b[0m\x1b(B\x0f\x1b>\x1b[4l\x1b7\x1b[r\x1b8"


class OutputForwarder:
    """Writes a session's Watch events to stdout and stderr.

    Use it as a context manager. On exit it resets any modes that the output changed in the user's
    terminal.
    """

    def __init__(self, *, plain_newlines: bool = False) -> None:
        """With `plain_newlines`, CR LF becomes LF when stdout is a file or a pipe.

        This undoes the CR that the session's terminal adds before each LF.
        """
        self._is_terminal = os.isatty(1)
        self._plain_newlines = plain_newlines and not self._is_terminal
        # A trailing CR or incomplete escape sequence, which waits here for the next chunk.
        self._held_back = b""
        self._modes: dict[bytes, bytes] = {}
        self._saw_escapes = False

    def show(self, event: WatchResponse) -> None:
        """Write an event's output, or report a gap. Output of a pipes session is not altered."""
        output = event.output
        if event.HasField("gap"):
            print_diagnostic(
                f"{event.gap.end - event.gap.start} bytes of output are no longer kept"
            )
        elif output.stream != STREAM_UNSPECIFIED:
            write_all(2 if output.stream == STREAM_STDERR else 1, output.data)
        elif event.HasField("output"):
            self.write(output.data)
        elif event.HasField("exit"):
            self.flush()

    def flush(self) -> None:
        """Write a last CR that was held back. Call this at the end of the output."""
        if self._plain_newlines:
            write_all(1, self._held_back)
            self._held_back = b""

    def write(self, data: bytes) -> None:
        """Write output from the session's terminal to stdout."""
        data, self._held_back = self._held_back + data, b""
        if self._plain_newlines:
            if data.endswith(b"\r"):
                data, self._held_back = data[:-1], b"\r"
            data = data.replace(b"\r\n", b"\n")
        elif self._is_terminal and b"\x1b" in data:
            data = self._filter_escapes(data)
        write_all(1, data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._saw_escapes:
            changed = (
                b"\x1b[?" + mode + default
                for mode, default in _DEFAULT_MODES.items()
                if self._modes.get(mode, default) != default
            )
            with suppress(OSError):
                write_all(1, b"".join(changed) + _RESET_OTHER_STATE)

    def _filter_escapes(self, data: bytes) -> bytes:
        """Record the mode changes in `data`, and return it without the server-handled sequences."""
        self._saw_escapes = True
        data, self._held_back = split_incomplete(data)
        for modes, setting in _MODE_CHANGE.findall(data):
            self._modes.update(
                (mode, setting) for mode in modes.split(b";") if mode in _DEFAULT_MODES
            )
        return HANDLED_BY_SERVER.sub(b"", data)
