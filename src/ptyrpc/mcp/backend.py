"""The ptyrpc server that the MCP server works through, and what its spawns are given."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import grpc

from ptyrpc.client import AsyncClient
from ptyrpc.client.caller import Caller

# With the longest default wait of 30 s, an outage then still ends a call within 50 s.
_RETRY_SECONDS = 20.0


@dataclass(frozen=True)
class LocalServer:
    """How to reach the default local server. Both functions raise `ConnectionError` on failure."""

    # Returns its address, or None if it is not running.
    find: Callable[[], str | None]
    # Returns its address, after starting it if it was not running.
    ensure: Callable[[], str]


@dataclass(frozen=True)
class Backend:
    caller: Caller
    node: str | None
    # None if the user named a server, which is then never started from here.
    local: LocalServer | None
    # Variables that every command gets.
    env: Mapping[str, str] = field(default_factory=dict)
    # The sandbox profile that commands get unless an approver allows another. Empty if none is set.
    sandbox: str = ""

    def spawn_arguments(self, features: Collection[str], workdir: str) -> dict[str, Any]:
        """Return the caller's workdir, variables and project, as keywords for `spawn`."""
        arguments = self.caller.spawn_arguments(features, workdir)
        return arguments | ({"project": self._project} if "project" in features else {})

    @cached_property
    def _project(self) -> str:
        """The project, which decides what a sandbox may write, is looked for only once.

        A command could otherwise choose the next one's, by replacing the workdir with a link.
        """
        return str(self.caller.spawn_arguments(["project"]).get("project", ""))

    def client_for(self, owner: str) -> AsyncClient:
        client = _FollowingClient(
            self.caller.address,
            owner=owner,
            node=self.node,
            retry_for=_RETRY_SECONDS,
            auto_acknowledge=False,
        )
        client.local = self.local
        return client

    async def revive(self) -> None:
        """Start the default local server again if it has gone."""
        if self.local:
            await asyncio.to_thread(self.local.ensure)


class _FollowingClient(AsyncClient):
    """A client that follows the default local server when that comes back on another socket.

    The default socket depends on XDG_RUNTIME_DIR, which many hosts unset. So a server that another
    command restarts may not listen where the last one did.
    """

    local: LocalServer | None = None

    def _method(self, name: str) -> Any:
        state = self._channel.get_state() if self._channel else None
        if self.local and state == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            with suppress(ConnectionError):
                if (address := self.local.find()) and address != self.address:
                    self.address, self._channel = address, None
        return super()._method(name)
