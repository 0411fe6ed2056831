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


def print_diagnostic(message: str) -> None:
    """Print "ptyrpc: MESSAGE" to stderr with control characters escaped, ignoring write errors."""
    with suppress(OSError):
        ending = "\r\n" if os.isatty(2) else "\n"  # The terminal may be in raw mode.
        if sys.stderr:
            print(f"ptyrpc: {visible(message)}", end=ending, file=sys.stderr, flush=True)
