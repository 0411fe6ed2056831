"""The console's connection to the ptyrpc server, which all of its pages share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ptyrpc.client import Ask, AsyncClient, NotFoundError, PtyrpcError, Session
from ptyrpc.client.questions import questions_of
from ptyrpc.text import visible
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse

# How often an open page brings itself up to date. With no page open, the console makes no calls.
REFRESH_SECONDS = 1.0
_ANSWER_SECONDS = 10.0


class SharedFetch:
    """Runs one fetch for all the open pages, so that more pages do not mean more calls."""

    def __init__(self, fetch: Callable[[], Awaitable[None]]) -> None:
        self._fetch = fetch
        self._lock = asyncio.Lock()
        self._finished = float("-inf")

    async def __call__(self, max_age: float = REFRESH_SECONDS * 0.8) -> None:
        """Fetch, unless the last fetch finished at most `max_age` seconds before this call."""
        oldest = time.monotonic() - max_age
        async with self._lock:
            if not max_age or self._finished < oldest:
                await self._fetch()
                self._finished = time.monotonic()


class Backend:
    """Gives pages their clients, the caller's roles, and whether the server can be reached.

    No client acknowledges exit notices, because whoever spawned a session still expects them. A
    call retries only briefly, so a page must handle `UnavailableError`.
    """

    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        """The client for the console's own owner. Use `client_for` for calls about a session."""
        self.info = GetServerInfoResponse()
        """The server's last description of itself and of the caller."""
        self.problem = ""
        """Why the server cannot be used just now, or "" if it can."""
        self.questions: list[list[Ask]] = []
        """The pending asks, grouped by call. There are none unless the caller is an approver."""
        self.refresh = SharedFetch(self._fetch)
        """Brings the attributes above up to date. The frame of every open page calls it."""
        self._owner_clients = {client.owner: client}

    @property
    def reachable(self) -> bool:
        return not self.problem

    @property
    def roles(self) -> frozenset[str]:
        return frozenset(self.info.roles)

    @property
    def may_list(self) -> bool:
        return bool(self.roles & {"user", "observer", "admin"})

    @property
    def may_spawn(self) -> bool:
        return bool(self.roles & {"user", "admin"})

    @property
    def may_approve(self) -> bool:
        return "approver" in self.roles

    def may_change(self, session: Session) -> bool:
        """Return whether the caller may take control of a session, or kill it."""
        is_own = "user" in self.roles and session.principal == self.info.principal
        return is_own or "admin" in self.roles

    def may_answer(self, ask: Ask) -> bool:
        """Return whether the caller may answer an ask. Only `local` may answer its own."""
        caller = self.info.principal
        return self.may_approve and (ask.principal != caller or caller == "local")

    def client_for(self, session: Session, *, reading: bool = False) -> AsyncClient:
        """Return a client that can reach a session. Pass `reading` if it will change nothing.

        A plain user reaches a session only under that session's owner.
        """
        sees_all = "observer" in self.roles and (reading or not self.may_change(session))
        if sees_all or "admin" in self.roles:
            return self.client
        if session.owner not in self._owner_clients:
            self._owner_clients[session.owner] = AsyncClient(
                self.client.address,
                owner=session.owner,
                node=self.client.node,
                retry_for=self.client.retry_for,
                auto_acknowledge=False,
            )
        return self._owner_clients[session.owner]

    async def find(self, session_id: str) -> Session | None:
        """Return a session of any owner that the caller may see, or None if there is none."""
        with suppress(NotFoundError):
            return await self.client.get(session_id)
        return next((each for each in await self.list_sessions() if each.id == session_id), None)

    async def list_sessions(self) -> list[Session]:
        """Return all that the caller may see, and close the clients of owners that have none."""
        earlier_owners = self._owner_clients.keys() - {self.client.owner}
        sessions = await self.client.list(all_owners=True)
        for owner in earlier_owners - {session.owner for session in sessions}:
            if client := self._owner_clients.pop(owner, None):
                await client.close()
        return sessions

    async def until_reachable(self) -> None:
        """Wait until the server answers. Call this after a call has failed, before the next try."""
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.refresh()
            if self.reachable:
                return

    async def aclose(self) -> None:
        for client in self._owner_clients.values():
            if client is not self.client:
                await client.close()

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                self.info = await self.client.server_info()
                asks = await self.client.list_asks() if self.may_approve else []
        except PtyrpcError as error:
            self.problem = visible(error.message)
        except TimeoutError:
            self.problem = f"the server has not answered for {_ANSWER_SECONDS:.0f} seconds"
        else:
            self.problem, self.questions = "", questions_of(asks)
