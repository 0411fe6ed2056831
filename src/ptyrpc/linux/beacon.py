"""A sign that a server is alive, which outlasts the removal of its socket and of its files.

A beacon is a listener in the abstract socket namespace, named after the path of the server's real
socket. Nobody can remove it, and the kernel frees it when the server exits. It carries no data.
"""

import hashlib
import os
import socket
from pathlib import Path

from ptyrpc.linux.other_process import peer_pid_and_uid


def open_beacon(path: Path) -> socket.socket | None:
    """Return a non-blocking beacon for the socket at `path`, or None if the name is taken."""
    beacon = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        beacon.bind(_name(path))
    except OSError:
        beacon.close()
        return None
    beacon.listen()
    return beacon


def has_beacon(path: Path) -> bool:
    """Connect to the beacon for `path`, and return whether a process of this user holds it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        # An abstract name has no permissions, so any user could have taken it.
        return probe.connect_ex(_name(path)) == 0 and peer_pid_and_uid(probe)[1] == os.getuid()


def _name(path: Path) -> bytes:
    digest = hashlib.sha256(os.fsencode(os.path.normpath(path))).hexdigest()
    return f"\0ptyrpc-beacon-{os.getuid()}-{digest}".encode()
