"""Building a confined command's view of the file system, in a new mount namespace."""

import os
import stat
from contextlib import suppress

from ptyrpc.linux.mounts import (
    NO_DEVICES,
    NO_SETUID,
    READ_ONLY,
    attach_tree,
    copy_tree,
    mount_new,
    restrict_mount,
)
from ptyrpc.sandbox.layout import COVERED, Layout, View
from ptyrpc.sandbox.paths import is_within, parent_of

# The session's terminal is not in its private /dev/pts, so it gets the name that containers use.
TERMINAL = "/dev/console"

_HARMLESS = NO_SETUID | NO_DEVICES
_MODES: dict[View, str] = {"hide": "mode=111", "private": "mode=1777", "rebuilt": "mode=755"}
_INNER_TERMINALS = 256
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}


def build_mounts(layout: Layout, terminal: str | None) -> None:
    """Make every mount that the layout calls for. `terminal` is the real path of the session's."""
    views = mounted_views(layout)
    # The copies come first, while the originals are still writable and in sight.
    trees = {
        path: copy_tree(path, _flags(path, view))
        for path, view in views.items()
        if view not in COVERED
    }
    console = copy_tree(terminal, READ_ONLY | NO_SETUID) if terminal else None
    is_writable = layout.view_of("/") == "write"
    restrict_mount("/", _HARMLESS | (0 if is_writable else READ_ONLY), recursive=True)

    unsealed = []
    for path, view in views.items():
        if not (mode := layout.modes[path]):
            continue
        if layout.view_of(parent_of(path)) in COVERED:
            _make_parents(layout, path)
            _make_mount_point(path, is_directory=stat.S_ISDIR(mode))
        if path in trees:
            attach_tree(trees[path], path)
        elif not stat.S_ISDIR(mode):
            _hide_file(path)
        else:
            mount_new("tmpfs", path, _HARMLESS, _MODES[view])
            unsealed += [path] if view != "private" else []

    _add_terminals(console)
    for link, target in (layout.links | _DEVICE_LINKS).items():
        _make_parents(layout, link)
        os.symlink(target, link)
    for path in unsealed:
        restrict_mount(path, READ_ONLY, recursive=False)


def mounted_views(layout: Layout) -> dict[str, View]:
    """Return each path that gets a mount, parents first. A mount point cannot be renamed."""
    pins: dict[str, View] = dict.fromkeys(layout.pinned, "write")
    return {path: view for path, view in sorted((layout.views | pins).items()) if path != "/"}


def mount_again(path: str, view: View) -> None:
    """Cover a path that has been replaced or created since the mounts were built."""
    if view != "hide":
        attach_tree(copy_tree(path, _flags(path, view)), path)
    elif stat.S_ISDIR(os.lstat(path).st_mode):
        mount_new("tmpfs", path, _HARMLESS | READ_ONLY, _MODES[view])
    else:
        _hide_file(path)


def _flags(path: str, view: View) -> int:
    if view != "write":
        return _HARMLESS | READ_ONLY
    # A device on a read-only mount can still be written, but root cannot change its mode.
    is_device = is_within(path, "/dev") and not is_within(path, "/dev/shm")
    return READ_ONLY | NO_SETUID if is_device else _HARMLESS


def _hide_file(path: str) -> None:
    """Nobody can open a device on a mount that allows none."""
    attach_tree(copy_tree(os.devnull, _HARMLESS | READ_ONLY), path)


def _add_terminals(console: int | None) -> None:
    _make_mount_point("/dev/pts", is_directory=True)
    options = f"newinstance,ptmxmode=666,mode=600,max={_INNER_TERMINALS}"
    mount_new("devpts", "/dev/pts", NO_SETUID, options)
    if console is not None:
        _make_mount_point(TERMINAL, is_directory=False)
        attach_tree(console, TERMINAL)


def _make_parents(layout: Layout, path: str) -> None:
    """Make the directories between a covered directory and `path`."""
    if (parent := parent_of(path)) not in layout.views:
        _make_parents(layout, parent)
        with suppress(FileExistsError):
            os.mkdir(parent, 0o111 if layout.view_of(parent) == "hide" else 0o755)


def _make_mount_point(path: str, *, is_directory: bool) -> None:
    with suppress(FileExistsError):
        if is_directory:
            os.mkdir(path)
        else:
            os.mknod(path)
