"""What the command says for itself, which goes to stderr a line at a time."""

import os
import sys
from contextlib import suppress

from ptyrpc.text import visible


class CommandError(Exception):
    """Ends the command with one line and this exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def print_diagnostic(message: str) -> None:
    with suppress(OSError):
        ending = "\r\n" if os.isatty(2) else "\n"  # The terminal may be in raw mode.
        if sys.stderr:
            print(f"ptyrpc: {visible(message)}", end=ending, file=sys.stderr, flush=True)
