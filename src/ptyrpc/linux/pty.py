"""Opening a pseudo-terminal."""

import errno
import os
import termios
from typing import NamedTuple

from ptyrpc.errors import shortage

# With this input flag, Backspace erases a whole UTF-8 character. `termios` has no name for it.
_IUTF8 = 0o40000


class Pty(NamedTuple):
    """The two descriptors of a pseudo-terminal. Programs use the slave."""

    master: int
    slave: int


def foreground_group(master: int) -> int:
    """Return the terminal's foreground process group, or 0 if it has none or will not say."""
    try:
        return os.tcgetpgrp(master)
    except OSError:
        return 0


def open_pty() -> Pty:
    # Where the kernel lacks TIOCGPTPEER, as gVisor does, the C library opens the slave by its name.
    try:
        pty = Pty(*os.openpty())
    except OSError as error:
        # When no terminal is left, some C libraries go on to look for a BSD-style one in /dev, and
        # report that search's error in place of the kernel's ENOSPC.
        raise error if shortage(error) else OSError(errno.ENOSPC, str(error)) from None
    attributes = termios.tcgetattr(pty.slave)
    attributes[0] |= _IUTF8
    termios.tcsetattr(pty.slave, termios.TCSANOW, attributes)
    return pty
