"""Serving one MCP connection on stdio, and closing its owner when the connection ends."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from ptyrpc import __version__
from ptyrpc.client import AsyncClient, PtyrpcError
from ptyrpc.mcp.inbox import Inbox
from ptyrpc.mcp.tools import INSTRUCTIONS, Tools

_Tool = Callable[..., Awaitable[str]]

_CLOSING_RETRY_SECONDS = 3.0


async def serve_stdio(client: AsyncClient, close_owner: bool, warn: Callable[[str], None]) -> None:
    """Serve the tools until stdin ends or a termination signal arrives.

    With `close_owner`, the owner's sessions are then ended and removed. If that fails, `warn` is
    called with a message for the user.
    """
    inbox = Inbox(client)
    tools = Tools(client, inbox)
    server: MCPServer[None] = MCPServer(
        "ptyrpc", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    mutating: list[_Tool] = [tools.pty_spawn, tools.pty_write, tools.pty_kill]
    read_only: list[_Tool] = [tools.pty_wait, tools.pty_read, tools.pty_screen, tools.pty_list]
    for tool in mutating + read_only:
        server.add_tool(
            inbox.wrap_tool(tool),
            description=" ".join((tool.__doc__ or "").split()),
            annotations=ToolAnnotations(read_only_hint=tool in read_only),
            structured_output=False,
        )

    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, signals.put_nowait, number)
    serving = asyncio.create_task(server.run_stdio_async())
    signalled = asyncio.create_task(signals.get())
    collecting = asyncio.create_task(inbox.collect())
    await asyncio.wait([serving, signalled], return_when=asyncio.FIRST_COMPLETED)
    collecting.cancel()
    if close_owner:
        await _close_owner(client, warn)
    if not serving.done():
        # The thread that reads stdin cannot be cancelled, and an orderly exit would wait for it.
        os._exit(128 + signalled.result())
    try:
        serving.result()
    except* BrokenPipeError:
        pass  # The host disconnected before a call was answered.


async def _close_owner(client: AsyncClient, warn: Callable[[str], None]) -> None:
    client.retry_for = _CLOSING_RETRY_SECONDS
    try:
        await client.close_owner()
    except PtyrpcError as error:
        warn(f"the sessions of owner {client.owner} could not be ended: {error}")
