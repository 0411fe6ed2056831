"""Sending a person's keys and window size to a session that they have taken control of."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from ptyrpc import limits
from ptyrpc.client import AsyncClient, ErrorReason, Mode, PtyrpcError, Session
from ptyrpc.console.session.terminal import PASTE_BYTES

_QUEUE_BYTES = 2 * PASTE_BYTES
_INPUT_FULL_PAUSE_SECONDS = 0.05
_SLOW_SECONDS = 2.0
_INTERRUPT, _END_OF_FILE = b"\x03", b"\x04"
_WAITING = "Your input is waiting for the program to read it, or for an approver."


class Keyboard:
    """Sends input in the order in which it was typed. It keeps nothing that has been sent.

    `report` gets a sentence about each problem, and "" once input that was waiting has gone in.
    """

    def __init__(
        self, client: AsyncClient, session: Session, token: str, report: Callable[[str], None]
    ) -> None:
        self._client, self._id, self._token, self._report = client, session.id, token, report
        self._pipes = session.mode == Mode.MODE_PIPES
        self._unsent: deque[bytes] = deque()
        self._unsent_bytes = 0
        self._size: tuple[int, int] | None = None
        self._has_work, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()

    def type(self, data: bytes) -> None:
        if self._unsent_bytes + len(data) > _QUEUE_BYTES:
            self._report("Input was not sent, because the program has not read the earlier input.")
            return
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        self._idle.clear()
        self._has_work.set()

    def resize(self, rows: int, columns: int) -> None:
        self._size = min(rows, limits.SCREEN_SIDE), min(columns, limits.SCREEN_SIDE)
        self._has_work.set()

    async def flush(self, seconds: float) -> bool:
        """Wait for all input to be sent, and return whether it has been."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), seconds)
        return self._idle.is_set()

    async def run(self) -> None:
        """Send input and sizes until cancelled."""
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            while self._size or self._unsent:
                await (self._send_size(*self._size) if self._size else self._send_input())
            self._idle.set()

    async def _send_size(self, rows: int, columns: int) -> None:
        self._size = None
        try:
            await self._client.resize(
                self._id, rows=rows, columns=columns, control_token=self._token
            )
        except PtyrpcError as error:
            if error.reason != ErrorReason.NOT_RUNNING:
                self._report(f"The terminal was not resized: {error.message}")

    async def _send_input(self) -> None:
        sending = asyncio.ensure_future(self._send(self._next_batch()))
        try:
            _, slow = await asyncio.wait([sending], timeout=_SLOW_SECONDS)
            if slow:
                self._report(_WAITING)
            await sending
            if slow:
                self._report("")
        except PtyrpcError as error:
            # What follows may be the rest of a paste, which must not run without its start.
            rest = " Neither was the input that followed it." if self._unsent else ""
            self._unsent.clear()
            self._unsent_bytes = 0
            self._report(f"Input was not sent: {error.message}.{rest}")
        finally:
            sending.cancel()

    def _next_batch(self) -> bytes:
        """Take the keys that were typed during the last write, so that a slow link keeps up."""
        batch = self._unsent.popleft()
        while (
            self._unsent
            and not self._pipes
            and len(batch) + len(self._unsent[0]) <= limits.WRITE_BYTES
        ):
            batch += self._unsent.popleft()
        self._unsent_bytes -= len(batch)
        return batch

    async def _send(self, data: bytes) -> None:
        if not self._pipes:
            await self._write(data)
        # Pipes have no terminal to give these keys their usual meaning.
        elif data == _INTERRUPT:
            await self._client.signal(self._id, "INT")
        elif data == _END_OF_FILE:
            await self._write(b"", close_stdin=True)
        else:
            await self._write(data.replace(b"\r", b"\n"))

    async def _write(self, data: bytes, *, close_stdin: bool = False) -> None:
        while True:
            try:
                await self._client.write(
                    self._id, data, close_stdin=close_stdin, control_token=self._token
                )
            except PtyrpcError as error:
                if error.reason != ErrorReason.INPUT_FULL:
                    raise
                await asyncio.sleep(_INPUT_FULL_PAUSE_SECONDS)
            else:
                return
