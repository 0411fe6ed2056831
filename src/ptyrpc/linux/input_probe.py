"""Finding out whether a program is waiting for input on its terminal.

For each blocked thread, /proc shows the system call that it is in and the call's arguments. Those
lead to the descriptors that it is waiting to read, which are compared with the terminal. Some
kernels, such as gVisor's, do not show system calls. There, every sleeping program is `HIDDEN`.
"""

import mmap
import os
import re
import select
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache

from ptyrpc.linux.process_tree import descendants, possible_descendants
from ptyrpc.linux.pty import foreground_group

_DEV_TTY = os.makedev(5, 0)
_POLLFD = struct.Struct("ihh")
_MAX_DESCRIPTORS = 65_536
_EPOLL_TARGET = re.compile(rb"^tfd:\s*(\d+) events:\s*([0-9a-f]+)", re.MULTILINE)
_MAX_EPOLL_DEPTH = 3
_READ_BYTES = 4096
# The futex operations that wait: FUTEX_WAIT_BITSET and FUTEX_WAIT, with each of their flags.
_FUTEX_WAITS = {wait | flags for wait in (0, 9) for flags in (0, 128, 256, 384)}


class ProbeResult(Enum):
    """What the foreground processes are doing. /proc hides a setuid program, such as sudo."""

    BLOCKED = "blocked on the terminal"
    NOT_BLOCKED = "running, or waiting for something else"
    HIDDEN = "cannot be inspected"


def _first_argument(task: str, arguments: list[int]) -> list[int]:
    return arguments[:1]


def _second_argument(task: str, arguments: list[int]) -> list[int]:
    return arguments[1:2]


def _select_set(task: str, arguments: list[int]) -> list[int]:
    count, address = min(arguments[0] & 0xFFFFFFFF, _MAX_DESCRIPTORS), arguments[1]
    bits = int.from_bytes(_memory(task, address, (count + 7) // 8), "little")
    return [descriptor for descriptor in range(count) if bits >> descriptor & 1]


def _poll_array(task: str, arguments: list[int]) -> list[int]:
    count = min(arguments[1] & 0xFFFFFFFF, _MAX_DESCRIPTORS)
    entries = _POLLFD.iter_unpack(_memory(task, arguments[0], count * _POLLFD.size))
    return [fd for fd, events, _ in entries if events & (select.POLLIN | select.POLLRDNORM)]


def _restarted_poll(task: str, arguments: list[int]) -> list[int]:
    """Return the descriptors of a `poll` that was stopped and continued.

    Four calls are resumed through restart_syscall, which shows their arguments but not which call
    it was. Only `poll` waits for input, and its first two arguments are an address and a count.
    `clock_nanosleep` has a small number and flags there, and `nanosleep` has two addresses or an
    address and zero. `futex` has an address and an operation, which can pass for a count. Then the
    name of the kernel function that the task sleeps in decides.
    """
    address, count = arguments[:2]
    if address < mmap.PAGESIZE or not 0 < count <= _MAX_DESCRIPTORS:
        return []
    if count in _FUTEX_WAITS and b"poll" not in _read(f"{task}/wchan"):
        return []
    return _poll_array(task, arguments)


DescriptorFinder = Callable[[str, list[int]], list[int]]

# The system calls that can wait for input. Each has a function that finds the descriptors in its
# arguments, and its number on x86_64 and on aarch64. `_leads_to_terminal` looks inside epoll sets.
_CALLS: dict[str, tuple[DescriptorFinder, int, int | None]] = {
    "read": (_first_argument, 0, 63),
    "readv": (_first_argument, 19, 65),
    "preadv2": (_first_argument, 327, 286),
    "splice": (_first_argument, 275, 76),
    "sendfile": (_second_argument, 40, 71),
    "select": (_select_set, 23, None),
    "pselect6": (_select_set, 270, 72),
    "poll": (_poll_array, 7, None),
    "ppoll": (_poll_array, 271, 73),
    "epoll_wait": (_first_argument, 232, None),
    "epoll_pwait": (_first_argument, 281, 22),
    "epoll_pwait2": (_first_argument, 441, 441),
    # aarch64 has no `poll`, and `ppoll` is restarted under its own number.
    "restart_syscall": (_restarted_poll, 219, None),
}
_FINDERS = {
    x86_64 if os.uname().machine == "x86_64" else aarch64: finder
    for finder, x86_64, aarch64 in _CALLS.values()
}


@cache
def shows_system_calls() -> bool:
    """Return whether this kernel shows which system call a thread is in."""
    try:
        _read(f"/proc/{os.getpid()}/task/{os.getpid()}/syscall")
    except FileNotFoundError:
        return False
    except OSError:
        pass  # The file is there, although it cannot be read just now.
    return True


def inspect_foreground(master: int, slave: int) -> ProbeResult:
    """Say whether any thread in the terminal's foreground process group is blocked reading it."""
    group = foreground_group(master)
    if not shows_system_calls():
        return ProbeResult.HIDDEN if _is_asleep(group) else ProbeResult.NOT_BLOCKED
    terminal = os.fstat(slave)
    verdict = ProbeResult.NOT_BLOCKED
    for pid in _group_members(group):
        try:
            tasks = [f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task")]
            if any(_blocked_on(task, terminal) for task in tasks):
                return ProbeResult.BLOCKED
        except PermissionError:
            verdict = ProbeResult.HIDDEN
        except OSError:
            continue  # It has just exited.
    return verdict


def _is_asleep(group: int) -> bool:
    """Return whether a group has a sleeping process and no busy one. Group 0 is every process."""
    states = {process.state for process in descendants() if group in (0, process.group)}
    return "S" in states and states.isdisjoint("RD")


def _group_members(group: int) -> Iterator[int]:
    """Yield a group's pids. The leader is first, as it is usually the reader and needs no scan."""
    if group <= 0:
        return
    yield group
    for pid in possible_descendants():
        try:
            member = pid != group and os.getpgid(pid) == group
        except OSError:
            continue
        if member:
            yield pid


def _blocked_on(task: str, terminal: os.stat_result) -> bool:
    try:
        call = _read(f"{task}/syscall")
        number, *arguments = call.split()
        finder = _FINDERS.get(int(number)) if number.isdigit() else None
        if finder is None:
            return False
        descriptors = finder(task, [int(argument, 16) for argument in arguments])
        return (
            any(
                _leads_to_terminal(task, descriptor & 0xFFFFFFFF, terminal)
                for descriptor in descriptors
            )
            # A stopped task still shows the call that it was in, so check that it is sleeping.
            and _read(f"{task}/stat").rpartition(b") ")[2].startswith(b"S")
            and _read(f"{task}/syscall") == call
        )
    except PermissionError:
        raise
    except (OSError, ValueError, OverflowError, struct.error):
        return False  # The task left the call, or exited, while it was being inspected.


def _leads_to_terminal(
    task: str, descriptor: int, terminal: os.stat_result, depth: int = 0
) -> bool:
    """Return whether a descriptor is the terminal, or an epoll set that waits to read it."""
    with suppress(FileNotFoundError):
        status = os.stat(f"{task}/fd/{descriptor}")
        if stat.S_ISCHR(status.st_mode):
            # A terminal in a sandbox's own /dev/pts can have the same device number as this one.
            return status.st_rdev == _DEV_TTY or os.path.samestat(status, terminal)
        return depth < _MAX_EPOLL_DEPTH and any(
            int(events, 16) & select.EPOLLIN
            and _leads_to_terminal(task, int(target), terminal, depth + 1)
            for target, events in _EPOLL_TARGET.findall(_read(f"{task}/fdinfo/{descriptor}"))
        )
    return False


def _read(path: str) -> bytes:
    # A file object would make each keeper copy several more of the launcher's pages.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = bytearray()
        while piece := os.read(descriptor, _READ_BYTES):
            data += piece
        return bytes(data)
    finally:
        os.close(descriptor)


def _memory(task: str, address: int, size: int) -> bytes:
    if not address:
        return b""
    with open(f"{task}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
