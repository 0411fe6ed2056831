"""Finding out when a session needs a person, and when that person has finished with it.

A session needs a person while its program waits for a password, and while somebody has control of
it. The server has no event for the start or the end of a password prompt, so this module polls.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ptyrpc.client import AsyncClient, Mode, PtyrpcError, Reason, Session, Status, Until, WaitResult
from ptyrpc.limits import KIB, WAIT_SECONDS
from ptyrpc.mcp import handover_text, news_text
from ptyrpc.mcp.inbox import Inbox, News
from ptyrpc.mcp.replies import Handover, Reply
from ptyrpc.mcp.shells import Shells
from ptyrpc.tasks import BackgroundTasks

# Once a person has finished, the program gets this long to end or to ask again. sudo, for example,
# pauses for two seconds before it rejects a password.
SETTLE_SECONDS = 3.0
# A program prints its prompt a moment before it starts to read the answer.
_PROMPT_SECONDS = 0.5
_WAIT_POLL_SECONDS = 0.25
_NEWS_POLL_SECONDS = 2.0
_NEWS_TEXT_BYTES = 2 * KIB
_AT_ONCE = Until(input_wanted=True, timeout=0, max_text_bytes=1)
_UNTIL_RELEASED = Until(control_released=True, timeout=WAIT_SECONDS, max_text_bytes=1)


class Handovers:
    def __init__(
        self,
        client: AsyncClient,
        inbox: Inbox,
        shells: Shells,
        tasks: BackgroundTasks,
        is_awaited: Callable[[str], bool],
    ) -> None:
        """`is_awaited` says whether a tool call is about to report on the session with this id."""
        self._client = client
        self._inbox = inbox
        self._shells = shells
        self._tasks = tasks
        self._is_awaited = is_awaited
        # The sessions that may bring news, each with the size of its output at the last two polls.
        self._followed: dict[str, tuple[int, int]] = {}
        self._polling: asyncio.Task[None] | None = None

    async def after(self, result: WaitResult) -> Handover:
        """Return the state of a session after a wait, and follow the session if it runs on."""
        session = result.session
        if session.HasField("exit"):
            return Handover()
        self.follow(session)
        if result.reason in (Reason.REASON_INPUT_WANTED, Reason.REASON_COMMAND_DONE):
            return _state_in(result)
        # Only a wait that ends for input says whether it is a password that is wanted.
        is_unfinished = result.reason == Reason.REASON_MATCH and not result.text.endswith("\n")
        return await self.look(session, expects_prompt=is_unfinished and not result.alternate)

    async def look(self, session: Session, expects_prompt: bool = False) -> Handover:
        """Return a session's state now. With `expects_prompt`, give a prompt a moment to begin."""
        if session.HasField("exit") or session.mode == Mode.MODE_PIPES:
            return Handover(session.controller)
        is_patient = expects_prompt or self._inbox.seen(session.id).awaited.is_at_prompt
        until = replace(_AT_ONCE, timeout=_PROMPT_SECONDS if is_patient else 0)
        try:
            result = await self._client.wait(session.id, until, position=session.total_bytes)
        except PtyrpcError:  # The result that this would add to matters more.
            return Handover(session.controller)
        return _state_in(result)

    async def advice(self, session_id: str, now: Handover) -> Reply:
        features = (await self._client.server_info()).features if now.is_at_prompt else ()
        return handover_text.advice(session_id, now, self._client, features)

    async def add_advice(
        self, reply: Reply, session_id: str, expects_prompt: bool = False
    ) -> Reply:
        """Add the advice to a reply that is not a wait's, if the session needs a person."""
        with suppress(PtyrpcError):
            session = await self._client.get(session_id)
            if (now := await self.look(session, expects_prompt)).needs_person:
                self.follow(session)
                return reply + await self.advice(session_id, now)
        return reply

    def refused(self, session: Session, error: PtyrpcError, verb: str) -> Reply:
        """Describe a SESSION_CONTROLLED error, and follow the session until control is released."""
        self.follow(session)
        return handover_text.refused(session.id, error.metadata["controller"], verb)

    async def until_over(self, session: Session, told: Handover) -> None:
        """Return once nobody has control, and the password prompt in `told` has been answered.

        If the agent was told that somebody has control, the release is all that it waits for.
        """
        position = session.total_bytes
        while True:
            result = await self._client.wait(session.id, _AT_ONCE, position=position)
            now, position = _state_in(result), result.position
            if now.controller:
                await self._client.wait(session.id, _UNTIL_RELEASED, position=position)
            elif told.has_same_prompt(now) and not told.controller:
                await asyncio.sleep(_WAIT_POLL_SECONDS)
            else:
                return

    async def until_password(self, session: Session) -> None:
        """Return once the program waits for a password, and nobody has control."""
        position = session.total_bytes
        while True:
            result = await self._client.wait(session.id, _AT_ONCE, position=position)
            if result.secret and not result.session.controller:
                return
            position = result.position
            await asyncio.sleep(_WAIT_POLL_SECONDS)

    async def add_running_command(self, result: WaitResult) -> None:
        """Set `result.command` if a person has left a command running in a shell.

        A wait without `command_done` names no command, so its shell would seem to be idle.
        """
        if result.session.shell and not result.HasField("command"):
            until = Until(command_done=True, timeout=0, max_text_bytes=1)
            later = await self._client.wait(result.session.id, until, position=result.position)
            if later.HasField("command") and not later.command.HasField("exit_code"):
                result.command.CopyFrom(later.command)

    def follow(self, session: Session) -> None:
        """Make news of a session's later password prompts, and of the end of each handover."""
        self._followed[session.id] = (-1, -1)
        if not self._polling or self._polling.done():
            self._polling = self._tasks.start(self._poll())

    async def _poll(self) -> None:
        while self._followed:
            await asyncio.sleep(_NEWS_POLL_SECONDS)
            with suppress(PtyrpcError):
                before = set(self._followed)
                running = await self._client.list(statuses=[Status.STATUS_RUNNING])
                for session_id in before - {session.id for session in running}:
                    del self._followed[session_id]
                for session in running:
                    if session.id in self._followed and self._may_have_news(session):
                        await self._update_news(session)

    def _may_have_news(self, session: Session) -> bool:
        seen, sizes = self._inbox.seen(session.id), self._followed[session.id]
        if self._is_awaited(session.id):
            return False
        if seen.awaited.needs_person or self._inbox.handover_news(session.id):
            return True
        if session.shell and not self._shells.has_untold_command(session.id):
            del self._followed[session.id]
            return False
        if session.controller:
            return False
        # New output is checked twice, in case its program had yet to start reading the first time.
        self._followed[session.id] = (sizes[1], session.total_bytes)
        return session.total_bytes > max(seen.position, sizes[0])

    async def _update_news(self, session: Session) -> None:
        """Keep one piece of news for as long as the state differs from what the agent was told."""
        seen, now = self._inbox.seen(session.id), await self.look(session)
        told, earlier = seen.awaited, self._inbox.handover_news(session.id)
        if earlier and earlier.reply.shows[session.id].handover == now:
            return
        self._inbox.withdraw(earlier)
        if not _is_news(told, now):
            return
        until = Until(
            input_wanted=True,
            command_done=self._shells.has_untold_command(session.id),
            rendered="rendered" in (await self._client.server_info()).features,
            timeout=SETTLE_SECONDS,
            max_text_bytes=_NEWS_TEXT_BYTES,
        )
        result = await self._client.wait(session.id, until, position=seen.position)
        now = _state_in(result)
        # The end of a session or of a command has a notice of its own.
        has_ended = result.session.HasField("exit") or result.reason == Reason.REASON_COMMAND_DONE
        # A background job's lines must not wake the agent again and again for one prompt.
        is_chatter = told.is_at_prompt and now.is_at_prompt and result.text.endswith("\n")
        if has_ended or (is_chatter and not told.controller) or not _is_news(told, now):
            return
        if result.position == seen.position and not result.alternate:
            result.text = ""
        await self.add_running_command(result)
        notice = news_text.handover(result, seen, now) + await self.advice(session.id, now)
        if self._inbox.seen(session.id) == seen:
            self._inbox.add(News(session.id, notice, "handover"))


def _state_in(result: WaitResult) -> Handover:
    if result.session.HasField("exit"):
        return Handover()
    return Handover(result.session.controller, result.position if result.secret else None)


def _is_news(told: Handover, now: Handover) -> bool:
    """Whether the agent should be woken. While somebody has control, it could do nothing."""
    return not now.controller and now != told
