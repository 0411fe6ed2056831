"""Sending input and scripts to a session, and remembering what was sent."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from ptyrpc.output.search.typed_input import InputHistory, TypedInput
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import NO_DIGEST, WriteReceipt
from ptyrpc.sessions.keeper_client import expect
from ptyrpc.tasks import uninterrupted

# Sends a request to the keeper, and passes the answer to a function as soon as it arrives.
CallKeeper = Callable[
    [messages.Request, Callable[[messages.Report], None]], asyncio.Future[messages.Report]
]


class SessionInput:
    """What the keeper accepts is recorded even if the caller has gone, so a retry sends nothing."""

    def __init__(
        self,
        call: CallKeeper,
        on_input: Callable[[int], None],
        on_receipts: Callable[[list[WriteReceipt]], None],
    ) -> None:
        self._call = call
        self._on_input = on_input
        self._on_receipts = on_receipts
        self._history = InputHistory()
        # What has been typed on the current line.
        self.line = InputLine()
        # How much of the start of that line may hold a password that a controller has typed.
        self.concealed_bytes = 0

    async def write(self, request: messages.Write, *, by_controller: bool) -> messages.Written:
        def record(written: messages.Report) -> None:
            if isinstance(written, messages.Written):
                self._remember(request, written, by_controller)
                self._on_input(written.count)
                if request.request_key:
                    self._on_receipts([request.receipt(written)])

        # The keeper stores the hash that it is sent. The real one stays in this server's memory.
        sent = replace(request, request_digest=NO_DIGEST) if by_controller else request
        return expect(await uninterrupted(self._call(sent, record)), messages.Written)

    async def run(self, request: messages.Run) -> int:
        """Start a script in a shell, and return the position at which its output starts."""

        def record(started: messages.Report) -> None:
            if isinstance(started, messages.RunStarted):
                self.line, self.concealed_bytes = InputLine(), 0
                self._on_input(len(request.script.encode()))
                if request.request_key:
                    self._on_receipts([request.receipt(started)])

        answer = await uninterrupted(self._call(request, record))
        return expect(answer, messages.RunStarted).position

    def typed(self, request: messages.Write, position: int) -> TypedInput:
        """Return what is known of a write that was queued at `position`, to recognise its echo."""
        return self._history.find(request.request_key, position, request.typed())

    def _remember(
        self, request: messages.Write, written: messages.Written, by_controller: bool
    ) -> None:
        if not written.secret:
            begun = b"" if self.line.secret else self.line.text
            typed = TypedInput(written.position, request.typed(), written.kernel_echo, begun)
            self._history.add(request.request_key, typed)
        if by_controller and not written.kernel_echo:
            self.concealed_bytes = len(written.line.text)
        elif self.concealed_bytes and any(end in request.typed() for end in (b"\r", b"\n")):
            self.concealed_bytes = 0
        self.line = written.line
