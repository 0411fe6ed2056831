"""One agent's conversation: its owner, its inbox, and the background work that brings it news."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ptyrpc.addresses import unix_path
from ptyrpc.client import PtyrpcError, Status, UnavailableError
from ptyrpc.mcp import news_text
from ptyrpc.mcp.backend import Backend
from ptyrpc.mcp.inbox import Inbox, News
from ptyrpc.mcp.replies import Reply, ToolError
from ptyrpc.tasks import BackgroundTasks

# A TCP client may only be out of reach for a while, so its lease is longer.
_UNIX_LEASE_SECONDS, _TCP_LEASE_SECONDS = 15.0, 600.0
_RETRY_SECONDS = 1.0
_CLOSING_RETRY_SECONDS = 3.0
_WATCHES = 16


@dataclass(frozen=True)
class Detached:
    """A call that is held for approval, and that goes on after its tool call has returned."""

    task: asyncio.Task[Reply]
    # Tells the agent that the call is held.
    notice: str


class Conversation:
    def __init__(
        self, backend: Backend, owner: str, temporary: bool, on_news: Callable[[], None]
    ) -> None:
        """The sessions of a `temporary` owner end when the conversation does, or this process."""
        self.backend = backend
        self.client = backend.client_for(owner)
        self.inbox = Inbox(on_news, self._on_exit_told)
        # By session id.
        self.detached: dict[str, Detached] = {}
        self.open_calls = 0
        self._temporary = temporary
        self._tasks = BackgroundTasks()
        self._watches: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._unacknowledged: set[str] = set()
        self._tasks.start(self._receive_notices())

    @property
    def watches(self) -> list[tuple[str, str]]:
        """The session id and the pattern of each watch that has yet to match."""
        return list(self._watches)

    def pending_news(self, beside: Reply | None = None) -> list[News]:
        # A detached call's own outcome may be about to tell of its session's end.
        return [
            news
            for news in self.inbox.pending(beside)
            if not (news.is_exit and news.session_id in self.detached)
        ]

    def watch(self, session_id: str, pattern: str, position: int) -> None:
        """Make news of the first line from `position` on that matches `pattern`."""
        key = (session_id, pattern)
        if key in self._watches:
            return
        if len(self._watches) >= _WATCHES:
            raise ToolError(
                f"You have {_WATCHES} watches, which is the limit. A watch ends at its match or "
                "with its session."
            )
        self._watches[key] = self._tasks.start(self._await_match(session_id, pattern, position))
        self._watches[key].add_done_callback(lambda _: self._watches.pop(key))

    def detach(self, session_id: str, call: Detached) -> bool:
        """Let a held call go on in the background, and make news of its outcome.

        Return False if the agent would have no way to refer to it: the session has a detached call
        already, or the server is too old to say which session the call is for.
        """
        if not session_id or session_id in self.detached:
            return False

        def on_done(task: asyncio.Task[Reply]) -> None:
            del self.detached[session_id]
            if not task.cancelled():
                outcome = news_text.outcome(session_id, task.result())
                self.inbox.add(News(session_id, outcome, "outcome"))

        self.detached[session_id] = call
        call.task.add_done_callback(on_done)
        return True

    async def is_idle(self) -> bool:
        """Whether it has nothing running and nothing to tell, so that `suspend` loses nothing."""
        if self.open_calls or self.detached:
            return False
        try:
            running = await self.client.list(
                statuses=[Status.STATUS_RUNNING, Status.STATUS_KILLING]
            )
        except PtyrpcError:
            return False
        return not (running or self.inbox.pending())

    async def suspend(self) -> None:
        """Stop the background work and disconnect. The owner stays open."""
        await self._stop_tasks()
        await self.client.close()

    async def close(self, end_sessions: bool = False) -> None:
        """Disconnect. If the owner is temporary or `end_sessions` is set, end its sessions."""
        await self._stop_tasks()
        try:
            if self._temporary or end_sessions:
                features = (await self.client.server_info()).features
                await self.client.close_owner(keep_output="keep_output" in features)
        finally:
            await self.client.close()

    async def _stop_tasks(self) -> None:
        self.client.retry_for = _CLOSING_RETRY_SECONDS
        self.inbox.settle_all()
        self._tasks.cancel_all()
        for call in self.detached.values():
            call.task.cancel()
        await self._acknowledge()

    async def _receive_notices(self) -> None:
        """Receive the owner's exit notices until cancelled. The same stream holds its lease."""
        on_socket = unix_path(self.client.address)
        lease = _UNIX_LEASE_SECONDS if on_socket else _TCP_LEASE_SECONDS
        while True:
            with suppress(PtyrpcError):
                leased = self._temporary and "lease" in (await self.client.server_info()).features
                async for end in self.client.notices(lease=lease if leased else None):
                    self.inbox.add(News(end.session.id, news_text.exit_notice(end), "exit"))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _await_match(self, session_id: str, pattern: str, position: int) -> None:
        while True:
            try:
                async for event in self.client.watch(
                    session_id, position=position, pattern=pattern, skip_output=True
                ):
                    if event.HasField("match"):
                        reply = news_text.match(session_id, pattern, event.match)
                        self.inbox.add(News(session_id, reply, "match"))
                        break
            except UnavailableError:
                continue
            except PtyrpcError as error:
                reply = news_text.failed_watch(session_id, pattern, error)
                self.inbox.add(News(session_id, reply, "match"))
            return

    def _on_exit_told(self, session_id: str) -> None:
        self._unacknowledged.add(session_id)
        self._tasks.start(self._acknowledge())

    async def _acknowledge(self) -> None:
        """Let the server discard the notices that the agent has had, or else try next time."""
        ids = set(self._unacknowledged)
        with suppress(PtyrpcError):
            await self.client.acknowledge(*ids)
            self._unacknowledged -= ids
