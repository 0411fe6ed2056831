"""Properties of this process that are set with prctl(2), which the standard library lacks."""

import ctypes
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36

_prctl = ctypes.CDLL(None, use_errno=True).prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong]


def become_subreaper() -> None:
    """Adopt orphaned descendants, so that no `setsid` or double fork leaves the process tree."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a child subreaper")


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent dies. This still holds after an exec."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)


def set_name(name: bytes) -> None:
    """Set the name that `ps` and `top` show."""
    _prctl(_PR_SET_NAME, name, 0, 0, 0)
