"""One agent's conversation: its owner, its inbox, and the background work that brings it news."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ptyrpc.addresses import unix_path
from ptyrpc.client import PtyrpcError, Status, UnavailableError
from ptyrpc.mcp import news_text
from ptyrpc.mcp.backend import Backend
from ptyrpc.mcp.handovers import Handovers
from ptyrpc.mcp.inbox import Inbox, News
from ptyrpc.mcp.replies import OpenCall, Reply, ToolError
from ptyrpc.mcp.shells import Shells
from ptyrpc.tasks import BackgroundTasks, Notifier

# A TCP client may only be out of reach for a while, so its lease is longer.
_UNIX_LEASE_SECONDS, _TCP_LEASE_SECONDS = 15.0, 600.0
_RETRY_SECONDS = 1.0
_CLOSING_RETRY_SECONDS = 3.0
_WATCHES = 16


@dataclass
class Detached:
    """A call that is held for approval, and that goes on after its tool call has returned."""

    task: asyncio.Task[Reply]
    # Tells the agent that the call is held.
    notice: str
    # The latest news that it has been held again.
    news: News | None = None
    # Notified when the call has ended, or has been held again.
    changed: Notifier = field(default_factory=Notifier)


class Conversation:
    def __init__(
        self,
        backend: Backend,
        owner: str,
        temporary: bool,
        on_news: Callable[[], None],
        workdir: str = "",
    ) -> None:
        """The sessions of a `temporary` owner end when the conversation does, or this process.

        `workdir` is where its shell was when the conversation was suspended, if it was.
        """
        self.backend = backend
        self.client = backend.client_for(owner)
        self.inbox = Inbox(self._announce_news, self._on_exit_told)
        self._tasks = BackgroundTasks()
        self.shells = Shells(self.client, self.inbox, self._tasks, workdir)
        self.handovers = Handovers(
            self.client, self.inbox, self.shells, self._tasks, self._is_awaited
        )
        # By session id.
        self.detached: dict[str, Detached] = {}
        self._open_calls: set[OpenCall] = set()
        self._on_news = on_news
        self._temporary = temporary
        self._watches: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._unacknowledged: set[str] = set()
        self._tasks.start(self._receive_notices())

    @property
    def watches(self) -> list[tuple[str, str]]:
        """The session id and the pattern of each watch that has yet to match."""
        return list(self._watches)

    @contextmanager
    def opening(self, call: OpenCall) -> Iterator[None]:
        """Count a call as open. Deliver its result straight after the block, with no await."""
        self._open_calls.add(call)
        try:
            yield
        finally:
            self._open_calls.remove(call)
            asyncio.get_running_loop().call_soon(self._announce_news)

    def pending_news(self, beside: Reply | None = None) -> list[News]:
        return [
            news
            for news in self.inbox.pending(beside)
            if not (news.is_dispensable and self._is_awaited(news.session_id))
        ]

    def watch(self, session_id: str, pattern: str, position: int) -> None:
        """Make news of the first line from `position` on that matches `pattern`."""
        key = (session_id, pattern)
        if key in self._watches:
            return
        if len(self._watches) >= _WATCHES:
            raise ToolError(
                f"You have {_WATCHES} watches, which is the limit. A watch ends when it matches, "
                "or when its session ends."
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
            self.inbox.withdraw(call.news)
            if task.cancelled():
                call.notice = f"{session_id}: the held call was withdrawn."
            else:
                outcome = news_text.outcome(session_id, task.result())
                self.inbox.add(News(session_id, outcome, "outcome"))
            call.changed.notify()

        self.detached[session_id] = call
        call.task.add_done_callback(on_done)
        return True

    def follow_holds(self, session_id: str, notices: AsyncIterator[str]) -> None:
        """Make news of each further notice that a detached call is held, until the call ends."""
        call = self.detached[session_id]

        async def tell() -> None:
            async for notice in notices:
                self.inbox.withdraw(call.news)
                call.notice = notice
                call.news = News(session_id, news_text.held_again(notice), "outcome")
                self.inbox.add(call.news)
                call.changed.notify()

        telling = self._tasks.start(tell())
        call.task.add_done_callback(lambda _: telling.cancel())

    async def is_idle(self) -> bool:
        """Whether `suspend` would lose nothing but the variables of the conversation's shell."""
        try:
            running = await self.client.list(
                statuses=[Status.STATUS_RUNNING, Status.STATUS_KILLING]
            )
        except PtyrpcError:
            return False
        dispensable = self.shells.own_id if self.shells.is_own_dispensable else None
        needed = [session for session in running if session.id != dispensable]
        return not (needed or self._open_calls or self.detached or self.inbox.pending())

    async def suspend(self) -> None:
        """Stop the background work, end the shell and disconnect. The owner stays open."""
        # No later conversation would use the shell, so it would count against the quota for ever.
        ends_shell = self.shells.is_own_dispensable
        await self._stop_tasks()
        if ends_shell:
            with suppress(PtyrpcError, TimeoutError):
                await asyncio.wait_for(self.client.kill(self.shells.own_id), _CLOSING_RETRY_SECONDS)
        await self.client.close()

    async def close(self, end_sessions: bool = False) -> None:
        """Disconnect. If the owner is temporary or `end_sessions` is set, end its sessions."""
        if not (self._temporary or end_sessions):
            return await self.suspend()
        await self._stop_tasks()
        try:
            features = (await self.client.server_info()).features
            await self.client.close_owner(keep_output="keep_output" in features)
        finally:
            await self.client.close()

    def _is_awaited(self, session_id: str) -> bool:
        """Whether the result of an open or detached call may be about to report on a session."""
        return session_id in self.detached or any(
            session_id in call.session_ids for call in self._open_calls
        )

    def _announce_news(self) -> None:
        if self.pending_news():
            self._on_news()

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
                        asks = event.match.line.rstrip().endswith((":", "?"))
                        reply = await self.handovers.add_advice(reply, session_id, asks)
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
