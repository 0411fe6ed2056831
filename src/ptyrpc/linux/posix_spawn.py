"""Starting a program with posix_spawn(3), which does not copy this process as a fork does.

`os.posix_spawn` cannot be used. glibc leaves signals 32 and 33 ignored in the new program unless it
is told to reset them, and Python refuses to name those two.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate

_SETSIGDEF, _SETSID = 0x04, 0x80
# This is more than any C library needs for the opaque structures below.
_STRUCT_BYTES = 512

_libc = ctypes.CDLL(None)
_attributes = ctypes.create_string_buffer(_STRUCT_BYTES)
_libc.posix_spawnattr_init(_attributes)
_libc.posix_spawnattr_setflags(_attributes, _SETSIGDEF | _SETSID)
_libc.posix_spawnattr_setsigdefault(_attributes, b"\xff" * _STRUCT_BYTES)
_Actions = ctypes.c_char * _STRUCT_BYTES


def spawn_session(
    path: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    descriptors: Mapping[int, int],
    terminal: str | None,
) -> int:
    """Run a program as the leader of a new session, and return its process id.

    `descriptors` has the descriptors to pass on, by the number that each gets in the program.
    `terminal` is the path of its controlling terminal, if it is to have one. The kernel kills the
    program when this process ends, however it ends.
    """
    tether = [end.detach() for end in socket.socketpair()]
    # A descriptor whose number the program is to get could be overwritten before its own turn.
    copies = {
        descriptor: fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)
        for descriptor in descriptors.keys() & descriptors.values()
    }
    actions, pid = _Actions(), ctypes.c_int()
    _check(_libc.posix_spawn_file_actions_init(actions))
    try:
        if terminal:
            # A session's leader gets a controlling terminal by opening one.
            name = os.fsencode(terminal)
            _check(_libc.posix_spawn_file_actions_addopen(actions, 0, name, os.O_RDWR, 0))
        for number, descriptor in descriptors.items():
            source = copies.get(descriptor, descriptor)
            _check(_libc.posix_spawn_file_actions_adddup2(actions, source, number))
        lists = _Strings(argv), _Strings([f"{name}={value}" for name, value in env.items()])
        file = os.fsencode(path)
        _check(_libc.posix_spawn(ctypes.byref(pid), file, actions, _attributes, *lists))
    finally:
        _libc.posix_spawn_file_actions_destroy(actions)
        for copy in copies.values():
            os.close(copy)
    _kill_on_close(pid.value, tether)
    return pid.value


def _kill_on_close(pid: int, pair: list[int]) -> None:
    """Have the kernel kill a process when either socket of a pair is closed.

    This takes the place of PR_SET_PDEATHSIG, which only a forked child could set. When a process
    ends, the kernel closes its sockets one after the other, and signals the owner of the one that
    is still open. It does not store the owner by number, so a reused number is never signalled.
    """
    for descriptor in pair:
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, pid)
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)


class _Strings:
    """A C array of strings. ctypes would make a new type for each length, which costs memory."""

    def __init__(self, texts: Sequence[str]) -> None:
        encoded = [os.fsencode(text) + b"\0" for text in texts]
        if (joined := b"".join(encoded)).count(0) != len(encoded):
            raise OSError(errno.EINVAL, "a string holds a NUL byte")
        self._characters = array("B", joined)
        start, _ = self._characters.buffer_info()
        addresses = array("L", accumulate(map(len, encoded), initial=start))
        addresses[-1] = 0
        # ctypes passes this attribute in place of the object.
        self._as_parameter_ = addresses.tobytes()


def _check(error: int) -> None:
    if error:
        raise OSError(error, os.strerror(error))
