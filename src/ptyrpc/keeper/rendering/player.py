"""Playing a log into a transcript, in short steps.

Most output goes to the emulator as it is. The "events" are the exceptions: clears, switches of
screen, links, tabs, the tricks with which shells wrap a line, and sequences that print a lot.
What is drawn on the alternate screen is skipped, and never emulated.
"""

import re
from collections.abc import Callable
from time import monotonic

import re2

from ptyrpc.keeper.rendering.transcript import Transcript
from ptyrpc.limits import DEFAULT_ROWS, KIB, SCREEN_SIDE
from ptyrpc.output.log.timeline import Size
from ptyrpc.output.log.view import LogView, after_newlines
from ptyrpc.output.rendering.budget import TextBudget
from ptyrpc.output.rendering.switches import MODE_SWITCH, RESET, switches
from ptyrpc.output.text.escapes import split_unfinished

# Pipes have no size, so their output is shown on the widest terminal that there can be.
_PIPES_SIZE = Size(0, DEFAULT_ROWS, SCREEN_SIDE)
_STEP_BYTES = 32 * KIB
# An event that starts in a step may end this far beyond it.
_LOOK_AHEAD = 4 * KIB
READ_BYTES = _STEP_BYTES + _LOOK_AHEAD
_SLICE_BYTES = 2 * KIB
# A step's newlines may put this many cells into the scrollback.
_STEP_CELLS = 1_000_000
_STEP_SECONDS = 0.02
_PROBE_SPACING = 256

_MOVE = re.compile(rb"\x1b(?:\[[0-9;]{0,16}[ABEFHLMSTdefru]|\[\??2J|[8DEMc])")
_LAST_MOVE = re.compile(rb"(?s).*" + _MOVE.pattern)
_ERASE_TO_END = re.compile(rb"\x1b\[0?K")
_COLUMN_MOVE = re.compile(rb"\x1b\[[0-9]*[CG]")
_LINK = rb"\x1b\]8;[^;\x00-\x1f]*;([^\x00-\x1f]*)(?:\x07|\x1b\\)"
_NEXT_LINK = re.compile(rb"(?:\x1b\[[0-9;:]*m)*" + _LINK)
_SWITCH = re.compile(MODE_SWITCH)
_LONGEST_URL = 2 * KIB
_options = re2.Options()
_options.encoding = re2.Options.Encoding.LATIN1
_options.never_capture = True
_EVENTS = b"|".join(
    (
        rb"\x1b\[\??[23]J",
        rb"\x1b\[[01]?(?:;[01]?)?[Hf](?:\x1b\[(?:[0-9;]*m|\?25[hl])){0,4}\x1b\[0?J",
        rb"\x1b\[\?3(?:;4)?[hl]",  # Column mode clears the screen too, where it is allowed.
        RESET,
        MODE_SWITCH,
        rb"(?:\r*\n)?" + _LINK,
        rb"\t",
        rb"\\\x1b\[[0-9;]*[DH]",
        rb"\x1b\[[0-9;]{3,}b|\x1b\[[0-9;]{2,}S",
    )
)


def size_at(view: LogView, position: int) -> Size:
    return view.size_at(position) or _PIPES_SIZE


class Player:
    """Plays from `start`, on a blank screen. `check` is called often, and may raise to give up."""

    def __init__(
        self, view: LogView, start: int, budget: TextBudget, check: Callable[[], None]
    ) -> None:
        self.position = start
        self._view = view
        self._check = check
        self._on_pipes = view.size_at(start) is None
        self._size = size = size_at(view, start)
        self._events = _events_at(size.columns)
        self._stream: int | None = None
        self._mid_line = False
        self.transcript = Transcript(size.rows, size.columns, view.locate(start)[0], budget)

    def play(self, end: int, until: Callable[[], bool] = lambda: False) -> bool:
        """Play up to `end` and return True, or return False as soon as `until` holds."""
        while self.step(end):
            if self.position < end and until():
                return False
        return True

    def step(self, end: int, *, one_move: bool = False) -> bool:
        """Play one stretch of output. Return False if nothing whole is left before `end`."""
        self._check()
        if self.position >= end:
            return False
        self._follow_size()
        data = self._read(end)
        length = split_unfinished(data[:_STEP_BYTES])[0]
        if not length and self.position + len(data) == end and len(data) <= _STEP_BYTES:
            return False
        length = length or min(len(data), _STEP_BYTES)
        for resize in self._view.resizes(self.position, self.position + length)[:1]:
            length = resize.position - self.position
            length = split_unfinished(data[:length])[0] or _first_sequence_length(data, length)
        length, in_order = self._stretch(data[:length], one_move)
        in_order &= self._play_stretch(data, length, end)
        self.transcript.take_stock(in_order=in_order)
        return True

    def skip_alternate(self, end: int) -> None:
        """Go to where the program leaves the alternate screen, or to `end` if it does not."""
        start, self.position = self.position, end
        for switch in switches(self._view, start, end):
            self._check()
            if switch and not switch.sequence.endswith(b"h"):
                self.position = switch.start
                break
        self.transcript.jump_to(self._view.locate(self.position)[0])

    def feed_rest(self, end: int) -> None:
        """Feed what an ended session has left unfinished, so that half a character shows."""
        self._feed(self._view.read(self.position, end) + b"\x1b[m")

    def _follow_size(self) -> None:
        size = size_at(self._view, self.position)
        if size[1:] != self._size[1:]:
            self._size, self._events = size, _events_at(size.columns)
            self.transcript.emulator.resize(size.rows, size.columns)
            self.transcript.take_stock()

    def _read(self, end: int) -> bytes:
        limit = min(end, self.position + READ_BYTES)
        data, stream = self._view.read_run(self.position, limit)
        if stream != self._stream and self._mid_line:
            self._feed(b"\n")  # The log also ends a line where the stream changes.
        self._stream = stream
        return data

    def _stretch(self, data: bytes, one_move: bool) -> tuple[int, bool]:
        """Return how much of `data` to play, and whether that has no vertical moves.

        Lines that are simply printed get stretches of their own, so that their offsets are exact.
        """
        most_lines = _STEP_CELLS // self._size.columns
        if data.count(b"\n") > most_lines:
            data = data[: after_newlines(data, most_lines)]
        move = _MOVE.search(data)
        if not move or move.start():
            return move.start() if move else len(data), True
        if one_move:
            return move.end(), False
        # No display is taller than the screen, so the redrawing ends where that many lines follow.
        probe = 0
        while move and data.count(b"\n", probe, move.start()) <= self._size.rows:
            probe = move.end() + _PROBE_SPACING
            move = _MOVE.search(data, probe)
        last = _LAST_MOVE.match(data, 0, probe)
        assert last
        return last.end(), False

    def _play_stretch(self, data: bytes, length: int, end: int) -> bool:
        """Play `length` bytes, or fewer after a costly event. Return False if any were skipped."""
        start, done = self.position, 0
        step_ends = monotonic() + _STEP_SECONDS
        while done < length and (found := self._events.search(data, done)):
            event_start, event_end = found.span()
            if event_start >= length:
                break
            self._feed(data[done:event_start])
            event, done = data[event_start:event_end], event_end
            if _SWITCH.fullmatch(event):
                if event.endswith(b"h"):
                    self.position = start + done
                    self.skip_alternate(end)
                    return False
            elif event.endswith((b"b", b"S")):
                self._feed(event)
                length = done
            else:
                self._on_event(event, data, done)
                length = done if monotonic() > step_ends else length
        self._feed(data[done:length])
        self.position = start + max(done, length)
        return True

    def _on_event(self, event: bytes, data: bytes, after: int) -> None:
        transcript = self.transcript
        if event.endswith((b"\x07", b"\x1b\\")):
            self._on_link(event, _NEXT_LINK.match(data, after))
        elif event.endswith(b"3J"):
            pass  # This erases only the scrollback, which is kept.
        elif event.startswith(b"\x1b"):
            transcript.clear(event)
        elif transcript.grid.in_sequence:
            self._feed(event)
        elif event == b"\t":
            transcript.markers.tab()
        elif event.startswith(b"\\"):
            # Python's REPL ends a row of long input with a backslash, and moves the cursor itself.
            self._feed(b"\\")
            if transcript.grid.cursor[1] >= self._size.columns - 1:
                transcript.markers.mark_going_on()
            self._feed(event[1:])
        elif data.startswith((b"\n", b"\r\n"), after):
            self._feed(event)
        else:
            self._on_padding(event)

    def _on_link(self, event: bytes, following: re.Match[bytes] | None) -> None:
        markers = self.transcript.markers
        newline, _, sequence = event.partition(b"\x1b]8;")
        url = sequence.partition(b";")[2].removesuffix(b"\x07").removesuffix(b"\x1b\\")
        # A link whose text changes colour is often closed and at once opened again.
        if not url and following:
            url = following[1] if following[1][:_LONGEST_URL] == markers.url else b""
        if markers.url:
            markers.set_link(url[:_LONGEST_URL])
        self._feed(newline)
        markers.set_link(url[:_LONGEST_URL])

    def _on_padding(self, event: bytes) -> None:
        """zsh and fish get to a new row by printing a row of spaces. Make that a real newline."""
        transcript = self.transcript
        column = transcript.grid.cursor[1]
        if column and column + len(event) - 1 > self._size.columns:
            transcript.emulator.feed(b"\r\n")
        elif column and transcript.rows_before_cursor():
            # The output filled its last row exactly, so the shell's mark has wrapped already.
            transcript.emulator.feed(b"\r\x1b[K\r\n")
        else:
            self._feed(event)

    def _feed(self, data: bytes) -> None:
        transcript = self.transcript
        transcript.offset += data.count(b"\n")
        transcript.markers.on_output(data)
        if self._on_pipes and data:
            self._mid_line = not data.endswith(b"\n")
            data = data.replace(b"\n", b"\r\n")
        # An erasure straight after a row's last character would erase it. As in clean text it is
        # kept, because gcc and grep erase after every colour, wherever the row happens to end.
        columns, done = self._size.columns, 0
        for erasure in _ERASE_TO_END.finditer(data):
            at = erasure.start()
            row = data.rfind(b"\r", max(at - columns, 0), at)
            if row < 0 or _COLUMN_MOVE.search(data, row, at):
                self._feed_in_slices(data[done:at])
                done = erasure.end() if transcript.grid.cursor[1] == columns else at
        self._feed_in_slices(data[done:])

    def _feed_in_slices(self, data: bytes) -> None:
        for start in range(0, len(data), _SLICE_BYTES):
            self._check()
            self.transcript.emulator.feed(data[start : start + _SLICE_BYTES])


def _events_at(columns: int) -> "re2._Regexp[bytes]":
    # The padding is as wide as the terminal, less the mark that says that a newline was missing.
    return re2.compile(_EVENTS + rb"| {%d,%d}\r" % (max(columns - 2, 1), columns), _options)


def _first_sequence_length(data: bytes, at_least: int) -> int:
    """Return where the next escape sequence starts, so that the one at the start stays whole."""
    following = data.find(b"\x1b", at_least, _STEP_BYTES)
    return following if following > 0 else split_unfinished(data[:_STEP_BYTES])[0] or at_least
