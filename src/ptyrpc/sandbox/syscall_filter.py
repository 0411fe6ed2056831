"""The system calls that a confined command may not make, because they get around its limits."""

import errno
import os
import socket
import termios
from collections.abc import Iterator

from ptyrpc.linux.landlock import TRUNCATE_ABI
from ptyrpc.linux.namespaces import NEW_USER
from ptyrpc.linux.seccomp import ALLOW, NEW_LISTENER, NOTIFY, Argument, Rule, compile_filter, fail
from ptyrpc.linux.syscalls import AT_FDCWD, MACHINE, MACHINES
from ptyrpc.sandbox.confinement import Confinement, Network

_DENIED, _ABSENT = fail(errno.EPERM), fail(errno.ENOSYS)
_NO_SOCKET = fail(errno.EACCES)
_SOCKET_TYPE_MASK = 0xF
_NETLINK_SOCK_DIAG = 4
_TIOCGPTPEER = 0x5441
_IOPRIO_WHO_PROCESS = 1
# An ioctl's second byte says which part of the kernel it is for. These bytes belong to file
# systems: ext4, f2fs, XFS and Btrfs, and FAT. Many of their requests change a file through a
# descriptor that is only open for reading, as `chattr` does.
_FILE_SYSTEM_IOCTLS = (ord("f"), 0xF5, ord("X"), 0x94, ord("r"))
_FS_IOC_GETFLAGS, _FS_IOC_FIEMAP, _FICLONE = 0x80086601, 0xC020660B, 0x40049409
_FS_IOC_SETVERSION = 0x40087602


def filter_for(confinement: Confinement, *, unix_sockets: bool, broker: bool) -> bytes:
    """`unix_sockets` says that the command may make any, and `broker` that a keeper will answer."""
    if confinement.kernel.namespaces:
        return _USUAL_FILTER if unix_sockets else compile_filter(_rules("open", unix_sockets=False))
    rules = _rules(confinement.network, unix_sockets=unix_sockets)
    more = _rules_without_namespaces(confinement, NOTIFY if broker else _DENIED)
    return compile_filter([*rules, *more, *(_shared_memory_rules() if broker else ())])


def _rules(network: Network, *, unix_sockets: bool) -> Iterator[Rule]:
    """In a network namespace, the filter can treat the network as open."""
    yield from _privilege_rules()
    yield from _other_process_rules()
    yield from _socket_rules(network, unix_sockets=unix_sockets)


def _privilege_rules() -> Iterator[Rule]:
    # In a user namespace of its own, a command would have capabilities again.
    yield Rule("clone unshare", _DENIED, (Argument(0, NEW_USER, mask=NEW_USER),))
    yield Rule("setns bpf perf_event_open", _DENIED)
    yield Rule("seccomp", _DENIED, (Argument(1, NEW_LISTENER, mask=NEW_LISTENER),))
    # A filter sees neither the flags of clone3 nor the work of an io_uring. Programs fall back on
    # older calls when these are absent. The kernel's keyrings hold the user's credentials.
    yield Rule("clone3 io_uring_setup add_key keyctl request_key", _ABSENT)
    # These type into a terminal, past the rules for input.
    for request in (termios.TIOCSTI, termios.TIOCLINUX):
        yield Rule("ioctl", _DENIED, (Argument(1, request),))


def _other_process_rules() -> Iterator[Rule]:
    """A filter cannot tell whose pid an argument is, so only 0, the caller itself, is allowed."""
    scheduling = "sched_setaffinity sched_setattr sched_setparam sched_setscheduler"
    yield Rule(f"prlimit64 {scheduling}", ALLOW, (Argument(0, 0),))
    yield Rule("prlimit64", ALLOW, _is_null(2))
    yield Rule("setpriority", ALLOW, (Argument(0, os.PRIO_PROCESS), Argument(1, 0)))
    yield Rule("ioprio_set", ALLOW, (Argument(0, _IOPRIO_WHO_PROCESS), Argument(1, 0)))
    yield Rule(f"prlimit64 setpriority ioprio_set {scheduling}", _DENIED)


def _socket_rules(network: Network, *, unix_sockets: bool) -> Iterator[Rule]:
    """Other families, such as vsock, reach beyond a network namespace."""
    unix, netlink = Argument(0, socket.AF_UNIX), Argument(0, socket.AF_NETLINK)
    if unix_sockets:
        yield Rule("socket socketpair", ALLOW, (unix,))
    else:
        # One of a pair of datagram sockets could still send to any address.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            yield Rule("socketpair", ALLOW, (unix, Argument(1, kind, _SOCKET_TYPE_MASK)))
    for protocol in (socket.NETLINK_ROUTE, _NETLINK_SOCK_DIAG):
        yield Rule("socket", ALLOW, (netlink, Argument(2, protocol)))

    families = [Argument(0, socket.AF_INET), Argument(0, socket.AF_INET6)]
    if network == "open":
        yield from (Rule("socket", ALLOW, (family,)) for family in families)
    elif network == "rules":
        # Landlock's port rule covers only `connect` on plain TCP, and not MPTCP or Fast Open.
        stream = Argument(1, socket.SOCK_STREAM, _SOCKET_TYPE_MASK)
        for family in families:
            for protocol in (0, socket.IPPROTO_TCP):
                yield Rule("socket", ALLOW, (family, stream, Argument(2, protocol)))
        fast_open = socket.MSG_FASTOPEN
        yield Rule("sendto sendmmsg", _NO_SOCKET, (Argument(3, fast_open, mask=fast_open),))
        yield Rule("sendmsg", _NO_SOCKET, (Argument(2, fast_open, mask=fast_open),))
    yield Rule("socket socketpair", _NO_SOCKET)


def _rules_without_namespaces(confinement: Confinement, brokered: int) -> Iterator[Rule]:
    """Do the work of the IPC namespace, and of read-only mounts where Landlock cannot."""
    yield Rule("shmget shmat shmctl semget semop semtimedop semctl", _ABSENT)
    yield Rule("msgget msgsnd msgrcv msgctl mq_open mq_unlink", _ABSENT)

    # The keeper's `CallBroker` makes these calls for the command.
    yield Rule("chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat", brokered)
    yield Rule("ioctl", brokered, (Argument(1, _TIOCGPTPEER),))
    yield Rule("utime utimes futimesat file_setattr setxattrat removexattrat", _ABSENT)
    attributes = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
    yield Rule(attributes, fail(errno.EOPNOTSUPP))
    for request in (_FS_IOC_GETFLAGS, _FS_IOC_FIEMAP, _FICLONE):
        yield Rule("ioctl", ALLOW, (Argument(1, request),))
    for kind in _FILE_SYSTEM_IOCTLS:
        yield Rule("ioctl", fail(errno.ENOTTY), (Argument(1, kind << 8, mask=0xFF00),))
    yield Rule("ioctl", fail(errno.ENOTTY), (Argument(1, _FS_IOC_SETVERSION),))

    if confinement.kernel.landlock_abi < TRUNCATE_ABI:
        yield Rule("truncate", _DENIED)
        yield Rule("openat2", _ABSENT)
        # Landlock sees no write in these two access modes, although O_TRUNC empties the file.
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            flags, mask = os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE
            yield Rule("open", _DENIED, (Argument(1, flags, mask),))
            yield Rule("openat", _DENIED, (Argument(2, flags, mask),))


def _shared_memory_rules() -> Iterator[Rule]:
    """Hand over each call that looks like one from `sem_open` or `shm_open`, whatever its path."""
    by_path = Argument(0, AT_FDCWD & 0xFFFFFFFF)
    for flag in (os.O_EXCL, os.O_NOFOLLOW):
        flags, mask = os.O_RDWR | flag, os.O_ACCMODE | flag
        yield Rule("open", NOTIFY, (Argument(1, flags, mask),))
        yield Rule("openat", NOTIFY, (by_path, Argument(2, flags, mask)))
    yield Rule("link unlink", NOTIFY)
    if MACHINE == "aarch64":
        yield Rule("linkat unlinkat", NOTIFY, (by_path,))


def _is_null(position: int) -> tuple[Argument, ...]:
    return Argument(position, 0), Argument(position, 0, upper_half=True)


# The launcher compiles this once, which saves each spawn the time.
_USUAL_FILTER = compile_filter(_rules("open", unix_sockets=True)) if MACHINE in MACHINES else b""
