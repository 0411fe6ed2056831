"""What `pty_run` does."""

from dataclasses import replace
from time import monotonic

from ptyrpc.client import (
    ErrorReason,
    NotFoundError,
    PtyrpcError,
    Reason,
    Session,
    Until,
    WaitResult,
)
from ptyrpc.client.descriptions import text_of
from ptyrpc.limits import DESCRIPTION_CHARACTERS
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.context import EARLIER_TEXT_BYTES, ToolContext
from ptyrpc.mcp.replies import Reply, ToolError
from ptyrpc.mcp.shells import starts_job
from ptyrpc.text import quoted, visible
from ptyrpc.v1.pty_service_pb2 import SpawnResponse

# A call that has spent its time in the queue still gives a quick command this long to end.
_LEAST_SECONDS = 1.0
_LOST = "Your last shell has ended, and its variables and jobs with it."
_DESCRIPTION = "The shell in which an agent runs its commands"


async def run(context: ToolContext, call: arguments.Run) -> Reply:
    """Run a script. The call has its shell's turn."""
    own_id = context.shells.own_id
    if (call.id or own_id) in context.conversation.detached:
        raise ToolError(
            f"Nothing was run, because an earlier call on {call.id or own_id} was held for "
            "approval. pty_wait waits for it."
        )
    earlier = await (_unseen(context, call.id) if call.id else _unseen_of_own_shell(context))
    if earlier:
        return _after(
            earlier, await _run_by_profile(context, call, earlier.session, earlier.position)
        )
    if (profile := context.conversation.backend.sandbox) and call.sandbox not in ("", profile):
        return await _run_alone(context, call)

    is_replacement = bool(own_id or context.shells.workdir)
    started = await _start_own_shell(context)
    reply = await _run_by_profile(context, call, started.session, 0)
    if is_replacement:
        reply += Reply(f"{_LOST} This is a new one, started in {visible(started.session.workdir)}.")
    return context.with_spawn_notes(reply, started)


async def _start_own_shell(context: ToolContext) -> SpawnResponse:
    shells = context.shells
    try:
        started = await context.spawn(
            shell=True,
            title="shell",
            description=_DESCRIPTION,
            workdir=shells.workdir,
            request_id=context.call.shell_request_id,
        )
    except PtyrpcError as error:
        if not shells.workdir:
            raise
        shells.workdir = ""  # It may have been removed, which must not fail every later call.
        raise ToolError(
            f"Nothing was run: {result_text.refusal(error)} {_LOST} The next call starts a new one "
            "in the project's directory."
        ) from None
    shells.adopt(started.session.id)
    return started


async def _run_by_profile(
    context: ToolContext, call: arguments.Run, shell: Session, position: int
) -> Reply:
    """Run a script in this shell, unless the call asks for a profile that the shell lacks."""
    if call.sandbox in ("", shell.sandbox or "none"):
        context.require_confined(shell)
        return await _run_in(context, call, shell, position)
    if call.id:
        raise ToolError(
            f"A shell's sandbox cannot change. To use {quoted(call.sandbox)}, give no id."
        )
    return await _run_alone(context, call)


async def _unseen_of_own_shell(context: ToolContext) -> WaitResult | None:
    """Return the unseen output of the conversation's shell, or None if a new one is needed."""
    shells = context.shells
    if not shells.own_id:
        return None
    if context.seen(shells.own_id).exit:
        # An agent that knows of the end expects a fresh start. Any other relies on the directory.
        shells.workdir = ""
        return None
    try:
        earlier = await _unseen(context, shells.own_id)
    except NotFoundError:
        return None
    return None if earlier.session.HasField("exit") else earlier


async def _unseen(context: ToolContext, session_id: str) -> WaitResult:
    """Return what a shell has printed since the agent's last result or notice."""
    position = context.seen(session_id).position
    earlier = await context.so_far(session_id, position, EARLIER_TEXT_BYTES, command_done=True)
    if earlier.reason != Reason.REASON_COMMAND_DONE:
        return earlier
    if context.shells.has_untold_command(session_id):
        # That command's notice has the end of its output. A command that a person typed has none.
        context.shells.note_end(earlier)
        position = earlier.position
    return await context.so_far(session_id, position, EARLIER_TEXT_BYTES)


async def _run_in(
    context: ToolContext, call: arguments.Run, shell: Session, position: int
) -> Reply:
    session_id = shell.id
    context.call.session_ids.add(session_id)
    try:
        with context.shells.sending(session_id, position, call.script) as sending:
            sending.result = await context.client.run(
                session_id,
                call.script,
                wait=_until(context, call),
                request_id=context.call.request_id,
            )
    except PtyrpcError as error:
        if error.reason == ErrorReason.SESSION_CONTROLLED:
            return context.handovers.refused(shell, error, "run")
        if error.reason != ErrorReason.SHELL_BUSY:
            return Reply(result_text.refusal(error), is_error=True)
        running = await context.so_far(session_id, position, 1, command_done=True)
        busy = Reply(result_text.busy(session_id, running.command.script), is_error=True)
        return await context.handovers.add_advice(busy, session_id)
    reply = await context.report(result := sending.result)
    has_succeeded = result.reason == Reason.REASON_COMMAND_DONE and not result.command.exit_code
    if has_succeeded and (call.listening or call.pattern) and starts_job(call.script):
        aim = "listening" if call.listening else "the pattern"
        reply += Reply(f"To wait for its background job, use pty_wait with {aim}.")
    return reply


async def _run_alone(context: ToolContext, call: arguments.Run) -> Reply:
    """Run a script under another profile, in a shell that ends with it.

    A shell that stayed would let one approval cover every later command.
    """
    try:
        started = await context.spawn(
            "bash",
            *("-c", call.script),
            description=call.script[:DESCRIPTION_CHARACTERS],
            workdir=context.shells.workdir,
            sandbox=call.sandbox,
            request_id=context.call.request_id,
        )
    except PtyrpcError as error:
        if error.reason != ErrorReason.BAD_WORKDIR or not context.shells.workdir:
            raise
        raise ToolError(
            f"Nothing was run, because your shell's directory, {context.shells.workdir}, cannot be "
            "used under that profile. A sandbox has its own /tmp. First cd to another directory."
        ) from None
    context.call.session_ids.add(started.session.id)
    result = await context.wait({started.session.id: 0}, _until(context, call))
    return context.with_spawn_notes(await context.report(result), started)


def _until(context: ToolContext, call: arguments.Run) -> Until:
    left = call.wait_seconds - (monotonic() - context.call.began)
    return context.until(
        call.pattern,
        call.listening,
        call.input_wanted,
        timeout=max(left, min(call.wait_seconds, _LEAST_SECONDS)),
        max_text_bytes=call.max_text_bytes,
    )


def _after(earlier: WaitResult, reply: Reply) -> Reply:
    """Put what background jobs have printed between two commands before a command's result."""
    # An unfinished last row is the prompt.
    unseen = result_text.fenced(text_of(earlier).rpartition("\n")[0])
    if earlier.session.id not in reply.shows or earlier.alternate or not unseen:
        return reply
    return replace(reply, text=f"Before your command:\n{unseen}\n{reply.text}")
