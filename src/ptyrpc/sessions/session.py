"""One session as the server sees it."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ptyrpc.errors import Reason, Refusal, shortage
from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.summary import Summary
from ptyrpc.protocol import messages
from ptyrpc.protocol.receipts import WriteReceipt, load_receipts, unpack_receipts
from ptyrpc.protocol.state import SOCKET_FILE, Cause, State, load_state, may_have_started
from ptyrpc.sessions.commands import CommandHistory
from ptyrpc.sessions.control import Control
from ptyrpc.sessions.keeper_client import KeeperClient, expect
from ptyrpc.sessions.keeper_recovery import WriteLock, resume_keeper, see_keeper_off
from ptyrpc.sessions.phases import TRANSITIONS, Phase
from ptyrpc.sessions.session_input import SessionInput
from ptyrpc.sessions.session_output import SessionOutput
from ptyrpc.sessions.store.control_file import load_control
from ptyrpc.sessions.store.record import SessionRecord, Snapshot
from ptyrpc.sessions.store.refused_connections import RefusedConnections
from ptyrpc.sessions.store.session_files import (
    SHORTAGE_RETRY_SECONDS,
    declare_lost,
    measure_log,
    recorded_end,
)
from ptyrpc.tasks import Notifier, uninterrupted

log = logging.getLogger(__name__)

R = TypeVar("R", bound=messages.Report)

# If a keeper has not acted on its session's timeout after this long, the server ends the session.
_TIMEOUT_GRACE_SECONDS = 1.0
# A cleanup waits only this long for observers, so that one cannot hold up another's work.
_OBSERVER_SECONDS = 0.05


class SessionObserver(Protocol):
    """What a session reports to the registry."""

    def on_started(self, session: "Session") -> None:
        """The session has left STARTING, so its command has run or may have."""

    def on_receipts(self, session: "Session", receipts: list[WriteReceipt]) -> None:
        """The keeper has carried out these writes, for this server or an earlier one."""

    def on_output(self, session: "Session", count: int) -> None:
        """The output has grown by `count` bytes."""

    def on_input(self, session: "Session", count: int) -> None:
        """`count` bytes have been queued as input."""

    def on_commands(self, session: "Session") -> None:
        """The keeper has reported a shell's latest command."""

    def on_exit(self, session: "Session", state: State) -> None:
        """The session has this final state. The observer must pass it to `publish_exit`."""


class Session:
    """A copy of what the session's keeper has reported, and the way to send requests to it.

    Only this class changes a session's phase and state. `changed` is notified whenever they change,
    the output grows, or control is released.
    """

    def __init__(
        self,
        record: SessionRecord,
        directory: str,
        observer: SessionObserver,
        scheduler: ScanScheduler,
    ) -> None:
        self.record = record
        self.id = record.id
        self.scope = record.scope
        self.directory = directory
        self.changed = Notifier()
        self.control = Control(self.changed)
        self.refused = RefusedConnections(directory)
        # A Write holds this from its permission check until its input has been queued.
        self.write_lock = WriteLock(lambda: self._keeper)
        self.input = SessionInput(
            self.call, partial(observer.on_input, self), partial(observer.on_receipts, self)
        )
        self.commands = CommandHistory(directory)
        self._resize_lock = asyncio.Lock()
        self._observer = observer
        self._phase = Phase.STARTING
        self._state = State(record.rows, record.columns)
        self._output = SessionOutput(record, directory, scheduler)
        self._last_output_at = 0.0
        self._keeper: KeeperClient | None = None
        self._ending: asyncio.Task[None] | None = None
        self._timeout: asyncio.TimerHandle | None = None
        # How many calls are reading the output, and how many of those are observers' calls.
        self._readers = self._observing = 0

    @property
    def phase(self) -> Phase:
        return self._phase

    @property
    def has_exited(self) -> bool:
        """Whether the command is gone. This becomes true a moment before `ended` does."""
        return self._phase in (Phase.EXITING, Phase.ENDED, Phase.REMOVED)

    @property
    def ended(self) -> bool:
        """Whether callers can see the exit. `state.exit` is set exactly when this is true."""
        return self._phase in (Phase.ENDED, Phase.REMOVED)

    @property
    def state(self) -> State:
        return self._state

    @property
    def extent(self) -> Extent:
        return self._output.extent

    @property
    def last_output_at(self) -> float:
        """When the output last grew, on the monotonic clock."""
        return self._last_output_at

    @property
    def shell_workdir(self) -> str:
        """The directory in which a shell's next command starts."""
        latest = self.commands.latest
        return (latest and latest.workdir) or self.record.workdir

    @property
    def kept_bytes(self) -> int:
        return self._output.extent.total_bytes - self._output.extent.first_position

    def snapshot(self) -> Snapshot:
        refused = self.refused.all() if self.record.sandbox else []
        controller = "" if self.ended else self.control.controller
        return Snapshot(self.record, self._state, self._output.extent, refused, controller)

    # Reading the output

    def view(self) -> LogView:
        return self._output.view(self._state, final=self.ended)

    async def summary(self) -> Summary:
        """Return the last lines of a session whose command has exited."""
        return await self._output.summary(self._state)

    @contextmanager
    def being_read(self, *, observing: bool = False) -> Iterator[None]:
        """Count the caller as a reader, so that `release_output` waits for it."""
        self._readers += 1
        self._observing += observing
        try:
            yield
        finally:
            self._readers -= 1
            self._observing -= observing
            if self.ended:
                self.changed.notify()

    async def release_output(self, timeout: float) -> None:
        """Wait up to `timeout` for open readers. Any that remain get a gap event."""
        began = time.monotonic()
        while self._readers:
            patience = _OBSERVER_SECONDS if self._readers == self._observing else timeout
            if (left := began + patience - time.monotonic()) <= 0:
                break
            await self.changed.wait(left)
        if self._readers:
            await self.summary()  # Their exit events need this after the files have gone.
        self._output.forget()

    # Requests to the keeper

    def require_running(self) -> None:
        if self.has_exited:
            raise messages.ENDED.refusal()

    def require_terminal(self) -> None:
        if self.record.pipes:
            raise Refusal(
                Reason.NO_TERMINAL, "the session has pipes and no terminal; spawn it with MODE_PTY"
            )

    def require_shell(self) -> None:
        if not self.record.shell:
            raise messages.NOT_A_SHELL.refusal()

    def call(
        self, request: messages.Request, on_answer: Callable[[messages.Report], None] | None = None
    ) -> asyncio.Future[messages.Report]:
        """Send a request to the keeper, and return its future answer, which may be Failed."""
        self.require_running()
        assert self._keeper
        return self._keeper.call(request, on_answer)

    async def request(self, request: messages.Request, answer_type: type[R]) -> R:
        """Send a request to the keeper, and return its answer or raise its refusal."""
        if not isinstance(request, messages.Resize):
            return expect(await self.call(request), answer_type)
        # Resizing can be costly. The keeper gets one at a time, and none whose caller has gone.
        async with self._resize_lock:
            return expect(await uninterrupted(self.call(request)), answer_type)

    async def until_runs_are_known(self) -> None:
        """Wait for the keeper's Hello, which says what it has run for an earlier server."""
        if (keeper := self._keeper) and not keeper.greeting.done():
            await keeper.call(messages.Probe(deep=False))
            if not keeper.greeting.done():
                raise messages.UNRESPONSIVE.refusal()

    def pause_output(self, seconds: float) -> None:
        if self._keeper:
            self._keeper.send(messages.PauseOutput(seconds))

    async def end(self, cause: Cause) -> None:
        """End the session. Return once it has ended and its keeper has gone."""
        if ending := self._start_ending(cause):
            await asyncio.shield(ending)
        await self.until_ended()

    async def until_ended(self) -> None:
        while not self.ended:
            await self.changed.wait()

    def _start_ending(self, cause: Cause) -> asyncio.Task[None] | None:
        if keeper := self._keeper:
            keeper.send(messages.End(cause))
            self._ending = self._ending or asyncio.create_task(
                see_keeper_off(keeper, lambda: self._state.keeper_pid)
            )
        return self._ending

    def _resume_keeper(self) -> None:
        if self._keeper:
            resume_keeper(self._state.keeper_pid)

    # Changes of phase

    async def attach(self, connection: socket.socket) -> KeeperClient:
        """Connect the session to a keeper, whose reports then drive its phases."""
        self._keeper = keeper = KeeperClient(
            self._on_report, self.on_keeper_gone, self._resume_keeper
        )
        await keeper.open(connection)
        return keeper

    def detach(self) -> None:
        """Leave the keeper running, for the next server to take over."""
        if self._keeper:
            self._keeper.close()
            self._keeper = None

    async def assume_running(self) -> None:
        """Serve the session from its files, because its keeper is alive but has not reported."""
        assert self._keeper
        self._state = replace(load_state(self.directory) or self._state, exit=None)
        self._output.extent = measure_log(self.directory, self.record)
        self._enter(Phase.UNCONFIRMED)

    def on_keeper_gone(self) -> None:
        """Get the exit from the session's files, unless the keeper has reported it already."""
        self._keeper = None
        if self._timeout:
            self._timeout.cancel()
        with suppress(OSError):
            os.unlink(f"{self.directory}/{SOCKET_FILE}")
        never_ran = self._phase is Phase.STARTING and not may_have_started(self.directory)
        if not (self.has_exited or never_ran):
            self._enter(Phase.EXITING)
            self.commands.on_keeper_lost()
            self._load_exit()

    def publish_exit(self, state: State) -> None:
        self._state = state
        self._enter(Phase.ENDED)
        self.changed.notify()

    def mark_removed(self) -> None:
        self._enter(Phase.REMOVED)

    def _enter(self, phase: Phase) -> None:
        previous = self._phase
        if phase not in TRANSITIONS[previous]:
            raise RuntimeError(f"a session cannot go from {previous.name} to {phase.name}")
        self._phase = phase
        if previous is Phase.STARTING:
            self._observer.on_started(self)

    def _on_report(self, report: messages.Report) -> None:
        if self.has_exited:
            return
        if isinstance(report, messages.OutputGrew):
            self._observer.on_output(
                self, report.extent.total_bytes - self._output.extent.total_bytes
            )
            self._output.extent, self._last_output_at = report.extent, time.monotonic()
        elif isinstance(report, messages.CommandChanged):
            self.commands.update(report)
            self._observer.on_commands(self)
        elif isinstance(report, messages.Hello):
            self.commands.on_hello(report.latest_command)
            self._output.extent, self.input.line = report.extent, report.line
            if report.line.text and load_control(self.directory):
                # Only the server that has gone knew how much of the line a controller had typed.
                self.input.concealed_bytes = len(report.line.text)
            self._state = replace(report.state, exit=None)
            self._enter(Phase.RUNNING)
            if timeout := self.record.timeout:
                self._timeout = asyncio.get_running_loop().call_later(
                    timeout + _TIMEOUT_GRACE_SECONDS, self._start_ending, Cause.TIMEOUT
                )
            self._observer.on_receipts(self, unpack_receipts(report.receipts))
            if report.latest_command:
                self._observer.on_commands(self)
        if isinstance(report, messages.Hello | messages.StateChanged):
            if report.state.exit:
                self._enter(Phase.EXITING)
                self._on_exit(report.state)
            else:
                self._output.note_size(self._state, report.state)
                self._state = report.state
        self.changed.notify()

    def _load_exit(self) -> None:
        try:
            receipts = load_receipts(self.directory)
            state = recorded_end(self.directory, self.record)
            if state is None:
                state = declare_lost(self.directory, self.record)
                log.warning("session lost: its keeper has died", extra={"session": self.id})
        except OSError as error:
            if not shortage(error):
                raise
            asyncio.get_running_loop().call_later(SHORTAGE_RETRY_SECONDS, self._load_exit)
        else:
            self._observer.on_receipts(self, receipts)
            self._on_exit(state)

    def _on_exit(self, state: State) -> None:
        assert state.exit
        self._output.extent = state.exit.extent
        self._observer.on_exit(self, state)
