"""The program that turns an asciicast recording on stdin into a transcript on stdout.

`ptyrpc.client.recording` runs it as `python -m ptyrpc.keeper.rendering.export`. The text is a
wait's rendered text, but none of it is left out. It is written as it scrolls off the screen, so
memory does not grow with the recording.
"""

import json
import signal
import sys
from collections.abc import Callable

from ptyrpc.keeper.rendering.player import READ_BYTES, Player
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.limits import MIB
from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.timeline import Size, SizeHistory
from ptyrpc.output.log.view import LogView
from ptyrpc.output.rendering.budget import RenderedLine, TextBudget
from ptyrpc.output.rendering.switches import SWITCH
from ptyrpc.output.text.escapes import split_unfinished

# This much text is held back in case the screen is cleared and painted again, and a line that is
# longer is passed on in parts.
_HELD_CHARACTERS = MIB
_LONGEST_SWITCH = 128


class _Window(LogView):
    """The part of the output that is still to be played, in memory."""

    def __init__(self, sizes: SizeHistory) -> None:
        super().__init__("", 0, Extent(), pipes=False, final=False, sizes=sizes)
        self._data = bytearray()

    def append(self, data: bytes) -> None:
        self._data += data
        self.total_bytes += len(data)

    def drop_before(self, position: int) -> None:
        del self._data[: position - self.first_position]
        self.first_position = position

    def read(self, start: int, end: int) -> bytes:
        return bytes(self._data[start - self.first_position : end - self.first_position])

    def locate(self, position: int) -> tuple[int, bool]:
        """Offsets serve only to say which lines were omitted, and a transcript omits none."""
        return 0, False


class _Unlimited(TextBudget):
    """A budget that writes out each line at once, and so is never used up."""

    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__(_HELD_CHARACTERS)
        self._write = write
        self.mid_line = False

    def add(self, line: RenderedLine) -> None:
        self._write(line.text)
        self.mid_line = not line.text.endswith("\n")


class Transcriber:
    """Plays the main screen's output into a transcript, and tracks the alternate screen apart."""

    def __init__(self, rows: int, columns: int, write: Callable[[str], object]) -> None:
        self._write = write
        self._text = _Unlimited(write)
        self._sizes = SizeHistory([Size(0, rows, columns)])
        self._window = _Window(self._sizes)
        self._player = Player(self._window, 0, self._text, lambda: None)
        self._player.transcript.begin()
        self._alternate = Emulator(rows, columns, lambda reply: None)
        self._is_alternate = False
        # The start of an escape sequence, which may turn out to be a switch of screens.
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        data = self._unfinished + data
        end = max(split_unfinished(data)[0], len(data) - _LONGEST_SWITCH)
        self._unfinished, start = data[end:], 0
        for switch in SWITCH.finditer(data, 0, end):
            self._show(data[start : switch.start()])
            self._alternate.feed(switch[0])
            self._is_alternate = switch[0].endswith(b"h")
            # A reset acts on the main screen too.
            start = switch.start() if switch[0].endswith(b"c") else switch.end()
        self._show(data[start:end])

    def resize(self, rows: int, columns: int) -> None:
        # The history keeps only so many sizes, so play the output that needs the earlier ones.
        self._play(leaving=0)
        self._sizes.add(Size(self._window.total_bytes, rows, columns))
        self._alternate.resize(rows, columns)

    def finish(self) -> None:
        """Write what is left on the main screen, and then the alternate one if it is showing."""
        self._show(self._unfinished)
        self._play(leaving=0)
        self._player.feed_rest(self._window.total_bytes)
        self._player.transcript.finish()
        if self._text.mid_line:
            self._write("\n")
        if self._is_alternate and (rows := "\n".join(self._alternate.screen(0).lines).rstrip("\n")):
            self._write(f"{rows}\n")

    def _show(self, data: bytes) -> None:
        if self._is_alternate:
            self._alternate.feed(data)
        else:
            self._window.append(data)
            self._play(leaving=READ_BYTES)

    def _play(self, leaving: int) -> None:
        """Play all but the last `leaving` bytes, which the player may need to look ahead at."""
        player, end = self._player, self._window.total_bytes
        while end - player.position > leaving and player.step(end):
            player.transcript.pass_on_long_line()
        self._window.drop_before(player.position)


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    lines = map(json.loads, sys.stdin.buffer)
    if not (header := next(lines, None)):
        return
    with open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as out:
        transcriber = Transcriber(header["height"], header["width"], out.write)
        for _, code, data in lines:
            if code == "o":
                transcriber.feed(data.encode())
            elif code == "r":
                columns, rows = map(int, data.split("x"))
                transcriber.resize(rows, columns)
        transcriber.finish()


if __name__ == "__main__":
    main()
