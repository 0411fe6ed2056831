"""Finding out that a call waits for an approver, so that a front end can tell its user.

A held call sends nothing until it is answered, so the front end asks the server beside it. This
module is not part of the SDK's public API.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from ptyrpc.client import AsyncClient, HeldCall, PermissionDeniedError, PtyrpcError
from ptyrpc.client.caller import command_for
from ptyrpc.text import visible
from ptyrpc.v1.pty_service_pb2 import GetServerInfoResponse

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 2.0
# An ask can be a little older than the search for it, because the call is sent first.
_HEAD_START_SECONDS = 1.0
_SESSION_ACTIONS = ("input", "kill")


async def until_held(
    client: AsyncClient, request_id: str = "", session_id: str = "", *, known: Collection[str] = ()
) -> HeldCall:
    """Return once a call of this client's owner is held. Run it in a task beside that call.

    Give the call's `request_id` if it has one, and its `session_id` unless it is a Spawn. Asks that
    were raised together come back as one, whose `action` lists all of theirs. A call can also be
    held again, so those whose `approval_id` is in `known` are passed over. This never raises a
    `PtyrpcError`, and it goes on until it is cancelled if the call is never held.
    """
    began, pause = time.time() - _HEAD_START_SECONDS, _FIRST_PAUSE_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        with suppress(PtyrpcError):  # The call itself reports whatever is wrong.
            info = await client.server_info()
            if "held_calls" in info.features:
                calls = [
                    held
                    for held in info.held_calls
                    if held.request_id == request_id and session_id in ("", held.session_id)
                ]
            else:
                calls = await _likely_held(client, info, session_id, began)
            if held := next((call for call in calls if approval_id(call) not in known), None):
                together = (call for call in calls if approval_id(call) == approval_id(held))
                held.action = ", ".join(dict.fromkeys(call.action for call in together))
                return held


def approval_id(held: HeldCall) -> str:
    """Return the id with which `ptyrpc approve` answers all that a call waits for."""
    return held.call_id or held.ask_id


async def _likely_held(
    client: AsyncClient, info: GetServerInfoResponse, session_id: str, began: float
) -> list[HeldCall]:
    """Return the asks that may be a call's, on a server that does not list held calls.

    Such a server shows asks only to approvers. Any other caller learns just that its principal has
    one, and gets a `HeldCall` with no ask id.
    """
    if not info.usage.pending_asks:
        return []
    try:
        asks = await client.list_asks()
    except PermissionDeniedError:
        return [HeldCall(session_id=session_id)]
    return [
        HeldCall(ask_id=ask.id, action=ask.action, session_id=ask.session_id)
        for ask in asks
        if (ask.principal, ask.owner) == (info.principal, client.owner)
        and ask.create_time.ToNanoseconds() / 1e9 >= began
        and (ask.session_id == session_id if session_id else ask.action not in _SESSION_ACTIONS)
    ]


def describe_held(held: HeldCall, client: AsyncClient) -> str:
    """Say that a call waits for approval, and give the command that approves it."""
    if not held.ask_id:
        node = ["--node", client.node] if client.node else []
        command = command_for(client.address, "approve", *node)
        return f"this call may be waiting for approval; an approver can answer it with `{command}`"
    command = command_for(client.address, "approve", approval_id(held))
    what = "a connection from the sandbox" if held.action == "network" else "this call"
    return f"{what} is waiting for approval ({visible(held.action)}); to allow it, run `{command}`"
