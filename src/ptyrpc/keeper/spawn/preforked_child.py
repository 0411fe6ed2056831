"""A child process that is forked first, and told afterwards which command to run in which sandbox.

Every confined command starts this way, on a terminal or on pipes. Forking Python is costly, and
splitting the two steps lets a spare keeper pay for the fork before anyone is waiting.
"""

import fcntl
import marshal
import os
import signal
import socket
import struct
import termios
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from msgspec import msgpack

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.keeper.spawn.lookup import exec_failed, find_executable
from ptyrpc.linux.prctl import die_with_parent
from ptyrpc.sandbox.apply import Confined, confine, warm_up_sandbox
from ptyrpc.sandbox.confinement import Confinement

_STDIO_COUNT = 3
_MAX_DESCRIPTORS = 16
# Each of the child's reports starts with this: whether it is a refusal, and the size of its body.
_HEADER = struct.Struct("<?I")


class Program(NamedTuple):
    """What the child is to execute."""

    argv: list[str]
    env: dict[str, str]
    # Whether stdin is a terminal, which then becomes the command's controlling terminal.
    on_terminal: bool
    # The number that each of the descriptors which come with this gets in the command.
    numbers: list[int]
    # A `Confinement` in MessagePack, and the `spare_tmp` that `confine` takes.
    confinement: bytes
    spare_tmp: str


class PreforkedChild:
    def __init__(self, *, warm_up: bool = False) -> None:
        self._channel, childs_channel = socket.socketpair()
        with childs_channel:
            try:
                self.pid = os.fork()
            except OSError:
                self._channel.close()
                raise
            if self.pid == 0:
                _run_child(childs_channel, warm_up)

    def is_waiting(self) -> bool:
        """Return False if the child has been killed since it was forked."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def confine(self, program: Program, workdir: int, descriptors: Sequence[int]) -> Confined:
        """Return once the child is in the sandbox, or raise the Refusal that says why it is not.

        The child goes on to execute the program. Call `wait_for_exec` for the result of that.
        """
        socket.send_fds(self._channel, [b"d"], [workdir, *descriptors])
        self._channel.sendall(marshal.dumps(tuple(program)))
        self._channel.shutdown(socket.SHUT_WR)
        header, received, flags, _ = socket.recv_fds(self._channel, _HEADER.size, _MAX_DESCRIPTORS)
        report = self._read_report(header)
        if report is None or flags & socket.MSG_CTRUNC:
            why = "the sandbox was lost while it was being set up; the host may be short of memory"
            raise Refusal(Reason.SANDBOX_UNAVAILABLE, f"{why} or file descriptors")
        count, *paths = report
        return Confined({}, received[:count], received[count:], *paths)

    def wait_for_exec(self) -> None:
        """Return once the program is running, or raise the Refusal that says why it is not."""
        with self._channel as channel:
            # A successful exec closes the child's end, so there is no report.
            self._read_report(channel.recv(_HEADER.size))

    def discard(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._channel.close()

    def _read_report(self, header: bytes) -> Any:
        """Return the report that follows `header`, or None if the child has sent none.

        If the report is a refusal, reap the child and raise it.
        """
        if not header:
            return None
        is_refusal, size = _HEADER.unpack(header)
        if len(body := self._channel.recv(size, socket.MSG_WAITALL)) < size:
            return None
        if is_refusal:
            os.waitpid(self.pid, 0)
            reason, message = marshal.loads(body)
            raise Refusal(Reason[reason], message)
        return marshal.loads(body)


def _run_child(channel: socket.socket, warm_up: bool) -> NoReturn:
    """Leave the keeper's session and descriptors behind, wait for the program, and execute it."""
    command = ""
    try:
        die_with_parent()
        signal.set_wakeup_fd(-1)
        os.setsid()
        os.closerange(_STDIO_COUNT, channel.fileno())
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        if warm_up:
            warm_up_sandbox()
        _, (workdir, *descriptors), _, _ = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)
        program = Program(*marshal.loads(_read_to_end(channel)))
        command = program.argv[0]
        if channel.fileno() in program.numbers:
            channel = socket.socket(fileno=_move_clear_of(program.numbers, channel.detach()))
        _exec_command(program, workdir, descriptors, channel)
    except OSError as error:
        _report(channel, shortage(error) or exec_failed(command, error))
    except Refusal as refusal:
        _report(channel, refusal)
    except Exception as error:
        _report(channel, Refusal(Reason.INTERNAL, f"cannot start the command: {error!r}"))
    finally:
        os._exit(1)


def _exec_command(
    program: Program, workdir: int, descriptors: list[int], channel: socket.socket
) -> NoReturn:
    os.fchdir(workdir)
    os.close(workdir)
    descriptors = [_move_clear_of(program.numbers, descriptor) for descriptor in descriptors]
    for number, descriptor in zip(program.numbers, descriptors, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if program.on_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    env = _enter_sandbox(program, channel)
    path = find_executable(program.argv[0], env.get("PATH", os.defpath), confined=True)
    os.execve(path, program.argv, env)


def _enter_sandbox(program: Program, channel: socket.socket) -> dict[str, str]:
    """Hand the keeper its part of the sandbox, and return the command's environment."""
    confinement = msgpack.decode(program.confinement, type=Confinement)
    confined = confine(confinement, program.argv[0], program.env, program.spare_tmp)
    die_with_parent()  # The kernel forgets this at some changes of credentials.
    body = marshal.dumps((len(confined.network), confined.views, confined.absent))
    header = _HEADER.pack(False, len(body))
    socket.send_fds(channel, [header], confined.network + confined.descriptors)
    channel.sendall(body)
    return confined.env


def _report(channel: socket.socket, refusal: Refusal) -> None:
    body = marshal.dumps((refusal.reason.name, refusal.message))
    channel.sendall(_HEADER.pack(True, len(body)) + body)


def _read_to_end(channel: socket.socket) -> bytes:
    return b"".join(iter(lambda: channel.recv(65_536), b""))


def _move_clear_of(numbers: list[int], descriptor: int) -> int:
    """Renumber a descriptor if it has one of the numbers that the command's are to get."""
    if descriptor not in numbers:
        return descriptor
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1)
    os.close(descriptor)
    return moved
