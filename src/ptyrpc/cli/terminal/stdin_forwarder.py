"""Passing our stdin to a session's terminal."""

import asyncio
import re
from contextlib import suppress
from time import monotonic

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.terminal.tty import in_thread, read_stdin
from ptyrpc.client import AsyncClient, PtyrpcError, Reason, Until
from ptyrpc.errors import Reason as ErrorReason
from ptyrpc.limits import CANONICAL_LINE_BYTES

_END_OF_FILE, _INTERRUPT = b"\x04", b"\x03"
_AFTER_LINE_END = re.compile(rb"(?<=[\r\n\x04])")
_INPUT_FULL_PAUSE_SECONDS = 0.02
_STUCK_SECONDS = 1.0
_BATCH_BYTES = 4096
_INPUT_WANTED = Until(input_wanted=True, timeout=2, max_text_bytes=1)
_SESSION_ENDED = (ErrorReason.NOT_RUNNING, ErrorReason.SESSION_NOT_FOUND)


class StdinForwarder:
    def __init__(self, client: AsyncClient, session_id: str) -> None:
        self._client = client
        self._session_id = session_id
        self._line_bytes = 0
        self._sending_since: float | None = None

    async def from_keyboard(self, detach_key: bytes | None) -> None:
        """Pass on keys from a raw terminal, and return when the user wants to leave.

        A write can be held up by an approver or an outage, so reading does not wait for it. With
        no detach key, Ctrl-C at such a time is the way out.
        """
        unsent: asyncio.Queue[bytes] = asyncio.Queue()
        sending = asyncio.create_task(self._send_keys(unsent))
        try:
            while data := await in_thread(read_stdin):
                stuck = self._sending_since and monotonic() > self._sending_since + _STUCK_SECONDS
                if not detach_key and stuck and _INTERRUPT in data:
                    return
                keys, detached, _ = data.partition(detach_key) if detach_key else (data, b"", b"")
                if keys:
                    unsent.put_nowait(keys)
                if detached:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(unsent.join(), _STUCK_SECONDS)
                    return
        finally:
            sending.cancel()

    async def from_stream(self) -> None:
        """Pass on a pipe, a file or a terminal's lines, and then their end, until the session's."""
        typed_any = False
        try:
            while data := await in_thread(read_stdin):
                typed_any = True
                await self._type(data)
            await self._send_end_of_file(typed_any)
        except PtyrpcError as error:
            if error.reason not in _SESSION_ENDED:
                raise

    async def _send_keys(self, unsent: asyncio.Queue[bytes]) -> None:
        while keys := await unsent.get():
            # Keys typed during a write go together, so that a slow link does not fall behind.
            while not unsent.empty() and len(keys) < _BATCH_BYTES:
                keys += unsent.get_nowait()
                unsent.task_done()
            self._sending_since = monotonic()
            try:
                await self._type(keys)
            except PtyrpcError as error:
                if error.reason not in _SESSION_ENDED:
                    print_diagnostic(f"input was not sent: {error}")
            self._sending_since = None
            unsent.task_done()

    async def _send_end_of_file(self, typed_any: bool) -> None:
        """A terminal's end of file is a key, and good for one read, where a pipe's is for all.

        Typed early it would be lost to a program that then changes the terminal's mode, so it is
        typed each time the program wants input. One that cannot be inspected gets it unasked.
        """
        pause, send_anyway = 0.0, typed_any
        position = (await self._client.get(self._session_id)).total_bytes
        while True:
            result = await self._client.wait(self._session_id, _INPUT_WANTED, position=position)
            position = result.position
            if result.reason == Reason.REASON_EXIT:
                return
            if result.reason == Reason.REASON_INPUT_WANTED or send_anyway:
                send_anyway = send_anyway and self._line_bytes > 0  # This one only ends the line.
                await self._type(_END_OF_FILE)
                await asyncio.sleep(pause)  # Some programs ignore it, and go on wanting input.
                pause = min(2 * pause + 0.001, _STUCK_SECONDS)

    async def _type(self, data: bytes) -> None:
        may_break_lines = True
        while True:
            try:
                await self._client.write(self._session_id, data)
                break
            except PtyrpcError as error:
                if error.reason == ErrorReason.INPUT_FULL:
                    await asyncio.sleep(_INPUT_FULL_PAUSE_SECONDS)
                elif error.reason == ErrorReason.LINE_TOO_LONG and may_break_lines:
                    data, may_break_lines = self._split_long_lines(data), False
                else:
                    raise
        *ended, rest = _AFTER_LINE_END.split(data)
        self._line_bytes = len(rest) + (0 if ended else self._line_bytes)

    def _split_long_lines(self, data: bytes) -> bytes:
        """Within a line, the end-of-file key hands over what there is and adds nothing."""
        pieces: list[bytes] = []
        room = max(CANONICAL_LINE_BYTES - self._line_bytes, 0)
        for line in _AFTER_LINE_END.split(data):
            while len(line.rstrip(b"\r\n\x04")) > room:
                pieces += line[:room], _END_OF_FILE
                line, room = line[room:], CANONICAL_LINE_BYTES
            pieces.append(line)
            room = CANONICAL_LINE_BYTES
        return b"".join(pieces)
