"""Run as root, `as_user.py UID COMMAND...` executes the command as that user.

Python or the checkout may be in a directory that only root can enter. In a mount namespace of the
command's own, such a directory is replaced by one that has nothing else in it.
"""

import os
import stat
import sys
from pathlib import Path

from ptyrpc.linux.mounts import attach_tree, copy_tree, mount_new, restrict_mount
from ptyrpc.linux.namespaces import NEW_MOUNT
from ptyrpc.linux.syscalls import syscall

syscall("unshare", NEW_MOUNT)
restrict_mount("/", 0, recursive=True)
needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, f"{__file__}/../../../..")}
closed = {
    path: [parent for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH]
    for path in sorted(needed)
}
trees = {path: copy_tree(str(path), 0) for path, parents in closed.items() if parents}
for directory in {closed[path][-1] for path in trees}:
    mount_new("tmpfs", str(directory), 0, "mode=755")
for path, tree in trees.items():
    path.mkdir(parents=True, exist_ok=True)
    attach_tree(tree, str(path))

user = int(sys.argv[1])
os.setgroups([])
os.setgid(user)
os.setuid(user)
os.execvp(sys.argv[2], sys.argv[2:])
