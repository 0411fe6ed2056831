"""Forwarding this process's stdin to a session's stdin pipe, byte for byte."""

import asyncio
from functools import partial

from ptyrpc import limits
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.cli.terminal.forwarding import until_released
from ptyrpc.cli.terminal.tty import in_thread, read_stdin
from ptyrpc.client import AsyncClient, ErrorReason, PtyrpcError

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.1
_NO_READER = (ErrorReason.NOT_RUNNING, ErrorReason.STDIN_CLOSED, ErrorReason.SESSION_NOT_FOUND)


async def feed_stdin(
    client: AsyncClient, session_id: str, *, close: bool, outwait_control: bool = False
) -> None:
    """Forward stdin to its end, and then `close` the pipe.

    Only one chunk is read ahead, so a slow command slows down whatever writes to this process. If
    someone has control of the session this fails, or with `outwait_control` waits for the release.
    """
    while data := await in_thread(partial(read_stdin, limits.WRITE_BYTES, strict=True)):
        await _write_when_room(client, session_id, data, outwait_control)
    if close:
        await _write_when_room(client, session_id, b"", outwait_control, close=True)


async def feed_while_read(client: AsyncClient, session_id: str) -> None:
    """Forward stdin and close the pipe. As in any pipeline, the command may stop reading early."""
    try:
        await feed_stdin(client, session_id, close=True, outwait_control=True)
    except PtyrpcError as error:
        if error.reason not in _NO_READER:
            raise


async def _write_when_room(
    client: AsyncClient, session_id: str, data: bytes, outwait_control: bool, close: bool = False
) -> None:
    # The SDK's `feed` keeps its request ids to itself, and they are what identifies a held call.
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            with reporting_holds(client, request_id := new_request_id(), session_id):
                await client.write(session_id, data, close_stdin=close, request_id=request_id)
        except PtyrpcError as error:
            if outwait_control and error.reason == ErrorReason.SESSION_CONTROLLED:
                await until_released(client, session_id)
            elif error.reason != ErrorReason.INPUT_FULL:
                raise
        else:
            return
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
