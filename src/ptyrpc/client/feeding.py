"""Feeding a session more input than one Write takes, at the pace at which the command reads it."""

from ptyrpc import limits
from ptyrpc.client.base_client import BaseClient
from ptyrpc.client.calls import write
from ptyrpc.client.errors import PtyrpcError
from ptyrpc.client.requests import input_bytes
from ptyrpc.client.steps import Pause, Steps
from ptyrpc.errors import Reason

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.1


def feed(
    client: BaseClient, session_id: str, data: str | bytes = b"", *, close_stdin: bool = False
) -> Steps[bool]:
    """Send input of any size to a session's `stdin`, waiting whenever the command is behind.

    `close_stdin` closes the pipe after the last byte. Return False if the command ended, or its
    stdin was closed, before all the input was accepted.
    """
    content, size = input_bytes("data", data), limits.WRITE_BYTES
    # Closing takes a Write even if there is nothing to send.
    for start in range(0, max(len(content), close_stdin), size):
        closes = close_stdin and start + size >= len(content)
        if not (
            yield from _write_when_room(client, session_id, content[start : start + size], closes)
        ):
            return False
    return True


def _write_when_room(
    client: BaseClient, session_id: str, chunk: bytes, closes: bool
) -> Steps[bool]:
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            yield from write(client, session_id, chunk, close_stdin=closes)
        except PtyrpcError as error:
            if error.reason in (Reason.NOT_RUNNING, Reason.STDIN_CLOSED):
                return False
            if error.reason != Reason.INPUT_FULL:
                raise
        else:
            return True
        yield Pause(pause)
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
