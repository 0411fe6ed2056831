"""The keeper: the process that runs one session to its end, whether or not a server is up.

A session ends in this order. The command exits. Its descendants get a moment to finish their
output, and are then ended. The last output is stored, and the exit is recorded. Only then is the
server told, so whoever sees the exit can read every byte and finds no process left.
"""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ptyrpc.errors import Reason
from ptyrpc.keeper.leftovers import Leftovers
from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.network_holder import NetworkHolder
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.server_connection import Reply, ServerConnection
from ptyrpc.keeper.shell.channel import Channel
from ptyrpc.keeper.shell.shell import Shell
from ptyrpc.keeper.spawn.command import Command
from ptyrpc.keeper.stdin_pipe import StdinPipe
from ptyrpc.keeper.terminal.terminal import Terminal
from ptyrpc.keeper.terminator import Terminator
from ptyrpc.linux.process_tree import reap_inspecting, signal_group
from ptyrpc.linux.signals import signal_name
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.protocol import messages
from ptyrpc.protocol.frames import FrameReader
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.state import Cause, Exit, Screen, State, save_state

# How long descendants may go on writing after the command has exited.
_LINGER_SECONDS = 0.25
_DISK_RETRY_SECONDS = 0.1
_LAST_REPORT_SECONDS = 1.0

_NO_TERMINAL = messages.Failed(Reason.NO_TERMINAL, "the session has pipes and no terminal")
_ALREADY_STARTED = messages.Failed(Reason.INTERNAL, "this keeper already has a session")


class Keeper:
    """Ties a session's parts together, carries out the server's requests, and records the exit."""

    def __init__(
        self,
        start: messages.Start,
        command: Command,
        listener: socket.socket,
        signals: int,
        channel: Channel | None,
    ) -> None:
        """Later servers connect to `listener`. `signals` is the reading end of `signal_pipe`.

        This raises a Refusal if the command has a sandbox and cannot be executed in it.
        """
        self._start = start
        self._signals = signals
        self._state = State(start.rows, start.columns, command.pid, os.getpid())
        self._loop = loop = Loop()
        self._log = LogWriter(start.directory, start.segment_bytes, (start.rows, start.columns))
        self._state.start_time_ns = self._log.start_time_ns
        self._recorder = Recorder(
            loop, self._log, command.outputs, start.segment_bytes, self._on_stored
        )
        self._terminal = (
            Terminal(loop, start, command.pty, self._log, self._recorder) if command.pty else None
        )
        self._stdin = (
            None if command.stdin is None else StdinPipe(loop, command.stdin, start.directory)
        )
        if command.network:
            NetworkHolder(loop, start.directory, [*command.network])
        self._sandbox = command.sandbox
        if self._sandbox:
            self._sandbox.begin(loop)
        self._leftovers = Leftovers(command.pid, on_terminal=bool(command.pty))
        self._terminator = Terminator(loop, self._leftovers, on_give_up=self._finish)
        self._server = ServerConnection(
            loop, listener, self._on_request, self._on_connected, self._on_disconnected
        )
        # None until the command has exited.
        self._wait_status: int | None = None
        self._cause = Cause.FINISHED
        self._told_to_end = False
        if self._sandbox:
            # The child has been executing the command while the parts above were made. The shell
            # must come after this, because it may store output, which means that the command ran.
            self._sandbox.wait_for_exec()
        self._shell = None
        if channel and self._terminal:
            parts = self._terminal, self._recorder, self._log
            self._shell = Shell(loop, channel, *parts, start.directory, self._server.report)

    def run(self, server: socket.socket, requests: FrameReader[messages.Request]) -> None:
        self._save_state()
        if self._start.timeout:
            self._loop.after(self._start.timeout, self._on_timeout)
        self._loop.watch(self._signals, READ, self._on_signal)
        self._server.adopt(server, requests)
        self._loop.run()
        self._server.flush(_LAST_REPORT_SECONDS)
        if self._terminator.survivors:
            sys.exit(1)  # The launcher goes on killing the processes of a keeper that has failed.

    def _on_connected(self) -> None:
        self._loop.cancel(self._on_orphaned)
        input_ = self._terminal or self._stdin
        line = input_.line if input_ else InputLine()
        receipts = bytes(input_.receipts.packed) if input_ else b""
        latest = self._shell.latest if self._shell else None
        self._server.report(
            messages.Hello(messages.VERSION, self._state, self._log.extent, line, receipts, latest)
        )

    def _on_disconnected(self) -> None:
        self._loop.after(self._start.orphan_timeout, self._on_orphaned)

    def _on_stored(self, data: bytes) -> None:
        extent = self._log.extent
        self._server.report_extent(extent)
        if self._terminal:
            self._terminal.screen.on_output(data, extent)

    def _on_request(self, request: messages.Request | None, reply: Reply) -> None:
        terminal = self._terminal
        if request is None:
            reply(messages.TOO_OLD)
        elif isinstance(request, messages.Start | messages.Replay):
            reply(_ALREADY_STARTED)
        elif isinstance(request, messages.End):
            self._end(request.cause)
        elif isinstance(request, messages.PauseOutput):
            self._recorder.pause_for(request.seconds)
        elif self._wait_status is not None and not isinstance(request, messages.ShowScreen):
            reply(messages.ENDED)
        elif isinstance(request, messages.Signal):
            group = terminal.foreground_group() if terminal else 0
            signal_group(group if group > 0 else self._state.pid, request.number)
            reply(messages.Done())
        elif self._stdin and isinstance(request, messages.Write):
            self._recorder.catch_up()
            reply(self._stdin.write(request, self._log.extent.total_bytes))
        elif isinstance(request, messages.Run):
            if self._shell:
                self._shell.run(request, reply)
            else:
                reply(messages.NOT_A_SHELL)
        elif terminal is None:
            reply(_NO_TERMINAL)
        elif isinstance(request, messages.Write):
            self._leftovers.on_input(terminal.line.text + request.typed())
            if self._shell:
                self._shell.on_input(request.typed())
            terminal.write(request, reply)
        elif isinstance(request, messages.Probe):
            reply(terminal.probe(request.deep))
        elif isinstance(request, messages.ShowScreen):
            self._recorder.catch_up()
            terminal.screen.show(partial(self._show, reply))
        elif isinstance(request, messages.Resize):
            terminal.resize(request.rows, request.columns)
            self._state.rows, self._state.columns = request.rows, request.columns
            self._publish_state()
            reply(messages.Done())

    def _show(self, reply: Reply, draw: Callable[[], Screen]) -> None:
        # Drawing a large screen would delay the end. The server gets it from a replay instead.
        reply(messages.ENDED if self._told_to_end else messages.ScreenShown(draw()))

    def _on_signal(self) -> None:
        caught = os.read(self._signals, 4096)
        if signal.SIGTERM in caught:
            self._end(Cause.SHUTDOWN)
        elif signal.SIGCHLD in caught:
            self._reap()

    def _on_timeout(self) -> None:
        # This also ends the wait for a full disk, if the command has already exited.
        self._end(Cause.TIMEOUT)

    def _on_orphaned(self) -> None:
        self._end(Cause.SHUTDOWN)

    def _end(self, cause: Cause) -> None:
        self._told_to_end = True
        self._reap()  # If the command has already exited, the cause stays FINISHED.
        if self._wait_status is None and not self._terminator.started:
            self._cause = cause
            self._state.killing = True
            self._terminator.end_command(self._state.pid)
            self._publish_state()

    def _reap(self) -> None:
        status, children_remain = reap_inspecting(self._state.pid, self._leftovers.on_orphan_exit)
        if status is not None and self._wait_status is None:
            self._wait_status = status
            if self._terminal:
                self._terminal.stop_input()
            if self._stdin:
                self._stdin.close()
            if not self._terminator.started:
                self._leftovers.on_command_exit(children_remain=children_remain)
                self._loop.after(_LINGER_SECONDS, self._terminator.end_leftovers)
        if not children_remain:
            self._finish()

    def _finish(self) -> None:
        """Store the last output, record the exit, and stop.

        On a full disk this waits for room, unless the keeper has been told to end the session.
        """
        if self._state.exit:
            return
        self._loop.cancel(self._terminator.end_leftovers)
        self._terminator.cancel()
        self._recorder.drain()
        if self._recorder.stalled and not self._told_to_end:
            self._loop.after(_DISK_RETRY_SECONDS, self._finish)
            return
        if self._terminal:
            self._terminal.stop_input()
            self._terminal.screen.close()
        if self._sandbox:
            self._sandbox.end()
        code, fatal_signal = _exit_code_and_signal(self._wait_status)
        if self._shell:
            self._shell.close(code)
        self._state.exit = Exit(
            code=code,
            signal=fatal_signal,
            cause=self._cause,
            time_ns=time.time_ns(),
            extent=self._log.extent,
            leftovers=self._leftovers.names(),
            survivors=self._terminator.survivors,
            unsaved_bytes=self._recorder.abandon() if self._recorder.stalled else 0,
        )
        self._publish_state()
        self._loop.stop()

    def _publish_state(self) -> None:
        self._save_state()
        self._server.report(messages.StateChanged(self._state))

    def _save_state(self) -> None:
        # A full copy-on-write file system can refuse even to overwrite a file. A connected server
        # still learns the state from the report.
        with suppress(OSError):
            save_state(self._start.directory, self._state)


def _exit_code_and_signal(wait_status: int | None) -> tuple[int, str]:
    if wait_status is None:
        return -1, ""
    if os.WIFEXITED(wait_status):
        return os.WEXITSTATUS(wait_status), ""
    number = os.WTERMSIG(wait_status)
    return 128 + number, signal_name(number)
