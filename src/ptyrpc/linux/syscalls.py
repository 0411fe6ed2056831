"""The system calls that the standard library lacks, and their numbers on each machine."""

import ctypes
import os
import signal
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_RT_SIGACTION = {"x86_64": 13, "aarch64": 134}

_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong]


def become_subreaper() -> None:
    """Inherit orphaned descendants, so that no `setsid` or double fork leaves the tree."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a child subreaper")


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)


def set_name(name: bytes) -> None:
    """Set the name that `ps` and `top` show."""
    _prctl(_PR_SET_NAME, name, 0, 0, 0)


def keep_freed_memory(size: int) -> None:
    """Have glibc reuse large buffers. It would otherwise fault each one in, page by page."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, size // 2)
        mallopt(_M_TRIM_THRESHOLD, size)


def reset_signals() -> None:
    """Undo whatever our starter ignored or blocked, as both would pass on to commands."""
    default_action = ctypes.create_string_buffer(64)
    number = _RT_SIGACTION[os.uname().machine]
    # glibc's own sigaction refuses 32 and 33, which its posix_spawn leaves ignored.
    for signum in range(1, 65):
        _libc.syscall(ctypes.c_long(number), ctypes.c_long(signum), default_action, None, 8)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def catch(*signums: int, handler: Callable[..., None] = lambda *_: None) -> None:
    """Survive signals. Unlike an ignored signal, a caught one is default again after exec."""
    for signum in signums:
        signal.signal(signum, handler)


def signal_pipe() -> tuple[int, int]:
    """A pipe that receives the number of each caught signal."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader, writer


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIGRTMIN{number - signal.SIGRTMIN:+d}"
