"""What each tool does. `arguments.py` has what agents are told about them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ptyrpc import limits
from ptyrpc.client import Mode, NotFoundError, Outcome, Reason, Until, WaitResult
from ptyrpc.client.caller import CurrentDirectoryError, outdated_warning
from ptyrpc.client.descriptions import evicted_of, text_of
from ptyrpc.client.long_lines import async_excerpts
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.conversation import Conversation
from ptyrpc.mcp.pasting import plan_input
from ptyrpc.mcp.replies import Reply, Seen, ToolError, exits_of
from ptyrpc.mcp.result_text import joined, note
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse

_BRIEF_SECONDS = 3.0
_EARLIER_TEXT_BYTES = 2 * limits.KIB
# A match that is far along its line costs one more Read, so a page fetches at most this many.
_FAR_MATCHES = 100
# The key in `Reply.shows` for hints that are about the server, and not about one session.
_SERVER = ""


class Tools:
    """The tools, for one call in one conversation. `info` describes the server as it is now."""

    def __init__(
        self, conversation: Conversation, info: GetServerInfoResponse, request_id: str
    ) -> None:
        self._conversation = conversation
        self._client = conversation.client
        self._seen = conversation.inbox.seen
        self._info = info
        self._request_id = request_id

    async def spawn(self, call: arguments.Spawn) -> Reply:
        backend = self._conversation.backend
        try:
            from_caller = backend.caller.spawn_arguments(self._info.features, call.workdir)
        except CurrentDirectoryError as error:
            raise ToolError(str(error)) from None
        started = await self._client.spawn(
            call.command,
            *(call.args or ()),
            description=call.description,
            title=call.title,
            env={**backend.env, **(call.env or {})},
            mode=Mode.MODE_PIPES if call.pipes else Mode.MODE_PTY,
            rows=0 if call.pipes else call.rows,
            columns=0 if call.pipes else call.columns,
            timeout=call.timeout_seconds,
            notify_on_exit=True,
            wait=self._until(call),
            request_id=self._request_id,
            **from_caller,
        )
        reply = self._report(started.result)
        outdated = outdated_warning(self._info, self._client.address)
        hints = frozenset([f"Tell the user that {outdated}."] if outdated else [])
        untold = hints - self._seen(_SERVER).hints
        text = joined(reply.text, note(evicted_of(started.evicted)), *untold)
        return Reply(text, {**reply.shows, _SERVER: Seen(hints=hints)})

    async def write(self, call: arguments.Write) -> Reply:
        if not (call.text or call.keys):
            raise ToolError("Give text or keys. To wait without typing, use pty_wait.")
        if call.id in self._conversation.detached:
            raise ToolError(
                f"Nothing was typed, because an earlier call on {call.id} has not finished. It was "
                "held for approval. pty_wait waits for it."
            )
        text, keys, paste = await plan_input(
            self._client, call.id, call.text, call.keys or [], call.paste
        )
        # A write's wait covers only the output after the write. So first fetch the output that has
        # arrived since the agent's last result.
        budget = call.max_text_bytes
        earlier = await self._so_far(
            call.id, self._seen(call.id).position, min(budget, _EARLIER_TEXT_BYTES)
        )
        written = await self._client.write(
            call.id,
            text,
            keys=keys,
            paste=paste,
            wait=self._until(call),
            request_id=self._request_id,
        )
        result = written.result
        if written.position > earlier.position:
            # More output came before the input went in, as it does while a call is held.
            everything = await self._so_far(call.id, earlier.position, budget)
            everything.reason, everything.line = result.reason, result.line
            everything.secret = result.secret
            result = everything
        reply = self._report(result)
        if unseen := result_text.fenced(_text_before(earlier, result)):
            return replace(reply, text=f"Before your input:\n{unseen}\n{reply.text}")
        return reply

    async def wait(self, call: arguments.Wait) -> Reply:
        if detached := self._conversation.detached.get(call.id):
            await asyncio.wait([detached.task], timeout=call.wait_seconds)
            if not detached.task.done():
                return Reply(detached.notice)
        for news in self._conversation.pending_news():
            if (news.session_id, news.kind) == (call.id, "outcome"):
                return news.reply
        until = replace(self._until(call), idle=call.idle_seconds)
        return self._report(await self._wait(call.id, until, self._seen(call.id).position))

    async def watch(self, call: arguments.Watch) -> Reply:
        position = self._seen(call.id).position
        # This wait checks the id and the pattern, so that a mistake is reported now.
        until = self._condition(pattern=call.pattern, timeout=0, max_text_bytes=_EARLIER_TEXT_BYTES)
        result = await self._wait(call.id, until, position)
        if result.reason != Reason.REASON_WAIT_EXPIRED:
            reply = self._report(result)
            return replace(reply, text=f"No watch is needed.\n{reply.text}")
        self._conversation.watch(call.id, call.pattern, position)
        return Reply(f"{call.id}: watching. You will be told of the first match, or of its end.")

    async def read(self, call: arguments.Read) -> Reply:
        page = await self._client.read(call.id, **call.model_dump(exclude={"id", "max_text_bytes"}))
        excerpts = await async_excerpts(
            self._client,
            call.id,
            page.lines,
            column=call.column,
            width=call.max_text_bytes,
            most_reads=_FAR_MATCHES,
        )
        return result_text.page(call, page, excerpts, self._seen(call.id))

    async def screen(self, call: arguments.Screen) -> Reply:
        shown = await self._client.screen(call.id)
        return Reply(result_text.screen(call.id, shown, call.max_text_bytes))

    async def list_sessions(self, call: arguments.List) -> Reply:
        return result_text.listing(await self._client.list(), self._seen)

    async def kill(self, call: arguments.Kill) -> Reply:
        if detached := self._conversation.detached.get(call.id):
            detached.task.cancel()
        try:
            killed = await self._client.kill(call.id, cleanup=call.cleanup)
        except NotFoundError:
            if not detached:
                raise
            return Reply(f"{call.id}: the held call is withdrawn, and nothing was started.")
        session, survivors = killed.session, ", ".join(map(str, killed.session.exit.survivors))
        text = joined(
            result_text.summary(session) if session.HasField("exit") else f"{call.id}: ended",
            "It had already ended." if killed.outcome != Outcome.OUTCOME_KILLED else "",
            result_text.untold_leftovers(session, self._seen(call.id)),
            f"These processes would not die: {survivors}." if survivors else "",
            "Its output is deleted." if call.cleanup else "pty_read still has its output.",
        )
        return Reply(text, exits_of([session]))

    def _until(self, call: arguments.Spawn | arguments.Write | arguments.Wait) -> Until:
        brief = call.wait_seconds is None and not call.pattern
        return self._condition(
            pattern=call.pattern,
            # Many development servers read keys before they are ready. So by default, waiting for
            # input does not end a wait that has a pattern.
            input_wanted=not call.pattern if call.input_wanted is None else call.input_wanted,
            timeout=_BRIEF_SECONDS if brief else call.wait_seconds,
            max_text_bytes=call.max_text_bytes,
        )

    def _condition(self, **conditions: Any) -> Until:
        return Until(rendered="rendered" in self._info.features, **conditions)

    async def _so_far(self, session_id: str, position: int, budget: int) -> WaitResult:
        until = self._condition(timeout=0, max_text_bytes=budget)
        return await self._wait(session_id, until, position)

    async def _wait(self, session_id: str, until: Until, position: int) -> WaitResult:
        result = await self._client.wait(session_id, until, position=position)
        # Rendered text starts with the whole of a row, which the agent has seen if nothing is new.
        if result.position == position and not result.alternate:
            result.text = ""
        return result

    def _report(self, result: WaitResult) -> Reply:
        return result_text.wait_result(result, self._seen(result.session.id))


def _text_before(earlier: WaitResult, result: WaitResult) -> str:
    """Return the text of `earlier`, without what the following `result` shows again."""
    if earlier.alternate:
        return ""
    finished, _, last_row = text_of(earlier).rpartition("\n")
    return finished if result.text.startswith(last_row.rstrip()) else text_of(earlier)


class Tool(NamedTuple):
    arguments: type[arguments.Arguments]
    run: Callable[[Tools, Any], Awaitable[Reply]]


TOOLS = {
    "pty_spawn": Tool(arguments.Spawn, Tools.spawn),
    "pty_write": Tool(arguments.Write, Tools.write),
    "pty_kill": Tool(arguments.Kill, Tools.kill),
    "pty_wait": Tool(arguments.Wait, Tools.wait),
    "pty_watch": Tool(arguments.Watch, Tools.watch),
    "pty_read": Tool(arguments.Read, Tools.read),
    "pty_screen": Tool(arguments.Screen, Tools.screen),
    "pty_list": Tool(arguments.List, Tools.list_sessions),
}
