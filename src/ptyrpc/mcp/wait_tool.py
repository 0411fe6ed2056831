"""What `pty_wait` does."""

import asyncio
from dataclasses import replace

from ptyrpc.client import Reason, Session, Until, WaitResult
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.context import ToolContext
from ptyrpc.mcp.replies import Reply, ToolError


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
        return Reply("Each of these has ended or is at its prompt, as you have been told.")
    sessions = unspent or sessions
    until = context.until(
        call.pattern,
        call.listening,
        call.input_wanted,
        idle=call.idle_seconds,
        timeout=call.wait_seconds,
        max_text_bytes=call.max_text_bytes,
    )
    # Only a shell can be asked for a command's end. One that the agent has been told of must not
    # cut short a wait for something else.
    has_other_aim = bool(call.pattern or call.listening)
    groups: dict[bool, dict[str, int]] = {}
    for session in sessions:
        command_done = session.shell and (
            not has_other_aim or context.shells.has_untold_command(session.id)
        )
        groups.setdefault(command_done, {})[session.id] = context.seen(session.id).position
    result = await _first(context, groups, until)
    if result.reason == Reason.REASON_COMMAND_DONE:
        context.shells.note_end(result)
    reply = await context.report(result)
    if result.reason == Reason.REASON_WAIT_EXPIRED and len(sessions) > 1:
        reply += Reply("No condition held in the other sessions either.")
    return reply


async def _first(
    context: ToolContext, groups: dict[bool, dict[str, int]], until: Until
) -> WaitResult:
    """Wait on each group of sessions at once. A group's key is its `command_done`."""
    tasks = [
        asyncio.create_task(context.wait(positions, replace(until, command_done=command_done)))
        for command_done, positions in groups.items()
    ]
    try:
        for finished in asyncio.as_completed(tasks):
            if (result := await finished).reason != Reason.REASON_WAIT_EXPIRED:
                return result
        return tasks[0].result()
    finally:
        for task in tasks:
            task.cancel()


def _is_spent(context: ToolContext, call: arguments.Wait, session: Session) -> bool:
    """Whether waiting on a session could only repeat what the agent has been told."""
    seen = context.seen(session.id)
    if session.HasField("exit"):
        return seen.exit
    was_at_prompt = bool(seen.commands) or result_text.PROMPT_HINT in seen.hints
    is_at_prompt = was_at_prompt and not context.shells.has_untold_command(session.id)
    return is_at_prompt and not (call.pattern or call.listening)
