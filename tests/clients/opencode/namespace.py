"""Runs a command in a network namespace that has only loopback, and lets a test reach it there.

A socket stays in the namespace where it was made. So a helper inside makes sockets on request, and
passes them out to the test. This file is also the script that runs inside.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


class Namespace:
    def __init__(self, unshare, command, **options):
        self._channel, theirs = socket.socketpair()
        with theirs:
            inside = [sys.executable, "-I", __file__, str(theirs.fileno()), *command]
            self.process = subprocess.Popen(
                [unshare, "--map-root-user", "--net", *inside],
                pass_fds=[theirs.fileno()],
                **options,
            )

    def socket(self):
        """Return a new TCP socket that belongs to the namespace."""
        self._channel.send(b".")
        _, [descriptor], _, _ = socket.recv_fds(self._channel, 1, 1)
        return socket.socket(fileno=descriptor)

    def close(self):
        self._channel.close()


def _run_inside(channel, command):
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    if os.fork():
        channel.close()
        os.execv(command[0], command)
    while channel.recv(1):
        with socket.socket() as made:
            socket.send_fds(channel, [b"."], [made.fileno()])


if __name__ == "__main__":
    _run_inside(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
