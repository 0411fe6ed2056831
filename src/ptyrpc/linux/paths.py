"""Referring to a directory by a descriptor, which keeps its meaning if the path changes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


def open_directory(path: str) -> int:
    """Open a directory that this process may enter, even if it may not list it."""
    # The final dot makes the kernel check for permission to enter.
    return os.open(f"{path}/.", os.O_PATH | os.O_DIRECTORY)


def path_of(descriptor: int) -> bytes:
    """Return the absolute path of an open file, with no symbolic link in it."""
    return os.readlink(b"/proc/self/fd/%d" % descriptor)


@contextmanager
def short_path(directory: str, name: str) -> Iterator[str]:
    """Yield a short path to a file, for a Unix socket's address, which holds only 107 bytes."""
    descriptor = open_directory(directory)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
