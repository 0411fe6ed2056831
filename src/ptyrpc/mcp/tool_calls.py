"""Running one tool call for a host: with progress, with word of an approval, and safe to cancel."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from time import monotonic
from typing import Any

from ptyrpc.client import HeldCall, PtyrpcError
from ptyrpc.client.held import approval_id, describe_held, until_held
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.context import ToolContext, connections_of
from ptyrpc.mcp.conversation import Conversation, Detached
from ptyrpc.mcp.replies import OpenCall, Reply, ToolError
from ptyrpc.mcp.tools import TOOLS
from ptyrpc.tasks import first_of
from ptyrpc.text import quoted, visible

# Sends the host a progress notification: the seconds so far, and a message.
Progress = Callable[[float, str], Awaitable[None]]

_PROGRESS_SECONDS = 3.0
# Few hosts show progress messages, so a call that stays held this long returns and says why.
_APPROVAL_SECONDS = 5.0
# However short its own wait, a call waits this long for its turn in a shell.
_LEAST_TURN_SECONDS = 5.0


class ToolCall:
    def __init__(self, conversation: Conversation, progress: Progress) -> None:
        self._conversation = conversation
        self._progress = progress
        self._call = OpenCall()

    async def run(self, name: str, given: dict[str, Any]) -> Reply:
        """Return the tool's result, or its error as a result."""
        if name not in TOOLS:
            return Reply(f"There is no tool {quoted(name)}.", is_error=True)
        try:
            parsed = TOOLS[name].arguments.parse(given)
        except ToolError as error:
            return Reply(str(error), is_error=True)

        # The gRPC calls run in tasks of their own. grpc.aio turns a cancellation into a bare
        # CancelledError, which the MCP library would take for a failure of the whole server.
        work = asyncio.create_task(self._attempt(name, parsed))
        held = asyncio.create_task(self._until_held_for_long(parsed))
        connection = asyncio.create_task(self._keep_alive())
        tasks: set[asyncio.Task[Any]] = {work, held, connection}
        with self._conversation.opening(self._call):
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                call = held.result() if held.done() and not work.done() else None
                if call and (notice := self._detach(work, parsed, call)):
                    tasks.remove(work)
                    return Reply(notice)
                await asyncio.wait([work, connection], return_when=asyncio.FIRST_COMPLETED)
                return work.result() if work.done() else connection.result()
            finally:
                for task in tasks:
                    task.cancel()

    async def _attempt(self, name: str, parsed: arguments.Arguments) -> Reply:
        conversation = self._conversation
        try:
            # The turn is taken before anything else is awaited, so that calls keep their order.
            async with self._turn(parsed):
                await conversation.backend.revive()
                info = await conversation.client.server_info()
                return await TOOLS[name].run(ToolContext(conversation, self._call, info), parsed)
        except PtyrpcError as error:
            return Reply(result_text.refusal(error), is_error=True)
        except (ToolError, ConnectionError) as error:
            return Reply(visible(str(error)), is_error=True)

    def _turn(self, parsed: arguments.Arguments) -> AbstractAsyncContextManager[None]:
        if not isinstance(parsed, arguments.Run):
            return nullcontext()
        seconds = max(parsed.wait_seconds, _LEAST_TURN_SECONDS)
        return self._conversation.shells.turn(parsed.id, self._call, seconds)

    def _detach(
        self, work: asyncio.Task[Reply], parsed: arguments.Arguments, held: HeldCall
    ) -> str:
        """Let a held call go on in the background. Return its notice, or "" if it cannot."""
        conversation, notice = self._conversation, self._notice(held)
        if not conversation.detach(held.session_id, Detached(work, notice)):
            return ""
        self._call.held_id = held.session_id
        conversation.follow_holds(held.session_id, self._later_notices(parsed, held))
        return notice

    async def _later_notices(
        self, parsed: arguments.Arguments, held: HeldCall
    ) -> AsyncIterator[str]:
        """Yield a notice each time that the call is held under a new id.

        That happens to a script once its shell is approved, and to any call at a server's restart.
        """
        while True:
            held = await self._until_held(parsed, known=[approval_id(held)])
            yield self._notice(held)

    async def _until_held_for_long(self, parsed: arguments.Arguments) -> HeldCall | None:
        """Return the held call once an approver has had time to answer, or None if it cannot be."""
        if parsed.read_only:
            return None
        await self._say(self._describe(await self._until_held(parsed)))
        await asyncio.sleep(_APPROVAL_SECONDS)
        return await self._until_held(parsed)

    async def _until_held(
        self, parsed: arguments.Arguments, known: Collection[str] = ()
    ) -> HeldCall:
        # Kill has no request id, and the session of a Spawn has no id yet.
        request_ids = ["" if isinstance(parsed, arguments.Kill) else self._call.request_id]
        if isinstance(parsed, arguments.Run) and not parsed.id:
            request_ids.append(self._call.shell_request_id)
        client, session_id = self._conversation.client, getattr(parsed, "id", "")
        waits = (until_held(client, each, session_id, known=known) for each in request_ids)
        return await first_of(*waits)

    async def _keep_alive(self) -> Reply:
        """Keep the host from giving up on a long call, and restart a server that dies in it.

        Return only if the call's command stays unable to connect until an approver has answered.
        """
        earlier = None
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            held = await self._untold_connection()
            if held and held == earlier:
                return result_text.held_connection(held, self._describe(held))
            await self._say(self._describe(held) if held else "Still waiting.")
            earlier = held
            with suppress(ConnectionError):
                await self._conversation.backend.revive()

    async def _untold_connection(self) -> HeldCall | None:
        conversation, call = self._conversation, self._call
        if not call.session_ids:
            return None
        try:
            async with asyncio.timeout(_PROGRESS_SECONDS / 3):
                held_calls = (await conversation.client.server_info()).held_calls
        except (PtyrpcError, TimeoutError):
            return None
        if any(held.request_id == call.request_id for held in held_calls):
            return None  # The call itself has yet to be approved, and must not be given up.
        return next(
            (
                held
                for held in connections_of(held_calls, call.session_ids)
                if held.ask_id not in conversation.inbox.seen(held.session_id).hints
            ),
            None,
        )

    def _notice(self, call: HeldCall) -> str:
        return result_text.held(call.session_id, self._describe(call))

    def _describe(self, call: HeldCall) -> str:
        return describe_held(call, self._conversation.client)

    async def _say(self, message: str) -> None:
        await self._progress(monotonic() - self._call.began, message)
