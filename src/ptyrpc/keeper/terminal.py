"""The terminal's side of a session: its keyboard, its screen, and who is waiting at it."""

import os
import termios
from collections.abc import Callable

from ptyrpc.errors import Refusal
from ptyrpc.keeper import wire
from ptyrpc.keeper.blocked import Verdict, inspect_foreground
from ptyrpc.keeper.child import Child
from ptyrpc.keeper.display import Display
from ptyrpc.keeper.emulator import Emulator
from ptyrpc.keeper.keyboard import Keyboard
from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.receipts import ReceiptRing
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.typed import TypedLine
from ptyrpc.output.log import LogWriter

Reply = Callable[[wire.Report], None]

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


class Terminal:
    def __init__(
        self, loop: Loop, start: wire.Start, child: Child, log: LogWriter, recorder: Recorder
    ) -> None:
        self._child = child
        self._log = log
        self._recorder = recorder
        self._keyboard = Keyboard(loop, child.master, child.slave)
        self._open = True
        self.display = Display(
            loop,
            start.directory,
            start.segment_bytes,
            (start.rows, start.columns),
            on_reply=self._answer,
            on_lag=recorder.pause,
        )
        self.receipts = ReceiptRing(start.directory)
        self.line = TypedLine()
        self.writes_waiting = 0

    def write(self, request: wire.Write, reply: Reply) -> None:
        self._recorder.catch_up()
        if not (request.paste or request.application_keys):
            answer = self._type(request, request.text, request.keys)
            # A look at the terminal hurries the echo, which then wakes the server together
            # with the answer.
            self._keyboard.all_read()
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

    def probe(self, deep: bool) -> wire.Probed:
        """The order matters: input read, then blocked, then the output up to that point."""
        keyboard = self._keyboard
        if not (deep and keyboard.all_read() and not self.writes_waiting):
            return wire.Probed(keyboard.discipline().secret)
        deliveries = keyboard.deliveries
        verdict = inspect_foreground(self._child.master, self._child.slave)
        secret = keyboard.discipline().secret
        if verdict is Verdict.NOT_BLOCKED or (verdict is Verdict.HIDDEN and not secret):
            return wire.Probed(secret)
        self._recorder.catch_up()
        # A program that has just sent a query waits for us, not for its user.
        settled = not self.display.busy and keyboard.deliveries == deliveries
        return wire.Probed(secret, input_wanted=settled and not self._recorder.stalled)

    def resize(self, rows: int, columns: int) -> None:
        self._recorder.catch_up()
        self.display.resize(rows, columns)
        termios.tcsetwinsize(self._child.master, (rows, columns))

    def foreground_group(self) -> int:
        return os.tcgetpgrp(self._child.master)

    def stop_input(self) -> None:
        self._open = False
        self._keyboard.close()

    def _answer(self, reply: bytes) -> None:
        if self._open:
            self._keyboard.answer(reply)

    def _type(self, request: wire.Write, text: bytes, keys: list[bytes]) -> wire.Report:
        if not self._open:
            return wire.ENDED
        discipline = self._keyboard.discipline()
        try:
            self._keyboard.accept(text, keys, discipline)
        except Refusal as refusal:
            return wire.Failed(refusal.reason, refusal.message)
        self.line = self.line.after(request.typed(), discipline.secret)
        count = len(text) + sum(map(len, keys))
        written = wire.Written(self._log.extent.total_bytes, count, discipline.secret, self.line)
        if request.request_key:
            self.receipts.add(request.receipt(written))
        self._keyboard.deliver()
        return written
