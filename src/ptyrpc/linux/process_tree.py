"""Finding and signalling the descendants of this process, or of one of its helpers.

A scan never raises. It leaves out each process that has gone, is hidden, or cannot be inspected
because descriptors have run out. So only `reap` can tell for sure that no descendant is left.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

# Some kernels are built without the file that lists a task's children.
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
MAX_NAMES = 64
# `nearest_below` runs on the server's loop, so it inspects at most this many processes and threads.
_MAX_INSPECTED = 512
_MAX_REAPED_AT_ONCE = 256


class Process(NamedTuple):
    """A process as /proc/PID/stat showed it at one moment."""

    pid: int
    name: str
    # A letter, such as R for running, S for sleeping, T for stopped by a signal, or Z for exited.
    state: str
    parent: int
    group: int
    session: int
    threads: int
    # The start time, in clock ticks since boot.
    started: int
    # Bit masks of the signals that it ignores, and of those that it has handlers for.
    ignored: int
    caught: int

    @property
    def alive(self) -> bool:
        # A process whose main thread has exited shows as a zombie while its other threads run on.
        return self.state not in "ZX" or self.threads > 1

    def ignores(self, signum: int) -> bool:
        return bool(self.ignored >> (signum - 1) & 1)

    def catches(self, signum: int) -> bool:
        return bool(self.caught >> (signum - 1) & 1)

    def send(self, *signums: int) -> None:
        now = inspect_process(self.pid)
        if now and now.started == self.started:  # The pid may have been reused since the scan.
            with suppress(ProcessLookupError, PermissionError):
                for signum in signums:
                    os.kill(self.pid, signum)


def possible_descendants(sparing: Collection[int] = ()) -> list[int]:
    """Return our descendants' pids or, on a kernel that does not list children, every pid."""
    if not _LISTS_CHILDREN:
        return [pid for pid in _numbered_entries("/proc") if pid not in sparing]
    found = [os.getpid()]
    for pid in found:
        found += [child for child in _children(pid) if child not in sparing]
    # A process whose parent died during the walk is now our own child. It may have been missed or
    # seen twice, so our children are listed again and duplicates are dropped.
    return list({*found[1:], *_children(found[0])}.difference(sparing))


def descendants(sparing: Collection[int] = ()) -> list[Process]:
    """Return our descendants, parents first, without `sparing` and the processes below those."""
    return _below(os.getpid(), possible_descendants(sparing))


def nearest_below(pid: int) -> list[Process]:
    """Return the descendants of `pid`, parents first. In a huge tree, only the nearest ones."""
    if _LISTS_CHILDREN:
        return list(_breadth_first(pid))
    # Pids are given out in rising order until they wrap, so descendants come after `pid`.
    pids = sorted(_numbered_entries("/proc"), key=lambda other: (other < pid, other))
    return _below(pid, pids[:_MAX_INSPECTED])


def pids_below(pid: int) -> list[int]:
    """Return the pids of all the descendants of `pid`, however many there are."""
    if not _LISTS_CHILDREN:
        return [process.pid for process in _below(pid, _numbered_entries("/proc"))]
    found = _children(pid)
    for parent in found:
        found += _children(parent)
    return found


def stopped_below(pid: int) -> list[str]:
    """Return the names of the descendants of `pid` that a signal has stopped."""
    return printable_names(process for process in nearest_below(pid) if process.state == "T")


def printable_names(processes: Iterable[Process]) -> list[str]:
    """Return the first processes' names, with `?` for each character that is not printable."""
    return [
        "".join(char if char.isprintable() else "?" for char in process.name)
        for process in islice(processes, MAX_NAMES)
    ]


def kill_all(processes: list[Process]) -> None:
    for process in processes:
        process.send(signal.SIGKILL)
    # The kernel signals a whole group at once, which also catches children that were forked after
    # the scan. Commands start in a session of their own, so their groups hold only descendants.
    for group in {process.group for process in processes} - {os.getpgrp(), 0}:
        signal_group(group, signal.SIGKILL)


class Killer:
    """Sends SIGKILL to our descendants. Call `kill` again and again, until no child is left.

    A scan is too slow to catch a process that keeps forking and exiting. But each of its copies
    becomes our own child, whose pid cannot be reused before we reap it and so needs no check. The
    list of our children stays open, so that this also works when descriptors have run out.
    """

    def __init__(self) -> None:
        self._list = -1
        with suppress(OSError):
            self._list = os.open(f"/proc/self/task/{os.getpid()}/children", os.O_RDONLY)

    def close(self) -> None:
        if self._list >= 0:
            os.close(self._list)

    def kill(self, sparing: Collection[int] = ()) -> tuple[list[int], list[Process]]:
        """Return the pids of the children that were signalled, and the descendants that were."""
        listed = _read_pids(self._list) if self._list >= 0 else _children(os.getpid())
        children = [pid for pid in listed if pid not in sparing]
        for pid in reversed(children):
            # A group that has a child's number was founded by it, and may hold its newest child.
            signal_group(pid, signal.SIGKILL)
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        processes = descendants(sparing)
        kill_all(processes)
        return children, processes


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


def reap_inspecting(
    command: int, on_orphan: Callable[[Process, int], None]
) -> tuple[int | None, bool]:
    """Reap exited children. Return the wait status of `command`, and whether any child remains.

    Each other child is inspected first, while it still has a name. `on_orphan` gets it, and its
    wait status.
    """
    command_status = None
    try:
        for _ in range(_MAX_REAPED_AT_ONCE):
            if not (exited := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                return command_status, True
            orphan = None if exited.si_pid == command else inspect_process(exited.si_pid)
            status = os.waitpid(exited.si_pid, 0)[1]
            if exited.si_pid == command:
                command_status = status
            elif orphan:
                on_orphan(orphan, status)
    except ChildProcessError:
        return command_status, False
    # Children may exit as fast as they are reaped. The signal brings the caller back for the rest.
    signal.raise_signal(signal.SIGCHLD)
    return command_status, True


def _numbered_entries(directory: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(directory) if name.isdigit()]
    except OSError:
        return []


def _below(root: int, candidates: Iterable[int]) -> list[Process]:
    """Return those of the candidates that descend from `root`, parents first."""
    children = defaultdict(list)
    for pid in candidates:
        if process := inspect_process(pid):
            children[process.parent].append(process)
    found = children.pop(root, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def _breadth_first(root: int) -> Iterator[Process]:
    """Yield descendants breadth first, until `_MAX_INSPECTED` threads have been looked at."""
    budget = _MAX_INSPECTED
    pids = _children(root, budget)
    for pid in pids:
        process = inspect_process(pid)
        if process:
            yield process
            single = process.threads == 1
            pids += _children_of_thread(pid, pid) if single else _children(pid, budget // 2)
        budget -= max(1, min(process.threads, budget // 2)) if process else 1
        if budget <= 0:
            return


def _children(pid: int, max_threads: int | None = None) -> list[int]:
    threads = _numbered_entries(f"/proc/{pid}/task")[:max_threads]
    return [child for thread in threads for child in _children_of_thread(pid, thread)]


def _children_of_thread(pid: int, thread: int) -> list[int]:
    try:
        descriptor = os.open(f"/proc/{pid}/task/{thread}/children", os.O_RDONLY)
    except OSError:
        return []
    pids = _read_pids(descriptor)
    os.close(descriptor)
    return pids


def _read_pids(descriptor: int) -> list[int]:
    listed = b""
    with suppress(OSError):
        while more := os.pread(descriptor, 4096, len(listed)):
            listed += more
    # Each pid is followed by a space, so this drops one that an error has cut short.
    return [int(pid) for pid in listed.split(b" ")[:-1] if pid]


def inspect_process(pid: int) -> Process | None:
    """Return None if the process has gone, or cannot be inspected."""
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            line = os.read(descriptor, 2048)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    # The name may hold spaces and parentheses of its own.
    head, _, tail = line.rpartition(b") ")
    name = head.partition(b"(")[2][:15].decode(errors="replace")
    fields = tail.split()
    if len(fields) < 32:
        return None
    numbers = (int(fields[index]) for index in (1, 2, 3, 17, 19, 30, 31))
    return Process(pid, name, fields[0].decode(), *numbers)
