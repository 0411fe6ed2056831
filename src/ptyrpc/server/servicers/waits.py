"""The wait with which Spawn, Write and Wait can all end, and the wait on several sessions."""

from collections.abc import Sequence
from contextlib import ExitStack

from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.unsent_replies import UnsentReplies
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.ports import Ports
from ptyrpc.sessions.rendering import Renderer
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.stopped import StoppedProcesses
from ptyrpc.sessions.wait_any import first_to_stop
from ptyrpc.sessions.wait_outcome import WaitOutcome
from ptyrpc.sessions.waiting import Condition, Waiter
from ptyrpc.v1 import wait_pb2


class Waits:
    def __init__(
        self,
        scheduler: ScanScheduler,
        launcher: LauncherClient,
        screens: Screens,
        ports: Ports,
        unsent: UnsentReplies,
    ) -> None:
        self._scheduler = scheduler
        self._renderer = Renderer(scheduler, launcher, screens)
        self._ports = ports
        self._unsent = unsent
        self._stopped = StoppedProcesses()

    async def run(
        self,
        call: Call,
        session: Session,
        position: int,
        condition: Condition | None,
        typed: TypedInput | None = None,
    ) -> wait_pb2.WaitResult | None:
        """Release what the call needed in order to act, and then wait if it has a condition."""
        call.until_acted.close()
        if condition is None:
            return None

        async def wait() -> wait_pb2.WaitResult:
            waiter = self._waiter(call, session, position, condition, typed)
            return self._result(call, session, await waiter.run())

        with session.being_read(observing=call.only_observes):
            return await self._unsent.make(call, wait)

    async def run_any(
        self, call: Call, targets: Sequence[tuple[Session, int]], condition: Condition
    ) -> wait_pb2.WaitResult:
        """Wait on each session from its position, and return the result of the first that stops."""

        async def wait() -> wait_pb2.WaitResult:
            waiters = [self._waiter(call, *target, condition) for target in targets]
            waiter, stop = await first_to_stop(waiters)
            return self._result(call, waiter.session, await waiter.outcome(stop))

        with ExitStack() as reading:
            for session, _ in targets:
                reading.enter_context(session.being_read())
            return await self._unsent.make(call, wait)

    def _waiter(
        self,
        call: Call,
        session: Session,
        position: int,
        condition: Condition,
        typed: TypedInput | None = None,
    ) -> Waiter:
        tools = self._scheduler, self._renderer, self._ports
        return Waiter(*tools, session, position, condition, call.context.time_remaining(), typed)

    def _result(self, call: Call, session: Session, outcome: WaitOutcome) -> wait_pb2.WaitResult:
        result = replies.wait_result(outcome, session.snapshot(), self._stopped.names(session))
        result.denials.extend(session.refused.since(call.began))
        return result
