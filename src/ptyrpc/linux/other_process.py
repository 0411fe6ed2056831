"""Identifying and signalling a process that is not our child, such as a local server."""

import os
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

_UCRED = struct.Struct("iII")
# Indexes into the fields of /proc/PID/stat that follow the process's name.
_STATE, _THREADS, _START_TIME = 0, 17, 19
_LONGEST_PAUSE_SECONDS = 0.1


def peer_pid_and_uid(connection: socket.socket) -> tuple[int, int]:
    """Identify the other end of a Unix socket. The pid is 0 if it is in another pid namespace."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    pid, uid, _ = _UCRED.unpack(credentials)
    return pid, uid


class ProcessHandle:
    """Refers to one process by its pid and start time, and so not to a later one with that pid.

    A pidfd would do the same, but some builds of Python and some sandboxes have none.
    """

    def __init__(self, pid: int) -> None:
        """Raise FileNotFoundError or ProcessLookupError if there is no such process."""
        self.pid = pid
        self._directory = Path(f"/proc/{pid}")
        self._start_time = self._stat()[_START_TIME]

    def argv(self) -> list[str]:
        return self._strings("cmdline")

    def environment(self) -> dict[str, str]:
        """Return the variables that the process was started with."""
        return dict(entry.partition("=")[::2] for entry in self._strings("environ"))

    def current_directory(self) -> Path:
        return (self._directory / "cwd").readlink()

    def open_files(self) -> dict[int, Path]:
        """Return what each of the process's descriptors refers to."""
        files = {}
        for link in (self._directory / "fd").iterdir():
            with suppress(FileNotFoundError):  # It has just been closed.
                files[int(link.name)] = link.readlink()
        return files

    def send(self, signum: int) -> None:
        """Send a signal, unless the process has exited."""
        if not self._has_exited():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the process to exit, and return whether it has."""
        began = time.monotonic()
        while not self._has_exited():
            waited = time.monotonic() - began
            if timeout is not None and waited >= timeout:
                return False
            time.sleep(min(0.002 + waited / 10, _LONGEST_PAUSE_SECONDS))
        return True

    def _has_exited(self) -> bool:
        try:
            fields = self._stat()
        except (FileNotFoundError, ProcessLookupError):
            return True
        # The main thread can be a zombie while other threads still hold the process's files.
        is_zombie = fields[_STATE] in (b"Z", b"X") and int(fields[_THREADS]) <= 1
        return is_zombie or fields[_START_TIME] != self._start_time

    def _stat(self) -> list[bytes]:
        return (self._directory / "stat").read_bytes().rpartition(b") ")[2].split()

    def _strings(self, name: str) -> list[str]:
        return os.fsdecode((self._directory / name).read_bytes()).split("\0")[:-1]
