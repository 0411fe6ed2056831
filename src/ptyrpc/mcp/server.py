"""Serving one MCP connection on stdio: the tools, and the requests for a host's plugin."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ptyrpc import __version__
from ptyrpc.client import PtyrpcError
from ptyrpc.mcp import news_text
from ptyrpc.mcp.arguments import INSTRUCTIONS, SANDBOX_INSTRUCTIONS
from ptyrpc.mcp.backend import Backend
from ptyrpc.mcp.conversations import Conversations
from ptyrpc.mcp.replies import ToolError
from ptyrpc.mcp.tool_calls import ToolCall
from ptyrpc.mcp.tools import TOOLS
from ptyrpc.text import quoted

_Context = ServerRequestContext[Any]

_CONVERSATION_KEY = "ptyrpc/conversation"
_NEWS_PER_RESULT = 3


class _ConversationParams(types.RequestParams):
    conversation: str


async def serve_stdio(
    backend: Backend, owner: str, temporary: bool, warn: Callable[[str], None]
) -> None:
    """Serve the tools until stdin ends or a termination signal arrives.

    The sessions of a `temporary` owner are then ended. If that fails, `warn` is called with a
    message for the user.
    """
    conversations = Conversations(backend, owner, temporary, warn)
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, signals.put_nowait, number)
    instructions = INSTRUCTIONS
    if backend.sandbox not in ("", "none"):
        instructions += SANDBOX_INSTRUCTIONS.format(quoted(backend.sandbox))
    serving = asyncio.create_task(_Handlers(conversations).serve(instructions))
    signalled = asyncio.create_task(signals.get())
    await asyncio.wait([serving, signalled], return_when=asyncio.FIRST_COMPLETED)
    await conversations.close_all()
    if not serving.done():
        # The thread that reads stdin cannot be cancelled, and an orderly exit would wait for it.
        os._exit(128 + signalled.result())
    try:
        serving.result()
    except* BrokenPipeError:
        pass  # The host disconnected before a call was answered.


class _Handlers:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations

    async def serve(self, instructions: str) -> None:
        server: Server[Any] = Server(
            "ptyrpc",
            version=__version__,
            instructions=instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._on_cancelled
        )
        server.add_request_handler("ptyrpc/wait_for_news", types.RequestParams, self._wait_for_news)
        for method, handler in {
            "ptyrpc/take_news": self._take_news,
            "ptyrpc/digest": self._digest,
            "ptyrpc/close_conversation": self._close_conversation,
        }.items():
            server.add_request_handler(method, _ConversationParams, _for_plugin(handler))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, context: _Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=" ".join((tool.arguments.__doc__ or "").split()),
                    input_schema=tool.arguments.input_schema(),
                    annotations=types.ToolAnnotations(read_only_hint=tool.arguments.read_only),
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def _call_tool(
        self, context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def progress(seconds: float, message: str) -> None:
            await context.session.report_progress(seconds, message=message)

        try:
            conversation = self._conversations.get((context.meta or {}).get(_CONVERSATION_KEY))
        except ToolError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        reply = await ToolCall(conversation, progress).run(params.name, params.arguments or {})
        # Nothing is awaited from here on, so a call that is cancelled delivers nothing.
        news = conversation.pending_news(beside=reply)[:_NEWS_PER_RESULT]
        replies = [reply, *(piece.reply for piece in news)]
        conversation.inbox.deliver(context.request_id, replies)
        text = "\n\n".join(each.text for each in replies)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)], is_error=reply.is_error
        )

    async def _on_cancelled(
        self, context: _Context, params: types.CancelledNotificationParams
    ) -> None:
        for conversation in self._conversations.all():
            conversation.inbox.cancel(params.request_id)

    async def _wait_for_news(self, context: _Context, params: object) -> dict[str, Any]:
        return {"conversations": await self._conversations.wait_for_news()}

    async def _take_news(self, context: _Context, name: str) -> dict[str, Any]:
        if not (conversation := self._conversations.find(name)):
            return {"text": ""}
        replies = [piece.reply for piece in conversation.pending_news()]
        conversation.inbox.deliver(context.request_id, replies)
        return {"text": news_text.backlog(replies)}

    async def _digest(self, context: _Context, name: str) -> dict[str, Any]:
        if not (conversation := self._conversations.find(name)):
            return {"text": ""}
        await conversation.backend.revive()
        return {"text": news_text.digest(await conversation.client.list(), conversation.watches)}

    async def _close_conversation(self, context: _Context, name: str) -> dict[str, Any]:
        await self._conversations.close(name)
        return {}


def _for_plugin(
    handler: Callable[[_Context, str], Coroutine[Any, Any, dict[str, Any]]],
) -> Callable[[_Context, _ConversationParams], Awaitable[dict[str, Any]]]:
    """Adapt the handler of a request that names a conversation, and convert its errors."""

    async def handle(context: _Context, params: _ConversationParams) -> dict[str, Any]:
        try:
            # As in `ToolCall.run`, gRPC must not be cancelled in the MCP library's own task.
            return await asyncio.shield(handler(context, params.conversation))
        except ToolError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        except (PtyrpcError, ConnectionError) as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    return handle
