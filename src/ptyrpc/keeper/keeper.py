"""One session's keeper: it outlives any server, and sees the session to its end.

The end comes in this order. The command exits; descendants get a moment to finish their output
and are then ended; the last output is stored; the exit is recorded; and only then is the server
told. So whoever sees the end can read every byte, and finds no process left.
"""

import os
import signal
import socket
import time
from contextlib import suppress

from ptyrpc.errors import Reason
from ptyrpc.keeper.loop import READ, Loop
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.server_connection import ServerConnection
from ptyrpc.keeper.spawn.command import Child
from ptyrpc.keeper.terminal.terminal import Reply, Terminal
from ptyrpc.limits import KIB, OUTPUT_EVENT_BYTES
from ptyrpc.linux import syscalls
from ptyrpc.linux.process_tree import Terminator, reap, signal_group
from ptyrpc.output.log.format import LogWriter
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.state import Cause, Exit, State, save_state

_FLOOD_BYTES, _FLOOD_SECONDS = 64 * KIB, 0.008
_LINGER_SECONDS = 0.25
_DISK_RETRY_SECONDS = 0.1
_FAREWELL_SECONDS = 1.0

_NO_TERMINAL = messages.Failed(Reason.NO_TERMINAL, "the session has pipes and no terminal")


class Keeper:
    def __init__(
        self, start: messages.Start, child: Child, listener: socket.socket, signals: int
    ) -> None:
        self._start = start
        self._signals = signals
        self._state = State(start.rows, start.columns, child.pid, os.getpid())
        self._loop = loop = Loop()
        self._log = LogWriter(start.directory, start.segment_bytes)
        self._recorder = Recorder(
            loop, self._log, child.outputs, start.segment_bytes, self._on_stored
        )
        self._terminal = (
            None if start.pipes else Terminal(loop, start, child, self._log, self._recorder)
        )
        self._terminator = Terminator(loop, on_give_up=self._finish)
        self._link = ServerConnection(loop, listener, self._on_request, self._on_server)
        self._wait_status: int | None = None
        self._cause = Cause.FINISHED
        self._impatient = False
        self._untold_bytes = 0

    def run(self, server: socket.socket, received: bytes) -> None:
        self._save()
        if self._start.timeout:
            self._loop.after(self._start.timeout, self._on_timeout)
        self._loop.watch(self._signals, READ, self._on_signal)
        self._link.adopt(server, received)
        self._loop.run()
        self._link.flush(_FAREWELL_SECONDS)

    def _on_server(self, present: bool) -> None:
        if not present:
            self._loop.after(self._start.orphan_timeout, self._on_orphaned)
            return
        self._loop.cancel(self._on_orphaned)
        terminal = self._terminal
        line = terminal.line if terminal else InputLine()
        receipts = bytes(terminal.receipts.packed) if terminal else b""
        self._link.tell(
            messages.Hello(messages.VERSION, self._state, self._log.extent, line, receipts)
        )

    def _on_stored(self, data: bytes) -> None:
        extent = self._log.extent
        # A flood is told in the largest events that a watcher takes.
        self._untold_bytes += len(data)
        later = len(data) >= _FLOOD_BYTES and self._untold_bytes + len(data) <= OUTPUT_EVENT_BYTES
        self._link.tell_extent(extent, later=later)
        if later:
            self._loop.after(_FLOOD_SECONDS, self._link.send_extent)
        else:
            self._untold_bytes = 0
        if self._terminal:
            self._terminal.display.note(data, extent)

    def _on_request(self, request: messages.Request, reply: Reply) -> None:
        terminal = self._terminal
        if isinstance(request, messages.End):
            self._end(request.cause)
        elif isinstance(request, messages.Rest):
            self._recorder.rest(request.seconds)
        elif self._wait_status is not None and not isinstance(request, messages.Show):
            reply(messages.ENDED)
        elif isinstance(request, messages.Signal):
            group = terminal.foreground_group() if terminal else 0
            signal_group(group if group > 0 else self._state.pid, request.number)
            reply(messages.Done())
        elif terminal is None:
            reply(_NO_TERMINAL)
        elif isinstance(request, messages.Write):
            terminal.write(request, reply)
        elif isinstance(request, messages.Probe):
            reply(terminal.probe(request.deep))
        elif isinstance(request, messages.Show):
            self._recorder.catch_up()
            terminal.display.show(lambda screen: reply(messages.Shown(screen)))
        elif isinstance(request, messages.Resize):
            terminal.resize(request.rows, request.columns)
            self._state.rows, self._state.columns = request.rows, request.columns
            self._announce()
            reply(messages.Done())

    def _on_signal(self) -> None:
        caught = os.read(self._signals, 4096)
        if signal.SIGTERM in caught:
            self._end(Cause.SHUTDOWN)
        elif signal.SIGCHLD in caught:
            self._reap()

    def _on_timeout(self) -> None:
        self._end(Cause.TIMEOUT)

    def _on_orphaned(self) -> None:
        self._end(Cause.SHUTDOWN)

    def _end(self, cause: Cause) -> None:
        self._impatient = True
        self._reap()  # If the command has already exited, the end is its own.
        if self._wait_status is None and not self._terminator.started:
            self._cause = cause
            self._state.killing = True
            self._terminator.end_command(self._state.pid)
            self._announce()

    def _reap(self) -> None:
        statuses, children_remain = reap()
        if self._state.pid in statuses and self._wait_status is None:
            self._wait_status = statuses[self._state.pid]
            self._loop.cancel(self._on_timeout)
            if self._terminal:
                self._terminal.stop_input()
            if not self._terminator.started:
                self._loop.after(_LINGER_SECONDS, self._terminator.end_leftovers)
        if not children_remain:
            self._finish()

    def _finish(self) -> None:
        if self._state.exit:
            return
        self._loop.cancel(self._terminator.end_leftovers)
        self._terminator.cancel()
        self._recorder.drain()
        if self._recorder.stalled and not self._impatient:
            self._loop.after(_DISK_RETRY_SECONDS, self._finish)
            return
        if self._terminal:
            self._terminal.stop_input()
            self._terminal.display.close()
        code, signal_name = _describe(self._wait_status)
        self._state.exit = Exit(
            code=code,
            signal=signal_name,
            cause=self._cause,
            time_ns=time.time_ns(),
            extent=self._log.extent,
            leftovers=self._terminator.leftovers,
            survivors=self._terminator.survivors,
            unsaved_bytes=self._recorder.abandon() if self._recorder.stalled else 0,
        )
        self._announce()
        self._loop.stop()

    def _announce(self) -> None:
        self._save()
        self._link.tell(messages.Changed(self._state))

    def _save(self) -> None:
        # A copy-on-write file system can refuse even this. A server that is there still hears.
        with suppress(OSError):
            save_state(self._start.directory, self._state)


def _describe(wait_status: int | None) -> tuple[int, str]:
    if wait_status is None:
        return -1, ""
    if os.WIFEXITED(wait_status):
        return os.WEXITSTATUS(wait_status), ""
    number = os.WTERMSIG(wait_status)
    return 128 + number, syscalls.signal_name(number)
