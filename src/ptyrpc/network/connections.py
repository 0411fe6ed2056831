"""Accepting a session's connections, within its limit and the server's."""

import asyncio
import resource
import select
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ptyrpc import limits
from ptyrpc.network.sockets import closing_or_resetting, has_event, prepare
from ptyrpc.tasks import BackgroundTasks

_ACCEPT_RETRY_SECONDS = 0.1


class Capacity:
    """The server's room for connections and forwarded ports, each of which has two descriptors.

    They may have half of the server's descriptors, so that calls and sessions never go short.
    """

    def __init__(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.limit = min(limits.ALL_CONNECTIONS, descriptors // 4)
        self.used = 0

    @property
    def is_full(self) -> bool:
        return self.used >= self.limit


class Connections:
    """One session's open connections, each with the task that serves it."""

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self._tasks: set[asyncio.Task[None]] = set()
        self._background = BackgroundTasks()

    @property
    def are_idle(self) -> bool:
        return not self._tasks

    def abort_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def until_closed(self, timeout: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    def why_full(self) -> str | None:
        if len(self._tasks) >= limits.SESSION_CONNECTIONS:
            return f"this session is at its limit of {limits.SESSION_CONNECTIONS} open connections"
        if self.capacity.is_full:
            return f"the server is at its limit of {self.capacity.limit} sandbox connections"
        return None

    def start(
        self, client: socket.socket, serve: Callable[[socket.socket], Awaitable[None]]
    ) -> None:
        async def run() -> None:
            with suppress(OSError), closing_or_resetting(client):
                await serve(prepare(client))

        # A task that is cancelled before its first step never runs, so it cannot do this itself.
        def release(task: asyncio.Task[None]) -> None:
            client.close()
            self._tasks.remove(task)
            self.capacity.used -= 1

        task = self._background.start(run())
        task.add_done_callback(release)
        self._tasks.add(task)
        self.capacity.used += 1


class Acceptor:
    """Serves each connection to a listener until `close`, which leaves open connections alone."""

    def __init__(
        self,
        listener: socket.socket,
        connections: Connections,
        serve: Callable[[socket.socket], Awaitable[None]],
        farewell: Callable[[str], bytes] = lambda why: b"",
        *,
        resumed: bool = False,
    ) -> None:
        """`farewell` makes what is sent to a client for which there is no room.

        `resumed` says that clients may have queued at the listener while no server was up.
        """
        self._listener = listener
        self._connections = connections
        self._serve = serve
        self._farewell = farewell
        self._loop = asyncio.get_running_loop()
        self._retry: asyncio.TimerHandle | None = None
        self._has_backlog = resumed and has_event(listener, select.POLLIN)
        listener.setblocking(False)
        self._watch()

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _watch(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:
            # The server is short of descriptors or memory. The client waits in the queue.
            self._loop.remove_reader(self._listener.fileno())
            self._retry = self._loop.call_later(_ACCEPT_RETRY_SECONDS, self._watch)
            return
        is_abandoned = self._has_backlog and has_event(client, select.POLLRDHUP)
        self._has_backlog = self._has_backlog and has_event(self._listener, select.POLLIN)
        if is_abandoned:
            client.close()  # Its sender saw the request fail, so it must not be carried out now.
        elif why := self._connections.why_full():
            with suppress(OSError), client:
                client.send(self._farewell(why), socket.MSG_DONTWAIT)
        else:
            self._connections.start(client, self._serve)
