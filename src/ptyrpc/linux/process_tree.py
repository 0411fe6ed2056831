"""Finding and signalling this process's descendants. No other process is ever signalled."""

import os
import signal
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

_GONE_OR_HIDDEN = (FileNotFoundError, ProcessLookupError, PermissionError)
# Some kernels are built without the file that lists a task's children.
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


class Process(NamedTuple):
    """A process as /proc/PID/stat showed it at one moment."""

    pid: int
    name: str
    alive: bool
    parent: int
    group: int
    # The start time, in clock ticks since boot.
    started: int
    # A bit mask of the signals that it has handlers for.
    caught: int

    def catches(self, signum: int) -> bool:
        return bool(self.caught >> (signum - 1) & 1)

    def send(self, *signums: int) -> None:
        now = _inspect(self.pid)
        if now and now.started == self.started:  # The pid may have been reused since the scan.
            with suppress(ProcessLookupError, PermissionError):
                for signum in signums:
                    os.kill(self.pid, signum)


def possible_descendants(sparing: Collection[int] = ()) -> list[int]:
    """Return our descendants' pids or, on a kernel that does not list children, every pid."""
    if not _LISTS_CHILDREN:
        return [int(n) for n in os.listdir("/proc") if n.isdigit() and int(n) not in sparing]
    found = [os.getpid()]
    for pid in found:
        found += [child for child in _children(pid) if child not in sparing]
    # A process whose parent died during the walk is now our own child. It may have been missed or
    # seen twice, so our children are listed again and duplicates are dropped.
    return list({*found[1:], *_children(found[0])}.difference(sparing))


def descendants(sparing: Collection[int] = ()) -> list[Process]:
    """Return our descendants, parents first, without `sparing` and the processes below those."""
    children = defaultdict(list)
    for pid in possible_descendants(sparing):
        if process := _inspect(pid):
            children[process.parent].append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def kill_all(processes: list[Process]) -> None:
    for process in processes:
        process.send(signal.SIGKILL)
    # The kernel signals a whole group at once, which also catches children that were forked after
    # the scan. Commands start in a session of their own, so their groups hold only descendants.
    for group in {process.group for process in processes} - {os.getpgrp(), 0}:
        signal_group(group, signal.SIGKILL)


def signal_group(group: int, *signums: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        for signum in signums:
            os.killpg(group, signum)


def reap() -> tuple[dict[int, int], bool]:
    """Reap exited children. Return their wait statuses by pid, and whether any child remains."""
    statuses = {}
    try:
        while (exited := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[exited[0]] = exited[1]
    except ChildProcessError:
        return statuses, False
    return statuses, True


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(*_GONE_OR_HIDDEN):
        for task in os.listdir(f"/proc/{pid}/task"):
            path = f"/proc/{pid}/task/{task}/children"
            with suppress(*_GONE_OR_HIDDEN), open(path, "rb", buffering=0) as file:
                found += map(int, file.readall().split())
    return found


def _inspect(pid: int) -> Process | None:
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            line = os.read(descriptor, 2048)
        finally:
            os.close(descriptor)
    except _GONE_OR_HIDDEN:
        return None
    # The name may hold spaces and parentheses of its own.
    head, _, tail = line.rpartition(b") ")
    name = head.partition(b"(")[2][:15].decode(errors="replace")
    fields = tail.split()
    if len(fields) < 32:
        return None
    parent, group, started, caught = (int(fields[index]) for index in (1, 2, 19, 31))
    return Process(pid, name, fields[0] not in b"ZX", parent, group, started, caught)
