"""Identifying and signalling a process that is not our child, such as a local server."""

import os
import select
import signal
import socket
import struct
from pathlib import Path

_UCRED = struct.Struct("iII")


def peer_pid_and_uid(connection: socket.socket) -> tuple[int, int]:
    """Identify the other end of a Unix socket. The pid is 0 if it is in another pid namespace."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    pid, uid, _ = _UCRED.unpack(credentials)
    return pid, uid


class ProcessHandle:
    """Refers to one process through a pidfd, and so never to a later process with the same pid."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._descriptor = os.pidfd_open(pid)

    def argv(self) -> list[bytes]:
        return Path(f"/proc/{self._pid}/cmdline").read_bytes().split(b"\0")

    def send(self, signum: int) -> None:
        signal.pidfd_send_signal(self._descriptor, signum)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the process to exit, and return whether it has."""
        return bool(select.select([self._descriptor], [], [], timeout)[0])

    def close(self) -> None:
        os.close(self._descriptor)
