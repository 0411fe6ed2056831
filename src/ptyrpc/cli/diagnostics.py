"""The command's own errors and status messages, each of which is one line on stderr."""

import os
import sys
from contextlib import suppress

from ptyrpc.text import visible


class CommandError(Exception):
    """An error that ends the command. `main` prints the message and exits with `status`."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def print_diagnostic(message: str, *, own_line: bool = False) -> None:
    """Print "ptyrpc: MESSAGE" to stderr with control characters escaped, ignoring write errors.

    `own_line` starts a new line first, for when a session's output may have left one unfinished.
    """
    with suppress(OSError):
        ending = "\r\n" if os.isatty(2) else "\n"  # The terminal may be in raw mode.
        if sys.stderr:
            line = f"{ending * own_line}ptyrpc: {visible(message)}"
            print(line, end=ending, file=sys.stderr, flush=True)
