"""Delivering exit notices to an agent as part of its tool results."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec

from mcp.server.mcpserver.exceptions import ToolError

from ptyrpc.client import AsyncClient, ExitEvent, PtyrpcError, Session, UnavailableError
from ptyrpc.mcp import result_text

P = ParamSpec("P")

_NOTICES_PER_RESULT = 3
_RETRY_SECONDS = 1.0
_ACKNOWLEDGE_SECONDS = 2.0


class Inbox:
    """Holds exit notices until a tool result can carry them, and reports each exit only once."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._waiting: dict[str, ExitEvent] = {}
        self._reported: set[str] = set()
        self._unacknowledged: set[str] = set()

    async def collect(self) -> None:
        """Receive the owner's exit notices until cancelled, retrying after any failure."""
        while True:
            with suppress(PtyrpcError):
                async for notice in self._client.notices():
                    if notice.session.id not in self._reported:
                        self._waiting[notice.session.id] = notice
            await asyncio.sleep(_RETRY_SECONDS)

    def mark_reported(self, *sessions: Session) -> None:
        """Record that a result shows these sessions, so those that have ended need no notice."""
        for session in sessions:
            if session.HasField("exit") and session.id not in self._reported:
                self._reported.add(session.id)
                self._unacknowledged.add(session.id)
                self._waiting.pop(session.id, None)

    def wrap_tool(self, tool: Callable[P, Awaitable[str]]) -> Callable[P, Awaitable[str]]:
        """Return a version of `tool` that appends waiting notices to its results and its errors."""

        @wraps(tool)
        async def with_notices(*args: P.args, **kwargs: P.kwargs) -> str:
            try:
                text = await tool(*args, **kwargs)
            except UnavailableError as error:
                raise ToolError(result_text.refusal(error)) from None
            except PtyrpcError as error:
                raise ToolError(await self._append_notices(result_text.refusal(error))) from None
            return await self._append_notices(text)

        return with_notices

    async def _append_notices(self, text: str) -> str:
        notices = list(self._waiting.values())[:_NOTICES_PER_RESULT]
        self.mark_reported(*(notice.session for notice in notices))
        ids = set(self._unacknowledged)
        try:
            with suppress(PtyrpcError, TimeoutError):
                async with asyncio.timeout(_ACKNOWLEDGE_SECONDS):
                    await self._client.acknowledge(*ids)
                self._unacknowledged -= ids
        # The agent will never get this result, so keep its notices for the next one.
        except asyncio.CancelledError:
            for notice in notices:
                self._reported.discard(notice.session.id)
                self._waiting[notice.session.id] = notice
            raise
        return "\n\n".join([text, *map(result_text.notice, notices)])
