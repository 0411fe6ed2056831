"""The tasks that `run` and `attach` share, which forward output and the window's size."""

import asyncio
import signal
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from functools import partial

from ptyrpc import limits
from ptyrpc.cli.terminal import tty
from ptyrpc.cli.terminal.output_forwarder import OutputForwarder
from ptyrpc.client import (
    AsyncClient,
    ErrorReason,
    FailedPreconditionError,
    NotFoundError,
    Reason,
    Session,
    Until,
)

_RELEASED = Until(control_released=True, timeout=limits.WAIT_SECONDS, max_text_bytes=1)


async def with_status(work: Awaitable[None], status: int) -> int:
    """Await `work` and then return `status`, so that finishing `work` ends the race."""
    await work
    return status


async def forward_output(
    client: AsyncClient, session_id: str, position: int, output_forwarder: OutputForwarder
) -> Session:
    """Forward the session's output from `position` until it ends, and return the ended session."""
    async with aclosing(client.watch(session_id, position=position)) as events:
        async for event in events:
            await tty.in_thread(partial(output_forwarder.show, event))
    return event.exit.session


async def forward_resizes(
    client: AsyncClient, session_id: str, control_token: str = "", *, at_once: bool = False
) -> None:
    """Resize the session whenever this window changes, and also now if `at_once` is true.

    While someone else has control, the resize waits until they release it.
    """
    changed = asyncio.Event()
    if at_once:
        changed.set()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while await changed.wait():
        changed.clear()
        with suppress(NotFoundError):
            while not await resize_to_window(client, session_id, control_token):
                await until_released(client, session_id)


async def resize_to_window(client: AsyncClient, session_id: str, control_token: str = "") -> bool:
    """Give the session this window's size. Return False if someone else's control prevents it."""
    rows, columns = tty.window_size()
    try:
        if rows and columns:
            await client.resize(session_id, rows=rows, columns=columns, control_token=control_token)
    except FailedPreconditionError as error:
        # Otherwise the session has ended or has no terminal, or this process has lost control.
        return error.reason != ErrorReason.SESSION_CONTROLLED or bool(control_token)
    return True


async def until_released(client: AsyncClient, session_id: str) -> bool:
    """Wait until nobody has control of the session. Return False if it has ended instead."""
    position = (await client.get(session_id)).total_bytes
    while True:
        result = await client.wait(session_id, _RELEASED, position=position)
        if result.reason != Reason.REASON_WAIT_EXPIRED:
            return not result.session.HasField("exit")
        position = result.position
