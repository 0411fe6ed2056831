"""Finding and ending a process's descendants. Nothing else is ever signalled."""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from ptyrpc.keeper.loop import Loop

GRACE_SECONDS = 1.0
_HEAD_START_SECONDS = 0.02
_RETRY_SECONDS = 0.05
_MOST_REPORTED = 64
_GONE_OR_HIDDEN = (FileNotFoundError, ProcessLookupError, PermissionError)
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


class Process(NamedTuple):
    pid: int
    name: str
    alive: bool
    parent: int
    group: int
    started: int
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
    """The pids below us where the kernel lists children, and on other kernels every pid."""
    if not _LISTS_CHILDREN:
        return [int(n) for n in os.listdir("/proc") if n.isdigit() and int(n) not in sparing]
    found = [os.getpid()]
    for pid in found:
        found += [child for child in _children(pid) if child not in sparing]
    # An orphan that came to us during the walk has been missed, or seen twice.
    return list({*found[1:], *_children(found[0])}.difference(sparing))


def descendants(sparing: Collection[int] = ()) -> list[Process]:
    """Our descendants, parents first, less the subtrees of `sparing`."""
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
    # A group is signalled at one stroke, which catches what forks faster than a scan. Commands
    # start in a session of their own, so their groups hold nothing but their descendants.
    for group in {process.group for process in processes} - {os.getpgrp(), 0}:
        signal_group(group, signal.SIGKILL)


def signal_group(group: int, *signums: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        for signum in signums:
            os.killpg(group, signum)


def reap() -> tuple[dict[int, int], bool]:
    """The wait statuses of children that have exited, and whether any child remains."""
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


class Terminator:
    """Asks every descendant to end, then forces it, and at last gives up on what remains."""

    def __init__(self, loop: Loop, on_give_up: Callable[[], None]) -> None:
        self._loop = loop
        self._on_give_up = on_give_up
        self._asked_group = 0
        self._give_up_at = 0.0
        self.started = False
        self.leftovers: list[str] = []
        self.survivors: list[int] = []

    def end_command(self, group: int) -> None:
        """End a running command's tree. Its own group is usually all, which spares the scan."""
        self._begin()
        self._asked_group = group
        signal_group(group, signal.SIGTERM, signal.SIGCONT)
        self._loop.after(_HEAD_START_SECONDS, self._ask_rest)

    def end_leftovers(self) -> None:
        self._begin()
        processes = descendants()
        names = [process.name for process in processes if process.alive][:_MOST_REPORTED]
        self.leftovers = ["".join(c if c.isprintable() else "?" for c in name) for name in names]
        self._ask(processes)

    def cancel(self) -> None:
        self._loop.cancel(self._ask_rest)
        self._loop.cancel(self._force)

    def _begin(self) -> None:
        self.started = True
        self._loop.after(GRACE_SECONDS, self._force)

    def _ask_rest(self) -> None:
        self._ask(descendants())

    def _ask(self, processes: list[Process]) -> None:
        for process in processes:
            signums = [] if process.group == self._asked_group else [signal.SIGTERM]
            # SIGHUP is for shells. It would cut short a program's own handling of SIGTERM.
            if process.catches(signal.SIGHUP) or not process.catches(signal.SIGTERM):
                signums.append(signal.SIGHUP)
            process.send(*signums, signal.SIGCONT)

    def _force(self) -> None:
        processes = descendants()
        kill_all(processes)
        self._give_up_at = self._give_up_at or time.monotonic() + GRACE_SECONDS
        if time.monotonic() < self._give_up_at:
            self._loop.after(_RETRY_SECONDS, self._force)
        else:
            alive = [process.pid for process in processes if process.alive]
            self.survivors = alive[:_MOST_REPORTED]
            self._on_give_up()
