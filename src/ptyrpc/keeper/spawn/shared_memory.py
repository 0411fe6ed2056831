"""A private /dev/shm for a command that has no namespaces, so that `multiprocessing` works.

Landlock could only allow the real directory as a whole, with every other program's files in it. So
the keeper answers the calls that `sem_open` and `shm_open` make, with files that are in memory.
"""

import errno
import os

from ptyrpc.linux.seccomp import PendingCall

DIRECTORY = "/dev/shm"
# Each name takes one of the keeper's descriptors.
_MAX_NAMES = 256


class SharedMemory:
    def __init__(self) -> None:
        self._files: dict[bytes, int] = {}

    def open(self, call: PendingCall, name: bytes, flags: int) -> int:
        is_new = bool(flags & os.O_CREAT) and (bool(flags & os.O_EXCL) or name not in self._files)
        if is_new:
            self._require_room_for(name)
            self._files[name] = os.memfd_create("shm")
        file = os.open(f"/proc/self/fd/{self._find(name)}", flags & (os.O_ACCMODE | os.O_TRUNC))
        try:
            return call.give(file, flags & os.O_CLOEXEC)
        except OSError:
            # An interrupted call is made again, and must not find the name taken.
            if is_new:
                self.unlink(name)
            raise
        finally:
            os.close(file)

    def link(self, name: bytes, new_name: bytes) -> int:
        self._require_room_for(new_name)
        self._files[new_name] = os.dup(self._find(name))
        return 0

    def unlink(self, name: bytes) -> int:
        os.close(self._find(name))
        del self._files[name]
        return 0

    def _find(self, name: bytes) -> int:
        if name not in self._files:
            raise OSError(errno.ENOENT, "no shared memory has this name")
        return self._files[name]

    def _require_room_for(self, name: bytes) -> None:
        if name in self._files:
            raise OSError(errno.EEXIST, "the name is taken")
        if len(self._files) >= _MAX_NAMES:
            raise OSError(errno.ENOSPC, "there are too many names")
