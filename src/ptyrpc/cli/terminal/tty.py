"""Helpers for this process's own terminal and standard streams."""

import asyncio
import fcntl
import os
import select
import termios
import threading
import tty
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from ptyrpc import limits
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic

T = TypeVar("T")

_READ_BYTES = limits.WRITE_BYTES // 2


def window_size() -> tuple[int, int]:
    """Return the rows and columns of the terminal on stdout.

    If stdout is not a terminal, return zeros, which ask the server for its default size.
    """
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        return 0, 0
    return min(rows, limits.SCREEN_SIDE), min(columns, limits.SCREEN_SIDE)


def in_background() -> bool:
    """Return whether this process is a background job of the terminal on stdin.

    Job control stops a background job that reads the terminal or changes its mode.
    """
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        return False


@contextmanager
def raw_mode() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(0, termios.TCSANOW, before)


def read_stdin(size: int = _READ_BYTES, *, strict: bool = False) -> bytes:
    """Block until stdin has data and return that data. Return b"" at end of file.

    An error, such as that of a terminal which has hung up, counts as end of file unless `strict`.
    """
    while True:
        try:
            return os.read(0, size)
        except BlockingIOError:  # Another program has left stdin in non-blocking mode.
            select.select([0], [], [])
        except OSError:
            if strict:
                raise
            return b""


def read_whole_stdin(most: int, taker: str) -> bytes:
    """Return all of stdin, or fail if it has more than the `most` bytes that one `taker` takes."""
    # A thread that is blocked in `sys.stdin` would make Python abort when Ctrl-C ends it.
    data = b""
    while len(data) <= most and (more := read_stdin()):
        data += more
    if len(data) > most:
        raise CommandError(f"stdin holds more than the {most} bytes that one {taker} can have")
    return data


def warn_of_piped_input(remedy: str) -> bool:
    """If data is waiting in a pipe or file on stdin, say that it is ignored, and return True.

    Nothing is read, because the data may be meant for a later command, as in a `while read` loop.
    """
    unread = array("i", [0])
    with suppress(OSError):
        if not os.isatty(0):
            fcntl.ioctl(0, termios.FIONREAD, unread)
    if unread[0]:
        print_diagnostic(f"piped input is not passed on to the command; {remedy}")
    return bool(unread[0])


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of `data`, even if the descriptor is non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run `work` in a daemon thread, and return a future for its result.

    Unlike with `asyncio.to_thread`, a read or write that never returns cannot delay the exit of
    this process.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
