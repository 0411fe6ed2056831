"""Landlock, with which a process gives up access to files, TCP ports and other processes."""

import os
import struct

from ptyrpc.linux.syscalls import syscall

# The first version of Landlock that controls each of these.
REFER_ABI, TRUNCATE_ABI, TCP_ABI, SCOPE_ABI, UNIX_SOCKET_ABI = 2, 3, 4, 6, 9

WRITE_FILE, READ_FILE, READ_DIR = 1 << 1, 1 << 2, 1 << 3
MAKE_DEVICE = 1 << 6 | 1 << 11
# Removing and making every other kind of directory entry.
CHANGE_DIR = 0b1_0111_1011 << 4
REFER, TRUNCATE, CONNECT_UNIX = 1 << 13, 1 << 14, 1 << 16
# The kernel refuses any other right in a rule for something that is not a directory.
FILE_RIGHTS = WRITE_FILE | READ_FILE | TRUNCATE | CONNECT_UNIX

_FIRST_ABI = {REFER: REFER_ABI, TRUNCATE: TRUNCATE_ABI, CONNECT_UNIX: UNIX_SOCKET_ABI}
_CONNECT_TCP = 1 << 1
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_GET_VERSION = 1
_PATH_RULE, _PORT_RULE = 1, 2


def landlock_abi() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none or has it switched off."""
    try:
        return syscall("landlock_create_ruleset", 0, 0, _GET_VERSION)
    except OSError:
        return 0


class Ruleset:
    """Denies `rights` wherever no rule allows them, as far as version `abi` of Landlock can.

    It also keeps signals and abstract Unix sockets within the process and its descendants. With
    `only_port`, TCP connections go to no other port.
    """

    def __init__(self, abi: int, rights: int, only_port: int | None = None) -> None:
        self._rights = rights & ~sum(right for right, first in _FIRST_ABI.items() if abi < first)
        tcp = _CONNECT_TCP if only_port and abi >= TCP_ABI else 0
        scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPE_ABI else 0
        attributes = struct.pack("QQQ", self._rights, tcp, scopes)
        self._descriptor = syscall("landlock_create_ruleset", attributes, len(attributes))
        if tcp:
            rule = struct.pack("QQ", tcp, only_port)
            syscall("landlock_add_rule", self._descriptor, _PORT_RULE, rule)

    def allow(self, descriptor: int, rights: int) -> None:
        """Allow these rights on an open file, or on a directory and all that is beneath it."""
        if rights := rights & self._rights:
            rule = struct.pack("=Qi", rights, descriptor)
            syscall("landlock_add_rule", self._descriptor, _PATH_RULE, rule)

    def enforce(self) -> None:
        syscall("landlock_restrict_self", self._descriptor)
        os.close(self._descriptor)
