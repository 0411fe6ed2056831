"""Making the system calls that Landlock cannot check, for a command that has no namespaces.

Landlock lets a command change the mode, group and times of any file that its user owns. It also
cannot allow a new terminal without allowing every other. So the seccomp filter hands these calls to
the keeper, which opens the file, checks what it has opened, and makes the call itself. A call is
only left to the kernel if Landlock checks it, since the command could change its arguments first.
"""

import errno
import os
import re
import select
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.spawn import shared_memory
from ptyrpc.linux.seccomp import PendingCall
from ptyrpc.linux.syscalls import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, number_of, syscall
from ptyrpc.sandbox.layout import View
from ptyrpc.sandbox.paths import is_within

# Which argument of each call is its directory or file descriptor, its path, its first new value,
# and its flags.
_SIGNATURES: dict[str, tuple[int | None, int | None, int, int | None]] = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "fchmodat2": (0, 1, 2, 3),
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utimensat": (0, 1, 2, 3),
}
# Which arguments are paths, in each call that may be about shared memory.
_PATHS = {
    "open": [0],
    "openat": [1],
    "link": [0, 1],
    "linkat": [1, 3],
    "unlink": [0],
    "unlinkat": [1],
}
_NAMES = {number_of(name): name for name in (*_SIGNATURES, *_PATHS, "ioctl")}
_SHARED_NAME = re.compile(shared_memory.DIRECTORY.encode() + rb"/([^/\0]{1,255})\0")
_PATH_MAX, _TIMESPECS_BYTES = 4096, 32
_OWN_PROC = re.compile(rb"^(/proc/self|/proc/thread-self|/dev(?=/fd/))(?=/)")
_TERMINAL_INDEX = re.compile(rb"^tty-index:\s*(\d+)$", re.MULTILINE)


class CallBroker:
    """It needs no calls after it has been made, because the loop drives it."""

    def __init__(self, loop: Loop, listener: int, views: dict[str, View]) -> None:
        self._loop = loop
        self._listener = listener
        self._views = views
        self._shared_memory = shared_memory.SharedMemory()
        self._poll = select.poll()
        self._poll.register(listener, READ)
        loop.watch(listener, READ, self._on_ready)

    def _on_ready(self) -> None:
        events = dict(self._poll.poll(0)).get(self._listener, 0)
        if events & select.POLLHUP:
            self._loop.unwatch(self._listener)
        elif events & READ:
            with suppress(OSError):  # The caller was interrupted or killed.
                self._answer(PendingCall(self._listener))

    def _answer(self, call: PendingCall) -> None:
        name = _NAMES[call.number]
        try:
            if name in _PATHS:
                result = self._use_shared_memory(call, name)
            else:
                result = _open_terminal(call) if name == "ioctl" else self._change_file(call, name)
        except OSError as error:
            call.answer(error=error.errno or errno.EPERM)
            return
        if result is None:
            call.let_run()
        else:
            call.answer(result)

    def _use_shared_memory(self, call: PendingCall, name: str) -> int | None:
        """Return None if the call is about some other file."""
        try:
            paths = [_read(call, call.arguments[at], _PATH_MAX) for at in _PATHS[name]]
        except OSError:
            return None
        names = [match[1] for path in paths if (match := _SHARED_NAME.match(path))]
        if len(names) < len(paths) or self._view_of(shared_memory.DIRECTORY) == "write":
            return None
        if name.startswith("open"):
            return self._shared_memory.open(call, names[0], call.arguments[_PATHS[name][0] + 1])
        memory = self._shared_memory
        return memory.link(*names) if name.startswith("link") else memory.unlink(*names)

    def _change_file(self, call: PendingCall, name: str) -> int:
        values = call.arguments[_SIGNATURES[name][2] :]
        with _closing(_open_target(call, name)) as target:
            status, handle = os.fstat(target), f"/proc/self/fd/{target}"
            times = _read(call, values[0], _TIMESPECS_BYTES) if name == "utimensat" else b""
            call.confirm()
            # A keeper that runs as root must not lend the command its capabilities.
            is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
            if is_device or status.st_uid != os.geteuid() or not self._is_writable(handle, status):
                raise PermissionError(errno.EPERM, "the sandbox may not change this file")
            if name == "utimensat":
                if values[0] and len(times) < _TIMESPECS_BYTES:
                    raise OSError(errno.EFAULT, "the times cannot be read")
                syscall("utimensat", target, b"", times or 0, AT_EMPTY_PATH)
            elif "chmod" in name:
                os.chmod(handle, stat.S_IMODE(values[0] & 0xFFFF))
            else:
                _change_group(handle, status, _signed(values[0]), _signed(values[1]))
        return 0

    def _is_writable(self, handle: str, status: os.stat_result) -> bool:
        path = os.readlink(handle)
        # Through /proc, a path can lead to a file of the same name in another mount namespace.
        if status.st_nlink and not os.path.samestat(status, os.lstat(path)):
            return False
        return self._view_of(path) == "write"

    def _view_of(self, path: str) -> View:
        outer = max((other for other in self._views if is_within(path, other)), key=len, default="")
        return self._views.get(outer, "read")


def _open_target(call: PendingCall, name: str) -> int:
    """Open the file that a call names, as its thread would find it."""
    descriptor_at, path_at, _, flags_at = _SIGNATURES[name]
    arguments, process = call.arguments, f"/proc/{call.thread}"
    descriptor = AT_FDCWD if descriptor_at is None else _signed(arguments[descriptor_at])
    flags = 0 if flags_at is None else arguments[flags_at]
    start = f"{process}/cwd" if descriptor == AT_FDCWD else f"{process}/fd/{descriptor}"
    if path_at is None or (name == "utimensat" and not arguments[path_at]):
        return os.open(start, os.O_PATH)
    path, end, _ = _read(call, arguments[path_at], _PATH_MAX).partition(b"\0")
    if not end:
        raise OSError(errno.ENAMETOOLONG if path else errno.EFAULT, "the path has no end")
    if not path and flags & AT_EMPTY_PATH:
        return os.open(start, os.O_PATH)
    how = os.O_PATH | (os.O_NOFOLLOW if flags & AT_SYMLINK_NOFOLLOW or name == "lchown" else 0)
    if path.startswith(b"/"):
        return os.open(_OWN_PROC.sub(process.encode(), path), how)
    with _closing(os.open(start, os.O_PATH)) as directory:
        return os.open(path, how, dir_fd=directory)


def _change_group(handle: str, status: os.stat_result, user: int, group: int) -> None:
    groups = (-1, status.st_gid, os.getegid(), *os.getgroups())
    if user not in (-1, status.st_uid) or group not in groups:
        raise PermissionError(errno.EPERM, "a file cannot be given away")
    os.chown(handle, -1, group)


def _open_terminal(call: PendingCall) -> int:
    """Answer TIOCGPTPEER, with which `openpty` gets the slave of a master that it holds."""
    information = Path(f"/proc/{call.thread}/fdinfo/{_signed(call.arguments[0])}")
    if not (index := _TERMINAL_INDEX.findall(information.read_bytes())):
        raise OSError(errno.ENOTTY, "the descriptor is not a terminal's master")
    flags = call.arguments[2]
    how = flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
    with _closing(os.open(b"/dev/pts/" + index[0], how)) as slave:
        # The command may have closed its master, and another session may have got that number.
        # A number cannot pass on while its slave is open, so looking again now settles it.
        if _TERMINAL_INDEX.findall(information.read_bytes()) != index:
            raise OSError(errno.EBADF, "the master has been closed")
        return call.give(slave, flags & os.O_CLOEXEC)


def _read(call: PendingCall, address: int, size: int) -> bytes:
    """Read the caller's memory, up to the end of what is mapped."""
    with _closing(os.open(f"/proc/{call.thread}/mem", os.O_RDONLY)) as memory:
        with suppress(OSError, OverflowError):
            return os.pread(memory, size, address)
        return b""


def _signed(argument: int) -> int:
    """Return the C `int` that an argument holds."""
    return int(struct.unpack("i", struct.pack("I", argument & 0xFFFFFFFF))[0])


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
