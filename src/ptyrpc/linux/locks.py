"""A lock between processes that leaves no file behind."""

import hashlib
import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def named_lock(name: bytes) -> Iterator[None]:
    """Hold the lock `name`, or raise OSError at once if another process holds it.

    The lock is an address in the abstract socket namespace, which the kernel frees with its holder.
    """
    with socket.socket(socket.AF_UNIX) as holder:
        holder.bind(b"\0ptyrpc-" + hashlib.sha256(name).digest())
        yield
