"""A conversation's shells: which one is its own, whose turn it is, and which commands run on."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

from ptyrpc.client import (
    AsyncClient,
    NotFoundError,
    Reason,
    ResourceExhaustedError,
    UnavailableError,
    Until,
    WaitResult,
)
from ptyrpc.limits import KIB, WAIT_SECONDS
from ptyrpc.mcp import news_text
from ptyrpc.mcp.inbox import Inbox, News
from ptyrpc.mcp.replies import OpenCall, ToolError
from ptyrpc.tasks import BackgroundTasks

_QUEUED_CALLS = 32
_RETRY_SECONDS = 1.0
_UNTIL_ITS_END = Until(
    command_done=True, rendered=True, timeout=WAIT_SECONDS, max_text_bytes=8 * KIB
)
# Matches an `&` that is not part of `&&`, `|&` or a redirection.
_BACKGROUND_JOB = re.compile(r"(?<![&|<>])&(?![&>])")


@dataclass
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The first of them has the turn.
    calls: list[OpenCall] = field(default_factory=list)


@dataclass
class Sending:
    """Input for a shell, which may start a command. `result` is unset until the call returns."""

    result: WaitResult | None = None


class Shells:
    def __init__(
        self, client: AsyncClient, inbox: Inbox, tasks: BackgroundTasks, workdir: str
    ) -> None:
        self._client = client
        self._inbox = inbox
        self._tasks = tasks
        # The shell that `pty_run` uses when it is given no id. Empty until it has been started.
        self.own_id = ""
        # That shell's directory after its latest command.
        self.workdir = workdir
        self._may_have_jobs = False
        self._queues: dict[str, _Queue] = {}
        self._followers: dict[str, asyncio.Task[None]] = {}

    def adopt(self, session_id: str) -> None:
        """Make a new shell the conversation's own."""
        self.own_id, self._may_have_jobs = session_id, False

    def has_untold_command(self, session_id: str) -> bool:
        """Whether the agent has yet to be told of the end of a command that it started there."""
        return session_id in self._followers or any(
            (news.session_id, news.kind) == (session_id, "command")
            for news in self._inbox.pending()
        )

    @property
    def is_own_dispensable(self) -> bool:
        """Whether the conversation has a shell of its own, in which nothing can be running."""
        return bool(self.own_id) and not (self._may_have_jobs or self.own_id in self._followers)

    @asynccontextmanager
    async def turn(self, session_id: str, call: OpenCall, seconds: float) -> AsyncIterator[None]:
        """Let the calls for one shell go on one at a time, in the order in which they came."""
        key = "" if session_id == self.own_id else session_id
        queue = self._queues.setdefault(key, _Queue())
        if queue.calls and (queue.calls[0].held_id or len(queue.calls) >= _QUEUED_CALLS):
            raise _no_turn(queue)
        queue.calls.append(call)
        try:
            try:
                await asyncio.wait_for(queue.lock.acquire(), seconds)
            except TimeoutError:
                raise _no_turn(queue) from None
            try:
                yield
            finally:
                queue.lock.release()
        finally:
            queue.calls.remove(call)
            if not queue.calls:
                del self._queues[key]

    @contextmanager
    def sending(self, session_id: str, position: int, text: str) -> Iterator[Sending]:
        """Make news of the end of any command that the block starts, even if it is cancelled.

        `position` is the end of the shell's output before the block.
        """
        if session_id == self.own_id and starts_job(text):
            self._may_have_jobs = True
        sending = Sending()
        try:
            yield sending
        except (asyncio.CancelledError, UnavailableError):
            self._follow(session_id, position)
            raise
        if not (result := sending.result) or result.session.HasField("exit"):
            return
        if result.reason == Reason.REASON_COMMAND_DONE:
            # This news is dropped once the result has reached the agent.
            self.note_end(result)
        elif result.HasField("command"):
            self._follow(session_id, result.command.start_position)
        elif result.reason != Reason.REASON_INPUT_WANTED:
            self._follow(session_id, position)

    def note_end(self, result: WaitResult) -> None:
        """Record a wait that a command's end has stopped."""
        session_id = result.session.id
        if session_id == self.own_id:
            self.workdir = result.command.workdir
        notice = news_text.command_notice(result, self._inbox.seen(session_id))
        self._inbox.add(News(session_id, notice, "command"))

    def _follow(self, session_id: str, position: int) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            if self._followers.get(session_id) is task:
                del self._followers[session_id]

        if earlier := self._followers.get(session_id):
            earlier.cancel()
        self._followers[session_id] = self._tasks.start(self._await_end(session_id, position))
        self._followers[session_id].add_done_callback(forget)

    async def _await_end(self, session_id: str, position: int) -> None:
        while True:
            # The wait goes on through an outage, and until the principal has a stream to spare.
            with suppress(UnavailableError, ResourceExhaustedError):
                try:
                    result = await self._client.wait(session_id, _UNTIL_ITS_END, position=position)
                except NotFoundError:
                    return
                if result.reason == Reason.REASON_COMMAND_DONE:
                    self.note_end(result)
                if result.reason != Reason.REASON_WAIT_EXPIRED:
                    return  # If the shell itself has ended, its exit notice tells of that.
            await asyncio.sleep(_RETRY_SECONDS)


def starts_job(script: str) -> bool:
    """Whether a script seems to start a background job. An `&` in quotes counts too."""
    return bool(_BACKGROUND_JOB.search(script))


def _no_turn(queue: _Queue) -> ToolError:
    if held_id := queue.calls[0].held_id:
        why = f"an earlier call was held for approval. pty_wait with id {held_id} waits for it"
    else:
        why = "earlier calls are still using this shell. For work in parallel, use pty_spawn"
    return ToolError(f"Nothing was run, because {why}.")
