"""A child process that is forked first and told afterwards which command to execute.

Every command starts this way, on a terminal or on pipes, so `_exec_command` is the only code that
runs between the fork and the exec. Forking Python is most of what a spawn costs, and splitting the
two steps lets a spare keeper pay for the fork before anyone is waiting.
"""

import fcntl
import marshal
import os
import signal
import socket
import termios
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from ptyrpc.linux.prctl import die_with_parent

_STDIO_COUNT = 3
_MAX_DESCRIPTORS = 16


class Program(NamedTuple):
    """What the child is to execute."""

    path: str
    argv: list[str]
    env: dict[str, str]
    # Whether stdin is a terminal, which then becomes the command's controlling terminal.
    on_terminal: bool
    # The number that each of the descriptors which come with this gets in the command.
    numbers: list[int]


class PreforkedChild:
    def __init__(self) -> None:
        self._channel, childs_channel = socket.socketpair()
        with childs_channel:
            try:
                self.pid = os.fork()
            except OSError:
                self._channel.close()
                raise
            if self.pid == 0:
                _run_child(childs_channel)

    def is_waiting(self) -> bool:
        """Return False if the child has been killed since it was forked."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def execute(self, program: Program, workdir: int, descriptors: Sequence[int]) -> None:
        """Return once the program is running, or raise the OSError that its exec failed with."""
        with self._channel as channel:
            socket.send_fds(channel, [b"d"], [workdir, *descriptors])
            channel.sendall(marshal.dumps(tuple(program)))
            channel.shutdown(socket.SHUT_WR)
            # A successful exec closes the child's end, and then this reads nothing.
            if error_number := channel.recv(16):
                os.waitpid(self.pid, 0)
                raise OSError(int(error_number), "exec failed")

    def discard(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._channel.close()


def _run_child(channel: socket.socket) -> NoReturn:
    """Leave the keeper's session and descriptors behind, wait for the program, and execute it."""
    try:
        die_with_parent()
        signal.set_wakeup_fd(-1)
        os.setsid()
        os.closerange(_STDIO_COUNT, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        _, (workdir, *descriptors), _, _ = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)
        program = Program(*marshal.loads(b"".join(iter(lambda: channel.recv(65_536), b""))))
        if channel.fileno() in program.numbers:
            channel = socket.socket(fileno=_move_clear_of(program.numbers, channel.detach()))
        _exec_command(program, workdir, descriptors)
    except OSError as error:
        channel.send(b"%d" % (error.errno or 0))
    finally:
        os._exit(1)


def _exec_command(program: Program, workdir: int, descriptors: list[int]) -> NoReturn:
    os.fchdir(workdir)
    os.close(workdir)
    descriptors = [_move_clear_of(program.numbers, descriptor) for descriptor in descriptors]
    for number, descriptor in zip(program.numbers, descriptors, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if program.on_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    os.execve(program.path, program.argv, program.env)


def _move_clear_of(numbers: list[int], descriptor: int) -> int:
    """Renumber a descriptor if it has one of the numbers that the command's are to get."""
    if descriptor not in numbers:
        return descriptor
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1)
    os.close(descriptor)
    return moved
