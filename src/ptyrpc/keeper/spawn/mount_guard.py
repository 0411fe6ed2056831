"""Putting back the mounts that a confined command's protected and hidden paths have lost.

When a program outside replaces a file, as `git config` and most editors do, the kernel drops every
mount on it. It reports that at once. It does not report a hidden path that comes into being, or a
directory that is renamed with its mount, so those are found by looking once a second.
"""

import os
import select
import signal
import time
from contextlib import suppress
from typing import NoReturn

from ptyrpc.keeper.loop import Loop
from ptyrpc.linux.mounts import is_mount_point
from ptyrpc.linux.namespaces import enter_mount_namespace
from ptyrpc.linux.process_tree import descendants, kill_all
from ptyrpc.sandbox.layout import View
from ptyrpc.sandbox.mount_tree import mount_again
from ptyrpc.sandbox.paths import parent_of

# A file that was deleted is often written again soon, so the pause grows from short to long.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 1.0
_MAX_FAILURES = 8
# A file system's clock is coarse, so a directory can change again without getting a new time.
_SETTLED_NS = 2_000_000_000


class MountGuard:
    """It needs no calls after it has been made, because the loop drives it."""

    def __init__(
        self,
        loop: Loop,
        descriptors: list[int],
        views: dict[str, View],
        absent: list[str],
    ) -> None:
        """`descriptors` are the sandbox's mountinfo, mount namespace and root directory."""
        self._loop = loop
        mountinfo, self._namespace, self._root = descriptors
        self._views = views
        self._absent = absent
        self._pause = _LONGEST_PAUSE_SECONDS
        self._failures = 0
        # The directories that hold the paths, as they were when every path was last looked at.
        self._stamps: dict[str, tuple[int, int] | None] = {}
        loop.watch(mountinfo, select.POLLPRI, self._on_mounts_changed)
        loop.after(self._pause, self._on_timer)

    def _on_mounts_changed(self) -> None:
        self._pause = _SHORTEST_PAUSE_SECONDS
        self._stamps = {}
        self._on_timer()

    def _on_timer(self) -> None:
        stamps = self._stamps
        if self._failures or not stamps or any(not s or s != _stamp(d) for d, s in stamps.items()):
            self._check()
        self._loop.after(self._pause, self._on_timer)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)

    def _check(self) -> None:
        while self._absent:
            directory, name = os.path.split(self._absent.pop())
            self._views.setdefault(os.path.join(os.path.realpath(directory), name), "hide")
        directories = {_nearest_directory(parent) for parent in set(map(parent_of, self._views))}
        self._stamps = {directory: _stamp(directory) for directory in directories}
        uncovered = [path for path in self._views if self._is_uncovered(path)]
        self._failures = self._failures + 1 if uncovered and not self._cover(uncovered) else 0
        if self._failures:
            self._pause = _SHORTEST_PAUSE_SECONDS * self._failures
        if self._failures >= _MAX_FAILURES:
            # The command must not go on with less confinement than its profile states.
            with suppress(OSError):
                kill_all(descendants())

    def _is_uncovered(self, path: str) -> bool:
        try:
            return not is_mount_point(self._root, path)
        except OSError:
            return False

    def _cover(self, paths: list[str]) -> bool:
        """A process cannot leave a user namespace again, so a short-lived child enters it."""
        try:
            pid = os.fork()
        except OSError:
            return False
        if pid == 0:
            self._mount_and_exit(paths)
        # Where the kernel lets the command signal this child, stopping it must not hang the keeper.
        _, status = os.waitpid(pid, os.WUNTRACED)
        if os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGKILL)
            _, status = os.waitpid(pid, 0)
        return status == 0

    def _mount_and_exit(self, paths: list[str]) -> NoReturn:
        try:
            enter_mount_namespace(self._namespace)
            for path in paths:
                with suppress(FileNotFoundError):  # It has been replaced once more.
                    mount_again(path, self._views[path])
            os._exit(0)
        finally:
            os._exit(1)


def _nearest_directory(path: str) -> str:
    return path if path == "/" or os.path.isdir(path) else _nearest_directory(parent_of(path))


def _stamp(directory: str) -> tuple[int, int] | None:
    """Return a value that changes with a directory's entries, or None if it cannot be trusted."""
    try:
        status = os.stat(directory)
    except OSError:
        return None
    is_settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLED_NS
    return (status.st_ino, status.st_ctime_ns) if is_settled else None
