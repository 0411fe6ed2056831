"""Feeding a session more input than one Write takes, at the pace at which the command reads it."""

from collections.abc import Callable

from ptyrpc import limits
from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.errors import PtyrpcError
from ptyrpc.client.io_calls import write
from ptyrpc.client.requests import input_bytes
from ptyrpc.client.steps import Pause, Steps
from ptyrpc.errors import Reason

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.1


def feed(
    client: BaseClient,
    session_id: str,
    data: str | bytes = b"",
    *,
    close_stdin: bool = False,
    control_token: str = "",
) -> Steps[bool]:
    """Send input of any size to a session's `stdin`, waiting whenever the command is behind.

    `close_stdin` closes the pipe after the last byte. Return False if the command ended, or its
    stdin was closed, before all the input was accepted.
    """
    content = input_bytes("data", data)
    return (
        yield from feed_bytes(client, session_id, content, close_stdin, control_token=control_token)
    )


def feed_bytes(
    client: BaseClient,
    session_id: str,
    content: bytes,
    close_stdin: bool,
    after_write: Callable[[int | None], Steps[None]] | None = None,
    control_token: str = "",
) -> Steps[bool]:
    """Do what `feed` does, and run `after_write` between one Write and the next.

    It is given the position of the output's end, or None if the Write was refused for lack of room.
    """
    start, pause = 0, _FIRST_PAUSE_SECONDS
    # Closing takes a Write even if there is nothing to send.
    while start < max(len(content), close_stdin):
        end, position = start + limits.WRITE_BYTES, None
        closes = close_stdin and end >= len(content)
        try:
            response = yield from write(
                client,
                session_id,
                content[start:end],
                close_stdin=closes,
                control_token=control_token,
            )
            start, pause, position = end, _FIRST_PAUSE_SECONDS, response.position
        except PtyrpcError as error:
            if error.reason in (Reason.NOT_RUNNING, Reason.STDIN_CLOSED):
                return False
            if error.reason != Reason.INPUT_FULL:
                raise
            yield Pause(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        if after_write:
            yield from after_write(position)
    return True
