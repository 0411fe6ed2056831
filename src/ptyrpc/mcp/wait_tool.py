"""What `pty_wait` does."""

import asyncio
from dataclasses import replace
from time import monotonic

from ptyrpc.client import Reason, Session, Until, WaitResult
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.context import ToolContext
from ptyrpc.mcp.handovers import SETTLE_SECONDS
from ptyrpc.mcp.replies import Handover, Reply, ToolError
from ptyrpc.tasks import first_of


async def wait(context: ToolContext, call: arguments.Wait) -> Reply:
    conversation = context.conversation
    ids = list(dict.fromkeys(filter(None, [call.id, *(call.ids or ())])))
    if not (ids := ids or list(filter(None, [context.shells.own_id]))):
        raise ToolError("Give id or ids. pty_list shows your sessions.")
    if outcome := _outcome(context, ids):
        return outcome
    held = [conversation.detached[each] for each in ids if each in conversation.detached]
    others = [each for each in ids if each not in conversation.detached]
    if not held:
        return await _wait_on_sessions(context, call, others)

    waiting = [asyncio.create_task(_wait_on_sessions(context, call, others))] if others else []
    changes = [asyncio.create_task(each.changed.wait()) for each in held]
    try:
        await asyncio.wait(
            [*waiting, *changes, *(each.task for each in held)],
            timeout=None if waiting else call.wait_seconds,
            return_when=asyncio.FIRST_COMPLETED,
        )
    finally:
        for task in (*waiting, *changes):
            task.cancel()
    if waiting and waiting[0].done():
        return waiting[0].result()
    if outcome := _outcome(context, ids):
        return outcome
    return Reply(held[0].notice)


def _outcome(context: ToolContext, ids: list[str]) -> Reply | None:
    """Return the news of a held call on one of these sessions, if there is any."""
    pending = context.conversation.pending_news()
    return next((n.reply for n in pending if n.kind == "outcome" and n.session_id in ids), None)


async def _wait_on_sessions(context: ToolContext, call: arguments.Wait, ids: list[str]) -> Reply:
    context.call.session_ids.update(ids)
    sessions = [await context.client.get(each) for each in ids]
    # An agent often passes the same ids again, to wait for the next of them.
    unspent = [each for each in sessions if not _is_spent(context, call, each)]
    if not unspent and len(sessions) > 1:
        return Reply(
            "There is nothing to wait for. Each of these sessions has ended or is an idle "
            "shell, as you have been told."
        )
    sessions = unspent or sessions
    until = context.until(
        call.pattern,
        call.listening,
        call.input_wanted,
        idle=call.idle_seconds,
        timeout=call.wait_seconds,
        max_text_bytes=call.max_text_bytes,
    )
    waiting = _SessionWait(context, call, until, sessions)
    result = await waiting.run()
    if result.reason == Reason.REASON_COMMAND_DONE:
        context.shells.note_end(result)
    reply = await context.report(result, waiting.handed_over.get(result.session.id))
    if result.reason == Reason.REASON_WAIT_EXPIRED and len(sessions) > 1:
        reply += Reply("The other sessions have nothing to report either.")
    return reply


class _SessionWait:
    """One wait for the first of some sessions, any of which may have been handed to a person.

    While a session is handed over, its prompts, its silence and the person's own shell commands do
    not end the wait. Its end, the end of the agent's command, a match and a port still do.
    """

    def __init__(
        self, context: ToolContext, call: arguments.Wait, until: Until, sessions: list[Session]
    ) -> None:
        self._context = context
        self._call = call
        self._until = until
        self._sessions = sessions
        self._deadline = monotonic() + call.wait_seconds
        # Why each of these sessions was left to a person, by id.
        self.handed_over = {
            each.id: _handover_of(context, each)
            for each in sessions
            if _handover_of(context, each).needs_person
        }

    async def run(self) -> WaitResult:
        while True:
            handed_back = (
                self._once_handed_back(each)
                for each in self._sessions
                if each.id in self.handed_over
            )
            result = await first_of(*handed_back, self._first_to_stop())
            if result.session.id in self.handed_over or not self._is_persons_doing(result):
                return result
            # Somebody has taken control during this wait.
            self.handed_over[result.session.id] = Handover(result.session.controller)

    async def _first_to_stop(self) -> WaitResult:
        """Wait on every session. If the time runs out, prefer one that is handed over."""
        groups: dict[tuple[bool, bool], dict[str, int]] = {}
        for session in sorted(self._sessions, key=lambda each: each.id not in self.handed_over):
            key = (session.id in self.handed_over, self._stops_at_command_end(session))
            groups.setdefault(key, {})[session.id] = self._context.seen(session.id).position
        tasks = []
        for (is_handed_over, command_done), positions in groups.items():
            until = replace(self._until, command_done=command_done, timeout=self._seconds_left())
            if is_handed_over:
                until = replace(until, input_wanted=False, idle=None)
            tasks.append(asyncio.create_task(self._context.wait(positions, until)))
        try:
            for finished in asyncio.as_completed(tasks):
                if (result := await finished).reason != Reason.REASON_WAIT_EXPIRED:
                    return result
            return tasks[0].result()
        finally:
            for task in tasks:
                task.cancel()

    async def _once_handed_back(self, session: Session) -> WaitResult:
        """Wait until the person has finished, and then for the call's own conditions."""
        context, call = self._context, self._call
        seen = context.seen(session.id)
        # A call that names nothing to wait for is waiting for the person, so it ends soon after.
        has_aim = call.pattern or call.listening or call.idle_seconds or call.input_wanted is False
        while True:
            await context.handovers.until_over(session, seen.awaited)
            seconds = self._seconds_left() if has_aim else min(self._seconds_left(), SETTLE_SECONDS)
            until = replace(
                self._until, command_done=self._stops_at_command_end(session), timeout=seconds
            )
            waits = [context.wait({session.id: seen.position}, until)]
            if seen.awaited.is_at_prompt and call.input_wanted is None and not until.input_wanted:
                waits.append(self._at_next_password(session, until))
            result = await first_of(*waits)
            is_unanswered = result.secret and seen.awaited == Handover("", result.position)
            goes_on = is_unanswered or self._is_persons_doing(result)
            if not goes_on or result.session.HasField("exit") or not self._seconds_left():
                await context.handovers.add_running_command(result)
                return result

    async def _at_next_password(self, session: Session, until: Until) -> WaitResult:
        """Stop at another password prompt, which a wait for a pattern or a port would ignore."""
        await self._context.handovers.until_password(session)
        until = replace(until, input_wanted=True, timeout=self._seconds_left())
        return await self._context.wait(
            {session.id: self._context.seen(session.id).position}, until
        )

    def _stops_at_command_end(self, session: Session) -> bool:
        # Only a shell can be asked for a command's end. An end that the agent already knows of, or
        # that of a person's command, must not cut short a wait for something else.
        has_other_aim = self._call.pattern or self._call.listening or session.id in self.handed_over
        return session.shell and (
            not has_other_aim or self._context.shells.has_untold_command(session.id)
        )

    def _is_persons_doing(self, result: WaitResult) -> bool:
        """Whether a wait has stopped only because of what a person in control is doing."""
        if not result.session.controller:
            return False
        if result.reason == Reason.REASON_COMMAND_DONE:
            return not self._context.shells.has_untold_command(result.session.id)
        return result.reason in (Reason.REASON_INPUT_WANTED, Reason.REASON_IDLE)

    def _seconds_left(self) -> float:
        return max(self._deadline - monotonic(), 0)


def _handover_of(context: ToolContext, session: Session) -> Handover:
    """Return the handover that the agent was last told of, with any controller that it missed."""
    told = context.seen(session.id).awaited
    return replace(told, controller=session.controller or told.controller)


def _is_spent(context: ToolContext, call: arguments.Wait, session: Session) -> bool:
    """Whether waiting on a session could only repeat what the agent has been told."""
    seen = context.seen(session.id)
    if session.HasField("exit"):
        return seen.exit
    if _handover_of(context, session).needs_person:
        return False
    was_at_prompt = bool(seen.commands) or result_text.PROMPT_HINT in seen.hints
    is_at_prompt = was_at_prompt and not context.shells.has_untold_command(session.id)
    return is_at_prompt and not (call.pattern or call.listening)
