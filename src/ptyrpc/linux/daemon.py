"""Starting a program that has nothing more to do with the process that started it.

Run as a module, this is the process in between: it forks the program and exits at once, so that
init adopts the program. The starter cannot fork by itself, because it has gRPC's threads.
"""

import ctypes
import os
import resource
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from ptyrpc.limits import MIB
from ptyrpc.linux.signals import reset_signals

_PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER = 36, 37
# A soft limit that the starter has lowered for itself is raised to at least this.
_LEAST_LIMITS = {
    resource.RLIMIT_NOFILE: 1024,
    resource.RLIMIT_STACK: 8 * MIB,
    **dict.fromkeys(
        (
            resource.RLIMIT_AS,
            resource.RLIMIT_CPU,
            resource.RLIMIT_DATA,
            resource.RLIMIT_FSIZE,
            resource.RLIMIT_NPROC,
        ),
        resource.RLIM_INFINITY,
    ),
}


def start_daemon(argv: Sequence[str], env: Mapping[str, str], stderr: IO[bytes]) -> IO[bytes]:
    """Start a program in `/`, in a session of its own, and return a pipe from its stdout.

    It is no descendant of this process. If an ancestor of this process is a child subreaper, the
    kernel makes it that ancestor's child, which no unprivileged process can prevent.
    """
    with _not_adopting_orphans():
        between = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *argv],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        between.wait()
    assert between.stdout
    return between.stdout


@contextmanager
def _not_adopting_orphans() -> Iterator[None]:
    """Stop being a child subreaper for a while. A program inherits that role across exec."""
    prctl, was_subreaper = ctypes.CDLL(None).prctl, ctypes.c_int()
    prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(was_subreaper))
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(was_subreaper.value))


def _raise_soft_limits() -> None:
    def size(limit: int) -> float:
        return float("inf") if limit == resource.RLIM_INFINITY else limit

    for kind, least in _LEAST_LIMITS.items():
        soft, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (min(max(soft, least, key=size), hard, key=size), hard))


if __name__ == "__main__":
    _raise_soft_limits()
    reset_signals()
    if os.fork() == 0:
        os.execv(sys.argv[1], sys.argv[1:])
    os._exit(0)
