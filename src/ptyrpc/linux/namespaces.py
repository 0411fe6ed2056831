"""Making and entering namespaces, and giving up the privileges that come with them."""

import errno
import fcntl
import itertools
import os
import struct

from ptyrpc.linux.syscalls import syscall

NEW_MOUNT, NEW_IPC, NEW_USER, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000

_NS_GET_USERNS = 0xB701
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)


def unshare(*, network: bool) -> None:
    """Move to new user, mount and IPC namespaces, with the same user and group as before."""
    user, group = os.geteuid(), os.getegid()
    syscall("unshare", NEW_USER | NEW_MOUNT | NEW_IPC | (NEW_NETWORK if network else 0))
    for path, content in (
        ("/proc/self/setgroups", b"deny"),
        ("/proc/self/uid_map", b"%d %d 1" % (user, user)),
        ("/proc/self/gid_map", b"%d %d 1" % (group, group)),
    ):
        descriptor = os.open(path, os.O_WRONLY)
        try:
            os.write(descriptor, content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        finally:
            os.close(descriptor)


def enter_mount_namespace(namespace: int) -> None:
    """Move into a mount namespace, and the user namespace that owns it. There is no way back."""
    syscall("setns", fcntl.ioctl(namespace, _NS_GET_USERNS), NEW_USER)
    syscall("setns", namespace, NEW_MOUNT)


def drop_privileges() -> None:
    """Give up every capability, and make sure that no exec brings one back, even for root."""
    syscall("prctl", _PR_SET_NO_NEW_PRIVS, 1)
    try:
        for capability in itertools.count():
            syscall("prctl", _PR_CAPBSET_DROP, capability)
    except OSError as error:
        # EINVAL follows the last capability. A process that may not change its bounding set is
        # still held by no_new_privs.
        if error.errno not in (errno.EINVAL, errno.EPERM):
            raise
    syscall("capset", _CAPABILITY_HEADER, bytes(24))
