"""The wait with which Spawn, Write and Wait can all end."""

from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.server import replies
from ptyrpc.server.call import Call
from ptyrpc.server.unsent_replies import UnsentReplies
from ptyrpc.sessions.launcher_client import LauncherClient
from ptyrpc.sessions.rendering import Renderer
from ptyrpc.sessions.screens import Screens
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.stopped import StoppedProcesses
from ptyrpc.sessions.waiting import Condition, Waiter
from ptyrpc.v1 import wait_pb2


class Waits:
    def __init__(
        self,
        scheduler: ScanScheduler,
        launcher: LauncherClient,
        screens: Screens,
        unsent: UnsentReplies,
    ) -> None:
        self._scheduler = scheduler
        self._renderer = Renderer(scheduler, launcher, screens)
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
            time_left = call.context.time_remaining()
            waiter = Waiter(
                self._scheduler, self._renderer, session, position, condition, time_left, typed
            )
            outcome = await waiter.run()
            return replies.wait_result(outcome, session.snapshot(), self._stopped.names(session))

        with session.being_read():
            return await self._unsent.make(call, wait)
