"""The terminal's side of a session: its keyboard, its screen, and who is waiting at it."""

import os
import termios
from collections.abc import Callable

from ptyrpc.errors import Refusal
from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.spawn.command import Child
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.keeper.terminal.input_queue import InputQueue
from ptyrpc.keeper.terminal.screen_tracker import ScreenTracker
from ptyrpc.linux.input_probe import ProbeResult, inspect_foreground
from ptyrpc.output.log.format import LogWriter
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import ReceiptRing

Reply = Callable[[messages.Report], None]

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


class Terminal:
    def __init__(
        self, loop: Loop, start: messages.Start, child: Child, log: LogWriter, recorder: Recorder
    ) -> None:
        self._child = child
        self._log = log
        self._recorder = recorder
        self._input = InputQueue(loop, child.master, child.slave)
        self._open = True
        self.display = ScreenTracker(
            loop,
            start.directory,
            start.segment_bytes,
            (start.rows, start.columns),
            on_reply=self._answer,
            on_lag=recorder.pause,
        )
        self.receipts = ReceiptRing(start.directory)
        self.line = InputLine()
        self.writes_waiting = 0

    def write(self, request: messages.Write, reply: Reply) -> None:
        self._recorder.catch_up()
        if not (request.paste or request.application_keys):
            answer = self._type(request, request.text, request.keys)
            # A look at the terminal hurries the echo, which then wakes the server together
            # with the answer.
            self._input.all_read()
            self._recorder.catch_up()
            reply(answer)
            return

        def follow_modes(emulator: Emulator) -> None:
            text, keys = request.text, request.keys
            if request.paste and text and emulator.bracketed_paste:
                text = _PASTE_START + text + _PASTE_END
            if request.application_keys and emulator.application_cursor:
                keys = request.application_keys
            self.writes_waiting -= 1
            reply(self._type(request, text, keys))

        self.writes_waiting += 1
        self.display.when_current(follow_modes)

    def probe(self, deep: bool) -> messages.Probed:
        """The order matters: input read, then blocked, then the output up to that point."""
        keyboard = self._input
        if not (deep and keyboard.all_read() and not self.writes_waiting):
            return messages.Probed(keyboard.discipline().secret)
        deliveries = keyboard.deliveries
        verdict = inspect_foreground(self._child.master, self._child.slave)
        secret = keyboard.discipline().secret
        if verdict is ProbeResult.NOT_BLOCKED or (verdict is ProbeResult.HIDDEN and not secret):
            return messages.Probed(secret)
        self._recorder.catch_up()
        # A program that has just sent a query waits for us, not for its user.
        settled = not self.display.busy and keyboard.deliveries == deliveries
        return messages.Probed(secret, input_wanted=settled and not self._recorder.stalled)

    def resize(self, rows: int, columns: int) -> None:
        self._recorder.catch_up()
        self.display.resize(rows, columns)
        termios.tcsetwinsize(self._child.master, (rows, columns))

    def foreground_group(self) -> int:
        return os.tcgetpgrp(self._child.master)

    def stop_input(self) -> None:
        self._open = False
        self._input.close()

    def _answer(self, reply: bytes) -> None:
        if self._open:
            self._input.answer(reply)

    def _type(self, request: messages.Write, text: bytes, keys: list[bytes]) -> messages.Report:
        if not self._open:
            return messages.ENDED
        discipline = self._input.discipline()
        try:
            self._input.accept(text, keys, discipline)
        except Refusal as refusal:
            return messages.Failed(refusal.reason, refusal.message)
        self.line = self.line.after(request.typed(), discipline.secret)
        count = len(text) + sum(map(len, keys))
        written = messages.Written(
            self._log.extent.total_bytes, count, discipline.secret, self.line
        )
        if request.request_key:
            self.receipts.add(request.receipt(written))
        self._input.deliver()
        return written
