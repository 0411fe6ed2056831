"""One session as the server sees it: a mirror of its keeper, and then of what that left."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from ptyrpc.errors import Reason, Refusal
from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.view import LogView
from ptyrpc.output.summary import Summary, summarize
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import WriteReceipt, unpack_receipts
from ptyrpc.protocol.state import Cause, State
from ptyrpc.sessions.keeper_client import KeeperClient
from ptyrpc.sessions.store.record import SessionRecord, Snapshot
from ptyrpc.tasks import Notifier

R = TypeVar("R", bound=messages.Report)

_NUDGE_SECONDS = 0.25
_WEDGED_SECONDS = 15.0


class Observer(Protocol):
    def greeted(self, session: "Session", receipts: list[WriteReceipt]) -> None: ...

    def grew(self, session: "Session", count: int) -> None: ...

    def exited(self, session: "Session", state: State) -> None:
        """The keeper has reported the exit. Call `session.conclude` to make it visible."""

    def keeper_gone(self, session: "Session") -> None: ...


class Session:
    def __init__(self, record: SessionRecord, directory: str) -> None:
        self.record = record
        self.id = record.id
        self.scope = record.scope
        self.directory = directory
        self.state = State(record.rows, record.columns)
        self.extent = Extent()
        self.line = InputLine()
        self.grew_at = 0.0
        self.exiting = False
        self.link: KeeperClient | None = None
        self.changed = Notifier()
        self.write_lock = asyncio.Lock()
        self._readers = 0
        self._summary: asyncio.Task[Summary] | None = None

    @property
    def ended(self) -> bool:
        return self.state.exit is not None

    @property
    def kept_bytes(self) -> int:
        return self.extent.total_bytes - self.extent.first_position

    def snapshot(self) -> Snapshot:
        return Snapshot(self.record, self.state, self.extent)

    def view(self) -> LogView:
        return self._view(final=self.ended)

    async def summary(self) -> Summary:
        """The last lines of a session whose command has exited."""
        if not self.extent.total_bytes:
            return Summary()
        # A failure, as for want of a descriptor, is not kept.
        if self._summary is None or (self._summary.done() and self._summary.exception()):
            self._summary = asyncio.create_task(
                summarize(self._view(final=True), self.record.pipes)
            )
        return await asyncio.shield(self._summary)

    async def attach(self, connection: socket.socket, observer: Observer) -> KeeperClient:
        self.link = link = KeeperClient(
            lambda report: self._on_report(report, observer), lambda: observer.keeper_gone(self)
        )
        await link.open(connection)
        return link

    def conclude(self, state: State) -> None:
        self.state = state
        self.changed.notify()

    def require_running(self) -> None:
        if self.exiting:
            raise messages.ENDED.refusal()

    def require_terminal(self) -> None:
        if self.record.pipes:
            raise Refusal(
                Reason.NO_TERMINAL, "the session has pipes and no terminal; spawn it with MODE_PTY"
            )

    def call(self, request: messages.Request) -> asyncio.Future[messages.Report]:
        self.require_running()
        assert self.link
        return self.link.call(request)

    async def ask(self, request: messages.Request, answer_type: type[R]) -> R:
        return expect(await self.call(request), answer_type)

    async def end(self, cause: Cause) -> None:
        """Return once the session has ended and its keeper has gone."""
        if link := self.link:
            link.send(messages.End(cause))
            # A command can stop its own keeper. The open link shows that the pid is still that.
            for seconds, signum in (
                (_NUDGE_SECONDS, signal.SIGCONT),
                (_WEDGED_SECONDS, signal.SIGKILL),
            ):
                await asyncio.wait([link.lost], timeout=seconds)
                if not link.lost.done() and self.state.keeper_pid:
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(self.state.keeper_pid, signum)
        while not self.ended:
            await self.changed.wait()

    @contextmanager
    def being_read(self) -> Iterator[None]:
        self._readers += 1
        try:
            yield
        finally:
            self._readers -= 1
            if self.ended:
                self.changed.notify()

    async def give_up_output(self, patience: float) -> None:
        """Let readers finish, within reason. To those that have not, the rest is a gap."""
        deadline = time.monotonic() + patience
        while self._readers and time.monotonic() < deadline:
            await self.changed.wait(deadline - time.monotonic())
        if self._readers:
            await self.summary()
        self.extent = self.extent._replace(first_position=self.extent.total_bytes)

    def _view(self, *, final: bool) -> LogView:
        record = self.record
        return LogView(
            self.directory, record.segment_bytes, self.extent, pipes=record.pipes, final=final
        )

    def _on_report(self, report: messages.Report, observer: Observer) -> None:
        if isinstance(report, messages.OutputGrew):
            observer.grew(self, report.extent.total_bytes - self.extent.total_bytes)
            self.extent, self.grew_at = report.extent, time.monotonic()
        elif isinstance(report, messages.Hello):
            self.state, self.extent, self.line = report.state, report.extent, report.line
            observer.greeted(self, unpack_receipts(report.receipts))
        elif isinstance(report, messages.StateChanged) and report.state.exit:
            observer.exited(self, report.state)
        elif isinstance(report, messages.StateChanged):
            self.state = report.state
        self.changed.notify()


def expect(report: messages.Report, answer_type: type[R]) -> R:
    if isinstance(report, messages.Failed):
        raise report.refusal()
    assert isinstance(report, answer_type)
    return report
