"""A child on a new terminal, which waits to become a command.

Forking Python is most of what a spawn costs, so a spare keeper makes one ahead of need.
"""

import fcntl
import marshal
import os
import signal
import socket
import termios
from errno import ENOSPC
from typing import NoReturn

from ptyprocess import PtyProcess

from ptyrpc.linux import syscalls

_IUTF8 = 0o40000
_TIOCGPTPEER = 0x5441


class _Spawned(PtyProcess):  # type: ignore[misc]
    """Only ptyprocess's spawn is wanted: its other methods sleep, or reap behind our back."""

    closed = True

    def __init__(self, pid: int, fd: int) -> None:
        self.pid, self.fd = pid, fd


class PreforkedChild:
    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self.master = self.slave = -1
        try:
            with theirs:
                spawned = _Spawned.spawn(
                    ["/proc/self/exe"], preexec_fn=lambda: _wait(theirs), pass_fds=[theirs.fileno()]
                )
        except OSError as error:
            self._channel.close()
            # With no terminal left, pty.fork falls back to searching /dev and gives up thus.
            raise error if error.errno else OSError(ENOSPC, str(error)) from None
        self.pid: int = spawned.pid
        self.master = spawned.fd
        try:
            flags = os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK
            self.slave = fcntl.ioctl(self.master, _TIOCGPTPEER, flags)
        except OSError:
            self.discard()
            raise
        attributes = termios.tcgetattr(self.slave)
        attributes[0] |= _IUTF8
        termios.tcsetattr(self.slave, termios.TCSANOW, attributes)

    def is_waiting(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def become(self, path: str, argv: list[str], env: dict[str, str], workdir: int) -> None:
        """Return once the command runs. The exec is ours, as ptyprocess's rewrites argv[0]."""
        with self._channel as channel:
            socket.send_fds(channel, [b"d"], [workdir])
            channel.sendall(marshal.dumps((path, argv, env)))
            channel.shutdown(socket.SHUT_WR)
            if failure := channel.recv(16):
                os.waitpid(self.pid, 0)
                raise OSError(int(failure), "exec failed")

    def discard(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._channel.close()
        for descriptor in {self.master, self.slave} - {-1}:
            os.close(descriptor)


def _wait(channel: socket.socket) -> NoReturn:
    """The child's whole life, in place of ptyprocess's exec."""
    try:
        syscalls.die_with_parent()
        signal.set_wakeup_fd(-1)
        # ptyprocess's spawn returns when its pipe closes, as it would at an exec.
        os.closerange(3, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        _, (workdir,), _, _ = socket.recv_fds(channel, 1, 1)
        job = b"".join(iter(lambda: channel.recv(65_536), b""))
        os.fchdir(workdir)
        os.close(workdir)
        os.execve(*marshal.loads(job))
    except OSError as error:
        channel.send(b"%d" % (error.errno or 0))
    finally:
        os._exit(1)
