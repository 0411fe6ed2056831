"""The conversations of one MCP connection.

A plain host has one. A host's plugin can name a conversation in each call, and each name then gets
an owner of its own.
"""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from ptyrpc.client import PtyrpcError
from ptyrpc.mcp.backend import Backend
from ptyrpc.mcp.conversation import Conversation
from ptyrpc.mcp.replies import ToolError
from ptyrpc.tasks import BackgroundTasks

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Each conversation holds one of the principal's streams. Beyond this many, idle ones are suspended.
_KEPT_CONNECTED = 16
# Jobs that end together are told in one message.
_GATHER_SECONDS = 0.25


class Conversations:
    def __init__(
        self, backend: Backend, owner: str, temporary: bool, warn: Callable[[str], None]
    ) -> None:
        self._backend = backend
        self._owner = owner
        self._temporary = temporary
        self._warn = warn
        self._tasks = BackgroundTasks()
        self._default = Conversation(backend, owner, temporary, on_news=lambda: None)
        # The least recently used comes first.
        self._named: dict[str, Conversation] = {}
        # Each name that has made a call, with its shell's directory when it was last suspended.
        self._used_names: dict[str, str] = {}
        self._with_news: set[str] = set()
        self._news_came = asyncio.Event()

    def get(self, name: object) -> Conversation:
        """Return the conversation with this name, or the default one if `name` is None."""
        if name is None:
            return self._default
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ToolError('A conversation\'s name is 1 to 64 letters, digits, ".", "_" or "-".')
        is_new = name not in self._named
        conversation = self._named[name] = self._open(name) if is_new else self._named.pop(name)
        if is_new:
            for older in self._surplus():
                self._tasks.start(self._suspend_if_idle(older))
        return conversation

    def all(self) -> list[Conversation]:
        return [self._default, *self._named.values()]

    def find(self, name: str) -> Conversation | None:
        """Return a conversation only if it has made a call, here or under a lasting owner."""
        return self.get(name) if name in self._used_names or not self._temporary else None

    async def wait_for_news(self) -> list[str]:
        """Return the names of the conversations that have had news since the last return."""
        await self._news_came.wait()
        await asyncio.sleep(_GATHER_SECONDS)
        names, self._with_news = self._with_news, set()
        self._news_came.clear()
        return sorted(names)

    async def close(self, name: str) -> None:
        """End a conversation's sessions."""
        if conversation := self.find(name):
            del self._named[name]
            del self._used_names[name]
            await conversation.close(end_sessions=True)

    async def close_all(self) -> None:
        await asyncio.gather(*map(self._close_or_warn, self.all()))

    def _open(self, name: str) -> Conversation:
        workdir = self._used_names.setdefault(name, "")
        on_news = partial(self._on_news, name)
        return Conversation(
            self._backend, f"{self._owner}.{name}", self._temporary, on_news, workdir
        )

    def _surplus(self) -> list[str]:
        return list(self._named)[:-_KEPT_CONNECTED]

    def _on_news(self, name: str) -> None:
        self._with_news.add(name)
        self._news_came.set()

    async def _suspend_if_idle(self, name: str) -> None:
        # A call that begins during the check takes its conversation out of the surplus.
        if name in self._named and await self._named[name].is_idle() and name in self._surplus():
            conversation = self._named.pop(name)
            self._used_names[name] = conversation.shells.workdir
            await conversation.suspend()

    async def _close_or_warn(self, conversation: Conversation) -> None:
        try:
            await conversation.close()
        except PtyrpcError as error:
            owner = conversation.client.owner
            self._warn(f"the sessions of owner {owner} could not be ended: {error}")
