"""A session's terminal, as its keeper uses it: for input, for the screen, and for input probes."""

import termios

from ptyrpc.errors import Refusal
from ptyrpc.keeper.loop import Loop
from ptyrpc.keeper.recorder import Recorder
from ptyrpc.keeper.server_connection import Reply
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.keeper.terminal.input_queue import InputQueue
from ptyrpc.keeper.terminal.screen_tracker import ScreenTracker
from ptyrpc.linux.input_probe import ProbeResult, inspect_foreground
from ptyrpc.linux.pty import Pty, foreground_group
from ptyrpc.output.log.writer import LogWriter
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.protocol.receipts import ReceiptRing

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


class Terminal:
    def __init__(
        self, loop: Loop, start: messages.Start, pty: Pty, log: LogWriter, recorder: Recorder
    ) -> None:
        self._pty = pty
        self._log = log
        self._recorder = recorder
        self._input = InputQueue(loop, pty.master, pty.slave)
        self._takes_input = True
        self.screen = ScreenTracker(
            loop,
            start.directory,
            start.segment_bytes,
            (start.rows, start.columns),
            on_reply=self._reply_to_query,
            on_lag=recorder.set_paused,
        )
        self.receipts = ReceiptRing(start.directory)
        self.line = InputLine()
        self._writes_waiting = 0

    def write(self, request: messages.Write, reply: Reply) -> None:
        self._recorder.catch_up()
        if not (request.paste or request.application_keys):
            answer = self._type(request, request.text, request.keys)
            # Polling the terminal makes the kernel process the input now, so its echo can be stored
            # at once. The server then wakes only once, for both the echo and the answer.
            self._input.all_read()
            self._recorder.catch_up()
            reply(answer)
            return

        # Pasted text and cursor keys depend on modes that only an up-to-date emulator knows.
        def type_in_current_modes(emulator: Emulator) -> None:
            text, keys = request.text, request.keys
            if request.paste and text and emulator.bracketed_paste:
                text = _PASTE_START + text + _PASTE_END
            if request.application_keys and emulator.application_cursor:
                keys = request.application_keys
            self._writes_waiting -= 1
            reply(self._type(request, text, keys))

        self._writes_waiting += 1
        self.screen.when_current(type_in_current_modes)

    def probe(self, deep: bool) -> messages.Probed:
        """Look for a password prompt and, with `deep`, for a program that wants input.

        The steps must come in this order. First check that all input has been read, or the program
        may be about to wake. Then check that it is blocked. Only then store its output, which is
        thus sure to include its prompt.
        """
        queue = self._input
        if not (deep and queue.all_read() and not self._writes_waiting):
            discipline = queue.discipline()
            return messages.Probed(discipline.secret, kernel_echo=None if deep else discipline.echo)
        deliveries = queue.deliveries
        result = inspect_foreground(self._pty.master, self._pty.slave)
        secret = queue.discipline().secret
        if result is ProbeResult.NOT_BLOCKED or (result is ProbeResult.HIDDEN and not secret):
            return messages.Probed(secret)
        self._recorder.catch_up()
        # A program that has just sent a query is waiting for the terminal's reply, not for a user.
        settled = not self.screen.busy and queue.deliveries == deliveries
        return messages.Probed(secret, input_wanted=settled and not self._recorder.stalled)

    def send(self, data: bytes) -> None:
        """Type a line of the keeper's own, in place of any unfinished one."""
        self.line = InputLine()
        self._reply_to_query(data)
        self._input.all_read()  # This makes the kernel echo the line now, if it is set to.

    @property
    def deliveries(self) -> int:
        """A number that grows whenever input goes to the terminal."""
        return self._input.deliveries

    def is_raw(self) -> bool:
        return not self._input.discipline().canonical

    def is_idle(self) -> bool:
        """Return whether all input has been read, and the foreground program seems to want more."""
        if not self._input.all_read() or self._writes_waiting:
            return False
        result = inspect_foreground(self._pty.master, self._pty.slave)
        return result is not ProbeResult.NOT_BLOCKED

    def has_unread(self) -> bool:
        """Return whether any input is unread. No program may be reading the terminal meanwhile."""
        # In canonical mode, the kernel does not admit to having an unfinished line.
        settings = termios.tcgetattr(self._pty.slave)
        raw = [*settings[:3], settings[3] & ~termios.ICANON, *settings[4:6], [*settings[6]]]
        raw[6][termios.VMIN], raw[6][termios.VTIME] = 1, 0
        if not self._input.all_read():
            return True
        termios.tcsetattr(self._pty.slave, termios.TCSANOW, raw)
        try:
            return not self._input.all_read()
        finally:
            termios.tcsetattr(self._pty.slave, termios.TCSANOW, settings)

    def resize(self, rows: int, columns: int) -> None:
        self._recorder.catch_up()
        self._log.record_resize(rows, columns)
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self._pty.master, (rows, columns))

    def foreground_group(self) -> int:
        return foreground_group(self._pty.master)

    def stop_input(self) -> None:
        self._takes_input = False
        self._input.close()

    def _reply_to_query(self, reply: bytes) -> None:
        if self._takes_input:
            self._input.send_reply(reply)

    def _type(self, request: messages.Write, text: bytes, keys: list[bytes]) -> messages.Report:
        if not self._takes_input:
            return messages.ENDED
        if request.modified_keys and (level := self.screen.other_keys_level):
            pairs = zip(request.modified_keys, keys, strict=False)
            keys = [modified[level - 1] or usual for modified, usual in pairs]
        discipline = self._input.discipline()
        try:
            self._input.accept(text, keys, discipline)
        except Refusal as refusal:
            return messages.Failed(refusal.reason, refusal.message)
        self.line = self.line.after(request.typed(), discipline.secret)
        count = len(text) + sum(map(len, keys))
        written = messages.Written(
            self._log.extent.total_bytes,
            count,
            discipline.secret,
            self.line,
            kernel_echo=discipline.echo,
        )
        if request.request_key:
            self.receipts.add(request.receipt(written))
        self._input.deliver()
        return written
