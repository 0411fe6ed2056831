"""Forwarding this process's stdin to a session's terminal."""

import asyncio
import re
from contextlib import suppress
from time import monotonic

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.holds import new_request_id, reporting_holds
from ptyrpc.cli.terminal.forwarding import until_released
from ptyrpc.cli.terminal.tty import in_thread, read_stdin
from ptyrpc.client import AsyncClient, PtyrpcError, Reason, Until
from ptyrpc.errors import Reason as ErrorReason
from ptyrpc.limits import CANONICAL_LINE_BYTES
from ptyrpc.text import quoted

_END_OF_FILE, _INTERRUPT = b"\x04", b"\x03"
_AFTER_LINE_END = re.compile(rb"(?<=[\r\n\x04])")
_INPUT_FULL_PAUSE_SECONDS = 0.02
_STUCK_SECONDS = 1.0
_REMINDER_SECONDS = 5.0
_BATCH_BYTES = 4096
_INPUT_WANTED = Until(input_wanted=True, timeout=2, max_text_bytes=1)
_SESSION_ENDED = (ErrorReason.NOT_RUNNING, ErrorReason.SESSION_NOT_FOUND)


class StdinForwarder:
    """Reads stdin and sends it to a session with Write calls."""

    def __init__(self, client: AsyncClient, session_id: str, control_token: str = "") -> None:
        self._client = client
        self._session_id = session_id
        self._control_token = control_token
        # How many bytes have been sent since the last line ending.
        self._line_bytes = 0
        self._sending_since: float | None = None
        # Once keys are no longer sent, this is the message that tells the user why.
        self._not_sending = ""
        self._next_reminder = 0.0
        self._release_report: asyncio.Task[None] | None = None

    def stop_sending(self, message: str) -> None:
        """Discard keys from now on, and answer them with `message`. Ctrl-C then detaches too."""
        self._not_sending = message

    async def from_keyboard(self, detach_key: bytes | None) -> None:
        """Forward keys from a terminal in raw mode, until the user detaches or stdin ends.

        An approver or an outage can delay a write, so keys are read while a separate task sends
        them. If there is no `detach_key`, pressing Ctrl-C during such a delay also returns.
        """
        unsent: asyncio.Queue[bytes] = asyncio.Queue()
        sending = asyncio.create_task(self._send_keys(unsent))
        try:
            while data := await in_thread(read_stdin):
                stuck = self._sending_since and monotonic() > self._sending_since + _STUCK_SECONDS
                if not detach_key and stuck and _INTERRUPT in data:
                    return
                keys, detached, _ = data.partition(detach_key) if detach_key else (data, b"", b"")
                if self._not_sending:
                    if detached or _INTERRUPT in keys:
                        return
                    # A terminal sends mouse and focus reports by itself, as escape sequences.
                    if not keys.startswith(b"\x1b"):
                        self._remind(self._not_sending)
                elif keys:
                    unsent.put_nowait(keys)
                if detached:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(unsent.join(), _STUCK_SECONDS)
                    return
        finally:
            sending.cancel()
            if self._release_report:
                self._release_report.cancel()

    async def from_stream(self) -> None:
        """Forward a pipe, a file or a terminal's lines, and then send end of file.

        After stdin ends, this keeps running until the session ends.
        """
        typed_any = False
        try:
            while data := await in_thread(read_stdin):
                typed_any = True
                await self._type_when_allowed(data)
            await self._send_end_of_file(typed_any)
        except PtyrpcError as error:
            if error.reason not in _SESSION_ENDED:
                raise

    async def _send_keys(self, unsent: asyncio.Queue[bytes]) -> None:
        while keys := await unsent.get():
            # Keys that were typed during the last write are sent together, so that a slow
            # connection does not fall behind.
            while not unsent.empty() and len(keys) < _BATCH_BYTES:
                keys += unsent.get_nowait()
                unsent.task_done()
            self._sending_since = monotonic()
            try:
                await self._type(keys)
            except PtyrpcError as error:
                if error.reason == ErrorReason.SESSION_CONTROLLED:
                    self._report_controller(error.metadata.get("controller", ""))
                elif error.reason not in _SESSION_ENDED:
                    print_diagnostic(f"input was not sent: {error}")
            self._sending_since = None
            unsent.task_done()

    def _remind(self, message: str) -> None:
        """Say why a key was not sent, but not again for each key that follows soon after."""
        if monotonic() >= self._next_reminder:
            self._next_reminder = monotonic() + _REMINDER_SECONDS
            print_diagnostic(message, own_line=True)

    def _report_controller(self, controller: str) -> None:
        """Say that keys are discarded while someone has control, and later that this is over.

        The keys are not kept for later, because the program will have moved on by then.
        """

        async def report_release() -> None:
            with suppress(PtyrpcError):  # The task that forwards output reports what is wrong.
                if await until_released(self._client, self._session_id):
                    self._next_reminder = 0.0
                    print_diagnostic("control was released, so you can type again", own_line=True)

        self._remind(f"{quoted(controller)} has control, so your keys are not sent")
        if not self._control_token and (not self._release_report or self._release_report.done()):
            self._release_report = asyncio.create_task(report_release())

    async def _type_when_allowed(self, data: bytes) -> None:
        """Write piped input, which must not be lost, once nobody else has control."""
        while True:
            try:
                return await self._type(data)
            except PtyrpcError as error:
                if error.reason != ErrorReason.SESSION_CONTROLLED:
                    raise
            await until_released(self._client, self._session_id)

    async def _send_end_of_file(self, typed_any: bool) -> None:
        """Send the end-of-file key (Ctrl-D) each time the program waits for input, until it exits.

        A closed pipe gives end of file to every later read, but on a terminal each Ctrl-D ends only
        one read. A Ctrl-D that is sent early is also lost if the program then changes the
        terminal's mode.

        The server cannot inspect every program to see whether it is waiting. So if any input was
        sent, Ctrl-D is also sent after a wait times out, until one has been sent on an empty line.
        """
        pause, send_anyway = 0.0, typed_any
        position = (await self._client.get(self._session_id)).total_bytes
        while True:
            result = await self._client.wait(self._session_id, _INPUT_WANTED, position=position)
            position = result.position
            if result.reason == Reason.REASON_EXIT:
                return
            if result.reason == Reason.REASON_INPUT_WANTED or send_anyway:
                # After a partial line, Ctrl-D only submits that line, so another one is needed.
                send_anyway = send_anyway and self._line_bytes > 0
                await self._type_when_allowed(_END_OF_FILE)
                # Back off, because some programs ignore Ctrl-D and keep waiting for input.
                await asyncio.sleep(pause)
                pause = min(2 * pause + 0.001, _STUCK_SECONDS)

    async def _type(self, data: bytes) -> None:
        """Write `data`, retrying while the input queue is full and splitting any overlong line."""
        may_break_lines = True
        while True:
            try:
                with reporting_holds(
                    self._client, request_id := new_request_id(), self._session_id
                ):
                    await self._client.write(
                        self._session_id,
                        data,
                        request_id=request_id,
                        control_token=self._control_token,
                    )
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
        """Insert Ctrl-D into each line that is longer than the terminal's line buffer.

        In the middle of a line, Ctrl-D passes the buffered bytes to the program and adds no
        character, so the program still reads the original line.
        """
        pieces: list[bytes] = []
        room = max(CANONICAL_LINE_BYTES - self._line_bytes, 0)
        for line in _AFTER_LINE_END.split(data):
            while len(line.rstrip(b"\r\n\x04")) > room:
                pieces += line[:room], _END_OF_FILE
                line, room = line[room:], CANONICAL_LINE_BYTES
            pieces.append(line)
            room = CANONICAL_LINE_BYTES
        return b"".join(pieces)
