"""Starting a session's command, on a terminal or on pipes."""

import mmap
import os
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import msgpack

from ptyrpc.errors import shortage
from ptyrpc.keeper.spawn.lookup import exec_failed, find_executable
from ptyrpc.keeper.spawn.preforked_child import PreforkedChild, Program
from ptyrpc.keeper.spawn.sandbox_upkeep import SandboxUpkeep
from ptyrpc.linux.posix_spawn import spawn_session
from ptyrpc.linux.pty import Pty, open_pty
from ptyrpc.output.log.format import STDERR, STDOUT, TERMINAL
from ptyrpc.protocol.messages import Start

# The launcher's keepers share this byte. It says whether the latest command had a sandbox, which is
# the best guess about the next one.
_last_was_confined = mmap.mmap(-1, 1)


class Command(NamedTuple):
    """A command that has started."""

    pid: int
    # Maps each descriptor that output is read from to its stream.
    outputs: dict[int, int]
    # None on pipes. The keeper holds the slave open too, so that the terminal outlives a program
    # that closes it, and so that the keeper can see whether input is still unread.
    pty: Pty | None
    # The keeper's non-blocking end of the command's stdin, if that is a pipe.
    stdin: int | None = None
    # The descriptors of `NetworkSetup.sockets`, which the keeper holds for the server.
    network: Sequence[int] = ()
    # A command with a sandbox may not be running yet. Call `sandbox.wait_for_exec` to be sure.
    sandbox: SandboxUpkeep | None = None


class _Streams(NamedTuple):
    """The descriptors that connect a command to its keeper."""

    pty: Pty | None
    # The command's stdin, stdout and stderr, and the keeper's ends of the last two.
    stdio: list[int]
    outputs: dict[int, int]
    stdin: int | None = None


class CommandStarter:
    """Starts one command. If there is time before its Start arrives, call `prepare` first.

    Forking Python costs more than all the rest of a spawn in a keeper, so only a command with a
    sandbox is started that way. Its child has to run our code before it executes the command.
    """

    def __init__(self) -> None:
        self._child: PreforkedChild | None = None

    def prepare(self) -> None:
        """Fork the child if one is likely to be needed. If that fails, `start` tries again."""
        if _last_was_confined[0]:
            with suppress(OSError):
                self._child = PreforkedChild(warm_up=True)

    def start(self, start: Start, workdir: int, extra: Mapping[int, int] | None = None) -> Command:
        """Start the command. `extra` has further descriptors for it, by the number each gets there.

        The caller still owns those descriptors afterwards.
        """
        _last_was_confined[0] = bool(start.confinement)
        launch = self._start_confined if start.confinement else self._start_unconfined
        try:
            streams = _open_pipes(start) if start.pipes else _open_terminal(start)
            descriptors = {**dict(enumerate(streams.stdio)), **(extra or {})}
            pid, sandbox = launch(start, workdir, descriptors)
        except OSError as error:
            raise shortage(error) or exec_failed(start.argv[0], error) from None
        if start.pipes:
            for descriptor in streams.stdio:
                os.close(descriptor)
        for descriptor in streams.outputs:
            os.set_blocking(descriptor, False)
        network = sandbox.confined.network if sandbox else ()
        return Command(pid, streams.outputs, streams.pty, streams.stdin, network, sandbox)

    def _start_unconfined(
        self, start: Start, workdir: int, descriptors: dict[int, int]
    ) -> tuple[int, None]:
        if self._child:
            self._child.discard()
        terminal = None if start.pipes else os.ttyname(descriptors[0])
        os.fchdir(workdir)
        path = find_executable(start.argv[0], start.env.get("PATH", os.defpath))
        pid = spawn_session(path, start.argv, start.env, descriptors, terminal)
        os.chdir("/")
        return pid, None

    def _start_confined(
        self, start: Start, workdir: int, descriptors: dict[int, int]
    ) -> tuple[int, SandboxUpkeep]:
        assert start.confinement
        child, spare_tmp = self._take_child(), f"{start.directory}/tmp"
        confinement = msgpack.encode(start.confinement)
        program = Program(
            start.argv, start.env, not start.pipes, [*descriptors], confinement, spare_tmp
        )
        confined = child.confine(program, workdir, [*descriptors.values()])
        temporary = None if start.confinement.kernel.namespaces else spare_tmp
        return child.pid, SandboxUpkeep(child, confined, temporary)

    def _take_child(self) -> PreforkedChild:
        if self._child and self._child.is_waiting():
            return self._child
        if self._child:
            self._child.discard()
        return PreforkedChild()


def _open_terminal(start: Start) -> _Streams:
    pty = open_pty()
    termios.tcsetwinsize(pty.master, (start.rows, start.columns))
    return _Streams(pty, [pty.slave] * 3, {pty.master: TERMINAL})


def _open_pipes(start: Start) -> _Streams:
    if start.stdin:
        stdin, stdin_writer = os.pipe()
        os.set_blocking(stdin_writer, False)
    else:
        stdin, stdin_writer = os.open(os.devnull, os.O_RDWR), None
    stdout_reader, stdout = os.pipe()
    stderr_reader, stderr = os.pipe()
    outputs = {stdout_reader: STDOUT, stderr_reader: STDERR}
    return _Streams(None, [stdin, stdout, stderr], outputs, stdin_writer)
