"""Helpers for this process's own terminal and standard streams."""

import asyncio
import os
import select
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from ptyrpc import limits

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


def read_stdin() -> bytes:
    """Block until stdin has data and return that data. Return b"" at end of file or on an error."""
    while True:
        try:
            return os.read(0, _READ_BYTES)
        except BlockingIOError:  # Another program has left stdin in non-blocking mode.
            select.select([0], [], [])
        except OSError:
            return b""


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
