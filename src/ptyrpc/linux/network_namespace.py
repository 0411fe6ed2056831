"""Preparing a new network namespace, and entering one again by way of a socket that is in it."""

import ctypes
import fcntl
import os
import socket
import struct

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SIOCGSKNS = 0x894C
_NS_GET_USERNS = 0xB701

_setns = ctypes.CDLL(None, use_errno=True).setns


def bring_loopback_up(member: socket.socket) -> None:
    """Switch on the loopback interface of the namespace that `member` was made in."""
    fcntl.ioctl(member, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def enter_network_of(member: int) -> None:
    """Move this process into a socket's network namespace, and the user namespace that owns it.

    The process must have a single thread, and it cannot come back.
    """
    network = fcntl.ioctl(member, _SIOCGSKNS)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if _setns(namespace, 0):
            raise OSError(ctypes.get_errno(), "cannot enter the session's network")
        os.close(namespace)
