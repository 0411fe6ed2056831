"""The server's handle on the launcher process, which it replaces whenever that dies."""

import asyncio
import logging
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from ptyrpc.errors import exhausted

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_BUSY_SECONDS = 0.005


class LauncherClient:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        # Commands get the limit that the server was given, not the one it raises for itself.
        self._descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | None = None
        self._spare: socket.socket | None = None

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
        self._socket = ours
        return ours

    async def ready(self) -> None:
        """Wait for the first launcher to have loaded."""
        if not await asyncio.get_running_loop().sock_recv(self._socket or self.start(), 16):
            log.error("the launcher has died while loading")
        self._order_spare()

    async def fork(self, *descriptors: int) -> socket.socket:
        """A connection to a new process, which has these descriptors and waits for its job.

        Should that or the launcher die first, the connection ends without a word.
        """
        self.revive()  # A spare is of less use without a launcher to clear up after it.
        connection, self._spare = self._spare, None
        if not (connection and _hand_over(connection, descriptors)):
            if connection:
                connection.close()
            connection = await self._connect()
            _hand_over(connection, descriptors)
        asyncio.get_running_loop().call_soon(self._order_spare)
        return connection

    def revive(self) -> None:
        """Reap and replace a dead launcher, ahead of need."""
        if self._process and self._process.poll() is not None:
            self.close()
            self.start()
            self._order_spare()

    def close(self, patience: float = 0) -> None:
        """Tell the launcher to go once its keepers have, and wait so long for that."""
        for connection in filter(None, (self._spare, self._socket)):
            connection.close()
        if self._process:
            try:
                self._process.wait(patience)
            except subprocess.TimeoutExpired:
                log.debug("the launcher stays for its keepers")
        self._socket = self._spare = self._process = None

    def _order_spare(self) -> None:
        """Have the next keeper forked ahead of need. Without one, a spawn only takes longer."""
        if self._socket and not self._spare:
            with suppress(OSError):
                self._spare = _request_fork(self._socket)

    async def _connect(self) -> socket.socket:
        failures = 0
        while failures < _ATTEMPTS:
            # Not within the `try`, since a refused fork is a BlockingIOError too.
            connection = self._socket or self.start()
            try:
                return _request_fork(connection)
            except BlockingIOError:
                await asyncio.sleep(_BUSY_SECONDS)
            except ConnectionError:
                log.warning("the launcher has died; starting another")
                self.close(patience=1)
                failures += 1
        raise exhausted("what the launcher needs to start")


def _request_fork(launcher: socket.socket) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs, ExitStack() as on_failure:
        on_failure.enter_context(ours)
        socket.send_fds(launcher, [b"k"], [theirs.fileno()])
        on_failure.pop_all()
    return ours


def _hand_over(connection: socket.socket, descriptors: tuple[int, ...]) -> bool:
    """False if the process has gone, or was never forked."""
    try:
        socket.send_fds(connection, [b"k"], descriptors)
    except ConnectionError:
        return False
    except OSError:
        connection.close()
        raise
    return True
