"""The server's handle on the launcher process, which it replaces whenever that dies."""

import asyncio
import logging
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from ptyrpc.errors import exhausted

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_BUSY_SECONDS = 0.005


class Launcher:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        # Commands get the limit that the server was given, not the one it raises for itself.
        self._descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | None = None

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

    async def fork(self, *descriptors: int) -> socket.socket:
        """Have a process forked that gets these descriptors, and return a connection to it.

        Should the launcher die first, the connection ends without a word.
        """
        ours, theirs = socket.socketpair()
        try:
            await self._send([theirs.fileno(), *descriptors])
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()
        return ours

    def revive(self) -> None:
        """Reap and replace a dead launcher, ahead of need."""
        if self._process and self._process.poll() is not None:
            self.close()
            self.start()

    def close(self, patience: float = 0) -> None:
        """Tell the launcher to go once its keepers have, and wait so long for that."""
        if self._socket:
            self._socket.close()
        if self._process:
            try:
                self._process.wait(patience)
            except subprocess.TimeoutExpired:
                log.debug("the launcher stays for its keepers")
        self._socket = self._process = None

    async def _send(self, descriptors: list[int]) -> None:
        failures = 0
        while failures < _ATTEMPTS:
            # Not within the `try`, since a refused fork is a BlockingIOError too.
            connection = self._socket or self.start()
            try:
                socket.send_fds(connection, [b"k"], descriptors)
            except BlockingIOError:
                await asyncio.sleep(_BUSY_SECONDS)
            except ConnectionError:
                log.warning("the launcher has died; starting another")
                self.close(patience=1)
                failures += 1
            else:
                return
        raise exhausted("what the launcher needs to start")
