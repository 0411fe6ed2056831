"""The table of tools, and what the simpler ones do. `arguments.py` has what agents are told."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ptyrpc import limits
from ptyrpc.client import (
    ErrorReason,
    Mode,
    NotFoundError,
    Outcome,
    PtyrpcError,
    Reason,
    Until,
    WaitResult,
)
from ptyrpc.client.descriptions import text_of
from ptyrpc.client.long_lines import async_excerpts
from ptyrpc.mcp import arguments, result_text, run_tool, wait_tool
from ptyrpc.mcp.context import EARLIER_TEXT_BYTES, ToolContext
from ptyrpc.mcp.pasting import plan_input
from ptyrpc.mcp.replies import Reply, ToolError, exits_of

_BRIEF_SECONDS = 3.0
# A match that is far along its line costs one more Read, so a page fetches at most this many.
_FAR_MATCHES = 100


async def spawn(context: ToolContext, call: arguments.Spawn) -> Reply:
    until, seconds = _until(context, call, call.listening)
    started = await context.spawn(
        call.command,
        *(call.args or ()),
        description=call.description,
        title=call.title,
        workdir=call.workdir,
        env=call.env,
        sandbox=call.sandbox,
        shell=call.shell,
        mode=Mode.MODE_PIPES if call.pipes else Mode.MODE_PTY,
        rows=0 if call.pipes else call.rows,
        columns=0 if call.pipes else call.columns,
        timeout=call.timeout_seconds,
        wait=replace(until, timeout=min(seconds, _BRIEF_SECONDS)),
        request_id=context.call.request_id,
    )
    result = started.result
    if result.reason == Reason.REASON_WAIT_EXPIRED and seconds > _BRIEF_SECONDS:
        # A long wait is a call of its own, so that the id is known if a connection is held in it.
        context.call.session_ids.add(started.session.id)
        rest = replace(until, timeout=seconds - _BRIEF_SECONDS)
        result = await context.wait({started.session.id: 0}, rest)
    return context.with_spawn_notes(await context.report(result), started)


async def write(context: ToolContext, call: arguments.Write) -> Reply:
    if not (call.text or call.keys):
        raise ToolError("Give text or keys. To wait without typing, use pty_wait.")
    if call.id in context.conversation.detached:
        raise ToolError(
            f"Nothing was typed, because an earlier call on {call.id} has not finished. It was "
            "held for approval. pty_wait waits for it."
        )
    text, keys, paste = await plan_input(
        context.client, call.id, call.text, call.keys or [], call.paste
    )
    # A write's wait covers only the output after the write. So first fetch the output that has
    # arrived since the agent's last result.
    budget = call.max_text_bytes
    earlier = await context.so_far(
        call.id, context.seen(call.id).position, min(budget, EARLIER_TEXT_BYTES)
    )
    context.require_confined(earlier.session)
    context.call.session_ids.add(call.id)
    until = replace(_until(context, call)[0], command_done=earlier.session.shell)
    writing = context.client.write(
        call.id, text, keys=keys, paste=paste, wait=until, request_id=context.call.request_id
    )
    try:
        if earlier.session.shell:
            with context.shells.sending(call.id, earlier.position, text) as sending:
                written = await writing
                sending.result = written.result
        else:
            written = await writing
    except PtyrpcError as error:
        if error.reason != ErrorReason.SESSION_CONTROLLED:
            raise
        return context.handovers.refused(earlier.session, error, "typed")
    result = written.result
    if written.position > earlier.position:
        # More output came before the input went in, as it does while a call is held.
        is_done = result.reason == Reason.REASON_COMMAND_DONE
        everything = await context.so_far(call.id, earlier.position, budget, command_done=is_done)
        everything.reason, everything.line = result.reason, result.line
        everything.secret = result.secret
        everything.denials[:] = result.denials
        if result.HasField("command"):
            everything.command.CopyFrom(result.command)
        result = everything
    reply = await context.report(result)
    if unseen := result_text.fenced(_text_before(earlier, result)):
        return replace(reply, text=f"Before your input:\n{unseen}\n{reply.text}")
    return reply


async def watch(context: ToolContext, call: arguments.Watch) -> Reply:
    position = context.seen(call.id).position
    # This wait checks the id and the pattern, so that a mistake is reported now.
    result = await context.so_far(call.id, position, EARLIER_TEXT_BYTES, pattern=call.pattern)
    if result.reason != Reason.REASON_WAIT_EXPIRED:
        return Reply("No watch is needed.") + await context.report(result)
    context.conversation.watch(call.id, call.pattern, position)
    return Reply(
        f"{call.id}: watching. You will be told of the first match, or of the session's end."
    )


async def read(context: ToolContext, call: arguments.Read) -> Reply:
    page = await context.client.read(call.id, **call.model_dump(exclude={"id", "max_text_bytes"}))
    excerpts = await async_excerpts(
        context.client,
        call.id,
        page.lines,
        column=call.column,
        width=call.max_text_bytes,
        most_reads=_FAR_MATCHES,
    )
    reply = result_text.page(call, page, excerpts, context.seen(call.id))
    shows_last_line = bool(page.lines) and page.lines[-1].number == page.total_lines
    if shows_last_line and not page.session.HasField("exit"):
        return await context.handovers.add_advice(reply, call.id)
    return reply


async def screen(context: ToolContext, call: arguments.Screen) -> Reply:
    shown = await context.client.screen(call.id)
    reply = Reply(result_text.screen(call.id, shown, call.max_text_bytes))
    return await context.handovers.add_advice(reply, call.id)


async def list_sessions(context: ToolContext, call: arguments.List) -> Reply:
    return result_text.listing(await context.client.list(), context.seen)


async def kill(context: ToolContext, call: arguments.Kill) -> Reply:
    if detached := context.conversation.detached.get(call.id):
        detached.task.cancel()
    try:
        killed = await context.client.kill(call.id, cleanup=call.cleanup)
    except NotFoundError:
        if not detached:
            raise
        return Reply(f"{call.id}: the held call is withdrawn, and nothing was started.")
    session, survivors = killed.session, ", ".join(map(str, killed.session.exit.survivors))
    text = result_text.joined(
        result_text.summary(session) if session.HasField("exit") else f"{call.id}: ended",
        "It had already ended." if killed.outcome != Outcome.OUTCOME_KILLED else "",
        result_text.untold_leftovers(session, context.seen(call.id)),
        f"These processes could not be ended: {survivors}." if survivors else "",
        "Its output is deleted." if call.cleanup else "pty_read still has its output.",
    )
    return Reply(text, exits_of([session]))


def _until(
    context: ToolContext, call: arguments.Spawn | arguments.Write, listening: bool = False
) -> tuple[Until, float]:
    """Return the conditions of a spawn's or a write's wait, and how long that may last."""
    if (seconds := call.wait_seconds) is None:
        seconds = limits.DEFAULT_WAIT_SECONDS if call.pattern or listening else _BRIEF_SECONDS
    budget = call.max_text_bytes
    until = context.until(
        call.pattern, listening, call.input_wanted, timeout=seconds, max_text_bytes=budget
    )
    return until, seconds


def _text_before(earlier: WaitResult, result: WaitResult) -> str:
    """Return the text of `earlier`, without what the following `result` shows again."""
    if earlier.alternate:
        return ""
    finished, _, last_row = text_of(earlier).rpartition("\n")
    return finished if result.text.startswith(last_row.rstrip()) else text_of(earlier)


class Tool(NamedTuple):
    arguments: type[arguments.Arguments]
    run: Callable[[ToolContext, Any], Awaitable[Reply]]


TOOLS = {
    "pty_run": Tool(arguments.Run, run_tool.run),
    "pty_spawn": Tool(arguments.Spawn, spawn),
    "pty_write": Tool(arguments.Write, write),
    "pty_kill": Tool(arguments.Kill, kill),
    "pty_wait": Tool(arguments.Wait, wait_tool.wait),
    "pty_watch": Tool(arguments.Watch, watch),
    "pty_read": Tool(arguments.Read, read),
    "pty_screen": Tool(arguments.Screen, screen),
    "pty_list": Tool(arguments.List, list_sessions),
}
