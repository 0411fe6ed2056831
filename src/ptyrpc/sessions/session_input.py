"""Sending input and scripts to a session, and remembering what was sent."""

import asyncio
from collections.abc import Callable

from ptyrpc.output.search.typed_input import InputHistory, TypedInput
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import WriteReceipt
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

    async def write(self, request: messages.Write) -> messages.Written:
        def record(written: messages.Report) -> None:
            if isinstance(written, messages.Written):
                self._remember(request, written)
                self._on_input(written.count)
                if request.request_key:
                    self._on_receipts([request.receipt(written)])

        return expect(await uninterrupted(self._call(request, record)), messages.Written)

    async def run(self, request: messages.Run) -> int:
        """Start a script in a shell, and return the position at which its output starts."""

        def record(started: messages.Report) -> None:
            if isinstance(started, messages.RunStarted):
                self.line = InputLine()
                self._on_input(len(request.script.encode()))
                if request.request_key:
                    self._on_receipts([request.receipt(started)])

        answer = await uninterrupted(self._call(request, record))
        return expect(answer, messages.RunStarted).position

    def typed(self, request: messages.Write, position: int) -> TypedInput:
        """Return what is known of a write that was queued at `position`, to recognise its echo."""
        return self._history.find(request.request_key, position, request.typed())

    def _remember(self, request: messages.Write, written: messages.Written) -> None:
        if not written.secret:
            begun = b"" if self.line.secret else self.line.text
            typed = TypedInput(written.position, request.typed(), written.kernel_echo, begun)
            self._history.add(request.request_key, typed)
        self.line = written.line
