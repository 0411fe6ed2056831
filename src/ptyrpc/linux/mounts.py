"""Changing the mounts of this process's mount namespace."""

import ctypes
import os
import struct

from ptyrpc.linux.syscalls import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, syscall

# mount(2) and mount_setattr(2) use the same numbers for these.
READ_ONLY, NO_SETUID, NO_DEVICES = 1, 2, 4

_AT_RECURSIVE = 0x8000
_MS_PRIVATE = 1 << 18
_OPEN_TREE_CLONE = 1
_MOVE_MOUNT_F_EMPTY_PATH = 4
_STATX_BYTES, _STATX_ATTRIBUTES_OFFSET, _STATX_ATTR_MOUNT_ROOT = 256, 8, 0x2000


def mount_new(filesystem: str, path: str, flags: int, options: str) -> None:
    kind = filesystem.encode()
    syscall("mount", kind, os.fsencode(path), kind, flags, options.encode(), path=path)


def restrict_mount(path: str, flags: int, *, recursive: bool) -> None:
    """Add flags to a mount, and stop mounts that are made elsewhere from appearing under it."""
    _set_attributes(AT_FDCWD, path, _AT_RECURSIVE if recursive else 0, flags)


def copy_tree(path: str, flags: int) -> int:
    """Return a detached copy of what is at `path`, which may be a symbolic link, with `flags`."""
    how = _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_RECURSIVE | AT_SYMLINK_NOFOLLOW
    tree = syscall("open_tree", AT_FDCWD, os.fsencode(path), how, path=path)
    _set_attributes(tree, "", AT_EMPTY_PATH | _AT_RECURSIVE, flags)
    return tree


def attach_tree(tree: int, path: str) -> None:
    """Mount a detached tree on `path`, without following a link there, and close it."""
    target = os.fsencode(path)
    syscall("move_mount", tree, b"", AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH, path=path)
    os.close(tree)


def is_mount_point(root: int, path: str) -> bool:
    """Look up `path` from the directory `root`, which may be in another mount namespace."""
    status = ctypes.create_string_buffer(_STATX_BYTES)
    syscall("statx", root, os.fsencode(f".{path}"), AT_SYMLINK_NOFOLLOW, 0, status, path=path)
    (attributes,) = struct.unpack_from("Q", status, _STATX_ATTRIBUTES_OFFSET)
    return bool(attributes & _STATX_ATTR_MOUNT_ROOT)


def _set_attributes(directory: int, path: str, how: int, flags: int) -> None:
    attributes = struct.pack("QQQQ", flags, 0, _MS_PRIVATE, 0)
    name = os.fsencode(path)
    syscall("mount_setattr", directory, name, how, attributes, len(attributes), path=path or None)
