"""Listing the TCP listeners of a network namespace, with sock_diag(7).

/proc/net/tcp gives the same facts, but each read of it walks the kernel's whole table of
connections, which takes milliseconds. A sock_diag query for listeners takes microseconds.
"""

import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_TCP_LISTEN = 10
_INET_DIAG_SKV6ONLY = 11

# These are struct nlmsghdr, inet_diag_req_v2, the used parts of inet_diag_msg, and nlattr.
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BB2xI48x")
_ENTRY = struct.Struct("=4x2s2x16s44xI")
_ATTRIBUTE = struct.Struct("=HH")


class Listener(NamedTuple):
    """A listening socket. `host` is the address that it is bound to, such as `0.0.0.0` or `::1`."""

    host: str
    port: int
    inode: int
    # Whether an IPv6 socket refuses IPv4 clients.
    ipv6_only: bool = False

    @property
    def local_host(self) -> str:
        """The address at which a client in the same network namespace reaches the socket."""
        if self.host == "::" and self.ipv6_only:
            return "::1"
        host = self.host.removeprefix("::ffff:") if "." in self.host else self.host
        return "127.0.0.1" if host in ("0.0.0.0", "::") else host


def open_diag() -> socket.socket:
    """Return a socket that reports on the current network namespace, whoever holds it later."""
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)


def tcp_listeners(diag: socket.socket) -> list[Listener]:
    """Return every TCP listener in the namespace of `diag`. The kernel answers at once."""
    return [*_dump(diag, socket.AF_INET, 4), *_dump(diag, socket.AF_INET6, 16)]


def discard_answers(diag: socket.socket) -> None:
    """Drop whatever an earlier holder of the socket asked for and did not read."""
    try:
        while True:
            diag.recv(65_536, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return


def _dump(diag: socket.socket, family: int, address_bytes: int) -> Iterator[Listener]:
    header = _HEADER.pack(_HEADER.size + _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0)
    diag.send(header + _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _TCP_LISTEN))
    while True:
        answer, offset = diag.recv(65_536, socket.MSG_DONTWAIT), 0
        while offset < len(answer):
            length, kind, *_ = _HEADER.unpack_from(answer, offset)
            if kind in (_NLMSG_DONE, _NLMSG_ERROR):
                (error,) = struct.unpack_from("=i", answer, offset + _HEADER.size)
                if error and family == socket.AF_INET:  # A kernel may be built without IPv6.
                    raise OSError(-error, os.strerror(-error))
                return
            port, address, inode = _ENTRY.unpack_from(answer, offset + _HEADER.size)
            host = socket.inet_ntop(family, address[:address_bytes])
            attributes = answer[offset + _HEADER.size + _ENTRY.size : offset + length]
            yield Listener(host, int.from_bytes(port), inode, _is_ipv6_only(attributes))
            offset += length


def _is_ipv6_only(attributes: bytes) -> bool:
    while attributes:
        length, kind = _ATTRIBUTE.unpack_from(attributes)
        if kind == _INET_DIAG_SKV6ONLY:
            return bool(attributes[_ATTRIBUTE.size])
        attributes = attributes[(length + 3) & ~3 :]
    return False
