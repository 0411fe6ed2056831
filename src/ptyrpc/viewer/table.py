"""What the table of sessions shows, in the viewer and in a pipe. This needs no extra."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ptyrpc.client import AsyncClient, Mode, PtyrpcError, Reason, Session, Until
from ptyrpc.client.descriptions import colour_of, runtime_of, state_of, wait_reason_of
from ptyrpc.client.observing import is_observer, only_observes, owned_by
from ptyrpc.text import quoted
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse

COLUMNS = ("ID", "PRINCIPAL", "OWNER", "STATE", "TIME", "LINES", "TITLE")

_PROBE = Until(input_wanted=True, timeout=0, max_text_bytes=1)
_PROBE_SECONDS = 2.0
# Each probe holds one of the principal's streams, which its agents need too.
_PROBES_AT_ONCE = 4


def row_of(session: Session, waiting: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the text and the rich style of each cell. `waiting` is from `Clients.waiting`."""
    if session.id in waiting and not session.HasField("exit"):
        state = waiting[session.id], "yellow"
    else:
        state = state_of(session), colour_of(session)
    if session.controller:
        state = f"{state[0]}, controlled by {session.controller}", state[1]
    return [
        (session.id, ""),
        (session.principal, ""),
        (session.owner, ""),
        state,
        (runtime_of(session), ""),
        (str(session.total_lines), ""),
        (session.title, ""),
    ]


def may_list(info: GetServerInfoResponse) -> bool:
    return bool({"user", "observer", "admin"} & set(info.roles))


async def sessions_shown(
    client: AsyncClient, info: GetServerInfoResponse, owner: str | None
) -> list[Session]:
    """Return the sessions that the caller may see: those of `owner`, or of all if it is None."""
    if not may_list(info):
        return []
    sessions = await client.list(all_owners=owner is None or is_observer(info.roles))
    return owned_by(sessions, None if owner is None else client.owner)


def why_empty(info: GetServerInfoResponse, owner: str | None) -> str:
    """Say why there is no session to show. `owner` is the one that the user asked for, if any."""
    principal = f"the principal {quoted(info.principal)}"
    where = f" on node {quoted(info.node)}" if info.node else ""
    if not may_list(info):
        return (
            f"Sessions are not shown, because {principal} has neither the user nor admin role. "
            "With the observer role, it could read them."
        )
    if owner is not None:
        return f"The owner {quoted(owner)} has no sessions{where}. Without --owner, all are shown."
    if only_observes(info.roles):
        return f"There are no sessions{where}."
    if {"admin", "observer"} & set(info.roles) or info.principal == "local":
        return f"There are no sessions{where}. `ptyrpc spawn -- COMMAND` starts one."
    return (
        f"There are no sessions of {principal}{where}. "
        "Only an admin or an observer sees those of others."
    )


class Clients:
    """A client for each session's owner, since no other owner can reach that session."""

    def __init__(self, own: AsyncClient) -> None:
        self.own = own
        self._others: dict[str, AsyncClient] = {}

    def of(self, session: Session) -> AsyncClient:
        own = self.own
        if session.owner == own.owner:
            return own
        if session.owner not in self._others:
            self._others[session.owner] = AsyncClient(
                own.address, owner=session.owner, retry_for=own.retry_for, auto_acknowledge=False
            )
        return self._others[session.owner]

    async def waiting(self, sessions: Iterable[Session]) -> dict[str, str]:
        """Return the state, by id, of each session that waits for input or for a password."""
        states: dict[str, str] = {}
        unprobed = (s for s in sessions if not s.HasField("exit") and s.mode != Mode.MODE_PIPES)

        async def probe_in_turn() -> None:
            for session in unprobed:
                # A session that cannot be probed is shown as running.
                with suppress(PtyrpcError, TimeoutError):
                    async with asyncio.timeout(_PROBE_SECONDS):
                        client = self.of(session)
                        result = await client.wait(session.id, _PROBE, position=session.total_bytes)
                    if result.reason == Reason.REASON_INPUT_WANTED:
                        states[session.id] = wait_reason_of(result)

        await asyncio.gather(*(probe_in_turn() for _ in range(_PROBES_AT_ONCE)))
        return states

    async def aclose(self) -> None:
        for client in self._others.values():
            await client.close()
