"""Running one tool call for a host: with progress, with word of an approval, and safe to cancel."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from ptyrpc.client import HeldCall, PtyrpcError
from ptyrpc.client.held import describe_held, until_held
from ptyrpc.mcp import arguments, result_text
from ptyrpc.mcp.conversation import Conversation, Detached
from ptyrpc.mcp.replies import Reply, ToolError
from ptyrpc.mcp.tools import TOOLS, Tools
from ptyrpc.text import quoted, visible

# Sends the host a progress notification: the seconds so far, and a message.
Progress = Callable[[float, str], Awaitable[None]]

_PROGRESS_SECONDS = 3.0
# Few hosts show progress messages, so a call that stays held this long returns and says why.
_APPROVAL_SECONDS = 5.0


class ToolCall:
    def __init__(self, conversation: Conversation, progress: Progress) -> None:
        self._conversation = conversation
        self._progress = progress
        self._began = monotonic()
        self._request_id = secrets.token_hex(16)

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
        tasks = {work, held, asyncio.create_task(self._keep_alive())}
        self._conversation.open_calls += 1
        try:
            await asyncio.wait([work, held], return_when=asyncio.FIRST_COMPLETED)
            if not work.done() and (call := held.result()):
                notice = result_text.held(call.session_id, self._describe(call))
                if self._conversation.detach(call.session_id, Detached(work, notice)):
                    tasks.remove(work)
                    return Reply(notice)
            await asyncio.wait([work])
            return work.result()
        finally:
            self._conversation.open_calls -= 1
            for task in tasks:
                task.cancel()

    async def _attempt(self, name: str, parsed: arguments.Arguments) -> Reply:
        conversation = self._conversation
        try:
            await conversation.backend.revive()
            info = await conversation.client.server_info()
            return await TOOLS[name].run(Tools(conversation, info, self._request_id), parsed)
        except PtyrpcError as error:
            return Reply(result_text.refusal(error), is_error=True)
        except (ToolError, ConnectionError) as error:
            return Reply(visible(str(error)), is_error=True)

    async def _until_held_for_long(self, parsed: arguments.Arguments) -> HeldCall | None:
        """Return the held call once an approver has had time to answer, or None if it cannot be."""
        if parsed.read_only:
            return None
        client = self._conversation.client
        # Kill has no request id, and the session of a Spawn has no id yet.
        request_id = "" if isinstance(parsed, arguments.Kill) else self._request_id
        session_id = getattr(parsed, "id", "")
        await self._say(self._describe(await until_held(client, request_id, session_id)))
        await asyncio.sleep(_APPROVAL_SECONDS)
        return await until_held(client, request_id, session_id)

    async def _keep_alive(self) -> None:
        """Keep the host from giving up on a long call, and restart a server that dies in it."""
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            await self._say("Still waiting.")
            with suppress(ConnectionError):
                await self._conversation.backend.revive()

    def _describe(self, call: HeldCall) -> str:
        return describe_held(call, self._conversation.client)

    async def _say(self, message: str) -> None:
        await self._progress(monotonic() - self._began, message)
