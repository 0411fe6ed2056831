"""The server's side of the launcher: starting it, replacing it, and asking it for keepers."""

import asyncio
import logging
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from ptyrpc.errors import Reason, Refusal, exhausted
from ptyrpc.protocol import messages
from ptyrpc.protocol.state import Cause
from ptyrpc.sessions.keeper_client import SLOW_SECONDS, KeeperClient
from ptyrpc.sessions.launcher_watchdog import LauncherWatchdog

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_BUSY_SECONDS = 0.005
# No wait for the launcher, or for a process that it has just forked, lasts longer than this.
_START_SECONDS = 20.0
_KILLED_SECONDS = 0.1
# The byte that comes before every job. A process that finds it at once prepares for no command.
_NO_DESCRIPTORS = b"k"


class LauncherClient:
    def __init__(self, scratch: Path) -> None:
        """The launcher uses the directory `scratch` while it warms up."""
        self._scratch = scratch
        # Commands get the limit that the server was given, not the one it raises for itself.
        self._descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | None = None
        self._spare: socket.socket | None = None
        self._watchdog: LauncherWatchdog | None = None

    def start(self) -> socket.socket:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            arguments = [str(theirs.fileno()), str(self._descriptor_limit[0]), str(self._scratch)]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ptyrpc.keeper", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            on_failure.pop_all()
        ours.setblocking(False)
        self._socket, self._watchdog = ours, LauncherWatchdog(self._process.pid, ours)
        return ours

    async def ready(self) -> None:
        """Wait for the first launcher to have loaded."""
        loop = asyncio.get_running_loop()
        loaded = asyncio.ensure_future(loop.sock_recv(self._socket or self.start(), 16))
        if not await self._wait_for(loaded):
            log.error("the launcher is slow to load")
            loaded.cancel()
        elif not loaded.result():
            log.error("the launcher has died while loading")
        self._request_spare()

    async def fork(self, *descriptors: int) -> socket.socket:
        """Return a connection to a new process, which has these descriptors and waits for its job.

        If that process or the launcher dies first, the connection closes with no message.
        """
        self.restart_if_dead()  # A dead launcher could not clean up after its spare keeper.
        connection, self._spare = self._spare, None
        if not (connection and _send_descriptors(connection, descriptors)):
            if connection:
                connection.close()
            connection = await self._connect()
            _send_descriptors(connection, descriptors)
        asyncio.get_running_loop().call_soon(self._request_spare)
        return connection

    async def greeting_of(self, keeper: KeeperClient) -> messages.Report | None:
        """Return a new process's first report, or None if it has gone without one.

        If it sends none in time, it is told to end whatever it may yet start, and the call fails.
        """
        if not await self._wait_for(keeper.greeting):
            keeper.send(messages.End(Cause.SHUTDOWN))
            keeper.close()
            raise _unresponsive()
        return keeper.greeting.result()

    async def run_job(self, job: messages.Replay | messages.Render) -> messages.Report | None:
        """Have a new process do a job, and return its answer or None if it gives none.

        The spare keeper is left for the next Spawn. Cancelling this call stops the process.
        """
        self.restart_if_dead()
        client = KeeperClient()
        try:
            await client.open(await self._connect(_NO_DESCRIPTORS))
            client.send_job(job)
            return await self.greeting_of(client)
        finally:
            client.close()

    def restart_if_dead(self) -> None:
        """Replace a dead launcher or resume a stopped one, so that the next Spawn need not wait."""
        if self._process and self._process.poll() is not None:
            self.close()
            self.start()
            self._request_spare()
        elif self._watchdog:
            self._watchdog.resume_if_left_stopped()

    def close(self, timeout: float = 0) -> None:
        """Tell the launcher to exit after its last keeper, and wait up to `timeout` for that."""
        for connection in filter(None, (self._spare, self._socket)):
            connection.close()
        if self._watchdog and self._process and self._process.returncode is None:
            self._watchdog.resume()  # A stopped process would never notice.
        if self._process:
            try:
                self._process.wait(timeout)
            except subprocess.TimeoutExpired:
                log.debug("the launcher keeps running, because sessions are still running")
        self._socket = self._spare = self._process = self._watchdog = None

    async def _wait_for(self, event: asyncio.Future[Any]) -> bool:
        """Wait for the launcher or its new process, and recover them if that takes long."""
        deadline = monotonic() + _START_SECONDS
        while monotonic() < deadline:
            await asyncio.wait([event], timeout=SLOW_SECONDS)
            if event.done():
                if self._watchdog:
                    self._watchdog.on_progress()
                return True
            self._recover()
        return False

    def _recover(self) -> None:
        """Killing a stuck launcher closes the connections that it had not yet given to a keeper."""
        if self._watchdog and self._process and self._watchdog.on_slow():
            log.warning("the launcher is stuck; starting another")
            self._process.kill()
            self.close(timeout=_KILLED_SECONDS)

    def _request_spare(self) -> None:
        """Have the next keeper forked in advance. If that fails, a spawn only takes longer."""
        if self._socket and not self._spare:
            with suppress(OSError):
                self._spare = _request_fork(self._socket)

    async def _connect(self, first: bytes = b"") -> socket.socket:
        failures, began = 0, monotonic()
        while failures < _ATTEMPTS:
            if monotonic() - began > _START_SECONDS:
                raise _unresponsive()
            if monotonic() - began > SLOW_SECONDS:
                self._recover()
            # This is outside the `try` because a failed fork also raises BlockingIOError.
            connection = self._socket or self.start()
            try:
                return _request_fork(connection, first)
            except BlockingIOError:
                await asyncio.sleep(_BUSY_SECONDS)
            except ConnectionError:
                log.warning("the launcher has died; starting another")
                self.close(timeout=1)
                failures += 1
        raise exhausted("what the launcher needs to start")


def _unresponsive() -> Refusal:
    return Refusal(
        Reason.KEEPER_UNRESPONSIVE,
        f"the process for this call has not started within {_START_SECONDS:.0f} s, so the host is "
        "overloaded or a disk has hung; try again",
    )


def _request_fork(launcher: socket.socket, first: bytes = b"") -> socket.socket:
    """`first` is already waiting for the new process when it starts."""
    ours, theirs = socket.socketpair()
    with theirs, ExitStack() as on_failure:
        on_failure.enter_context(ours)
        if first:
            ours.send(first)
        socket.send_fds(launcher, [b"k"], [theirs.fileno()])
        on_failure.pop_all()
    return ours


def _send_descriptors(connection: socket.socket, descriptors: tuple[int, ...]) -> bool:
    """Return False if the process has died, or was never forked."""
    try:
        socket.send_fds(connection, [b"k"], descriptors)
    except ConnectionError:
        return False
    except OSError:
        connection.close()
        raise
    return True
