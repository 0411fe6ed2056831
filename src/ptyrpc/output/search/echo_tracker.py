"""Following the echo of typed lines through the output, one line of output at a time.

The typed lines are expected to be drawn once, in order. A line of output is echo if it draws the
next part of them, or if it belongs to a repaint, which starts with a move upwards. Whatever else is
drawn is the program's own output, even if it equals the input.

Bracketed paste mode is only a hint. While it is on, a line editor is taken to be reading, which is
called `editing` here. Some editors never use the mode, and some programs never switch it off.
"""

import re
from copy import copy
from typing import NamedTuple

from ptyrpc.output.search.drawing import (
    RETURN,
    STYLE,
    UP,
    WORD,
    Drawing,
    Span,
    has_other_words,
    squeezed,
    unique_ending,
)
from ptyrpc.output.text.clean import clean

PASTE_MODE, PASTE_ON, PASTE_OFF = b"\x1b[?2004", b"\x1b[?2004h", b"\x1b[?2004l"

# An unfinished line that could still turn into echo counts as output after so long a silence.
POSSIBLE_ECHO_SECONDS, LIKELY_ECHO_SECONDS = 0.25, 2.0

# An editor has accepted a line when it leaves paste mode, or marks the start of a command's output.
_ACCEPTED = re.compile(re.escape(PASTE_OFF) + rb"|\x1b\]133;C")
_WRAP_ON, _WRAP_OFF = b"\x1b[?7h", b"\x1b[?7l"
# Echoes come in order, but a program may read some lines without drawing them.
_LOOK_AHEAD = 16
# After so many lines with no echo, the tracker rests until a line editor starts to read.
_PATIENCE_LINES = 500
_SHORTEST_PIECE, _ROW_PIECE = 3, 12
_LONGEST_PROMPT = 256


class Expected(NamedTuple):
    """What a tracker looks for. All of this text is without whitespace."""

    lines: list[str]
    # If an earlier write began the first line, this write's part of it. The earlier part may have
    # been a key for some other program, and is then never drawn.
    first_alone: str
    # The lines of earlier writes, which an editor may not have drawn yet.
    earlier: list[str]
    # What stood before the cursor when the input was typed.
    prompt: str
    # The prompt, the input and any other text that a repaint may hold.
    known: str
    kernel_echo: bool | None
    # Whether the input is more than the kernel's buffer holds.
    has_backlog: bool


class Verdict(NamedTuple):
    """How an unfinished line may be matched."""

    # The part of the line that is not echo, or None for all of it.
    output: str | None
    # How long the program must have been silent first.
    seconds: float = 0


class EchoTracker:
    def __init__(self, expected: Expected, *, editing: bool) -> None:
        self._expected = expected
        self._lines, self._known = expected.lines, expected.known
        # The next character that is expected is at `_drawn` in line number `_line`.
        self._line = self._drawn = 0
        self._editing = editing
        # Whether the editor began to read after the input was typed, and so draws a new prompt.
        self._new_prompt = False
        self._editor_echoes = self._has_echoed = self._has_answered = False
        # Input that the kernel has echoed is drawn again if a line editor reads it.
        self._echoes_again = bool(expected.kernel_echo)
        self._at_cursor = self._may_repaint = True
        self._repaint_rows = 0
        self._repainted = ""
        # How many lines had been drawn at the last repaint, and the text that only their end has.
        self._ending = 0, ""
        self._in_frame = self._scrolled = False
        self._patience = _PATIENCE_LINES
        # Whether the line that was read last is echo beyond doubt.
        self._sure = False

    @property
    def resting(self) -> bool:
        """Whether only a line that switches bracketed paste mode needs to be read."""
        return self._patience <= 0 or not (self._expects_input or self._may_repaint)

    @property
    def lines_drawn(self) -> int:
        """How many of the typed lines have had their echo."""
        return self._line

    def take_overdue(self, line: str, lines_drawn: int) -> bool:
        """Return whether a line that passed as output holds input that has had no echo yet.

        `lines_drawn` is what that property was when the line came.
        """
        characters = squeezed(line)
        if self._is_backlog(characters, lines_drawn):
            return True
        if self._patience > 0 or not self._expects_input:
            return False
        for number in range(self._line, min(self._line + _LOOK_AHEAD, len(self._lines))):
            if characters.endswith(self._lines[number]):
                self._line, self._drawn, self._patience = number + 1, 0, _PATIENCE_LINES
                return True
        return False

    def read(self, raw: bytes, visible: str) -> str | None:
        """Take the next line. Return the part of it that is not echo, or None if it has no echo."""
        accepted = None if self._at_cursor else _ACCEPTED.search(raw)
        if accepted and not (Drawing(raw[: accepted.start()]).characters or Drawing(raw).rows_up):
            self._end_editing()
        head, on, rest = raw.partition(PASTE_ON)
        if on and not self._editing:
            output = self._read_with_new_prompt(head, rest, visible)
        else:
            output = self._read(raw, visible)
        if PASTE_MODE in raw:
            self._editing = raw.rfind(PASTE_ON) > raw.rfind(PASTE_OFF)
        return output

    def judge_unfinished(self, raw: bytes, visible: str) -> Verdict:
        """Judge a line that may still grow. It is not taken, and must be passed again."""
        trial = copy(self)
        output = trial.read(raw, visible)
        if output is None and self._is_backlog(squeezed(visible), self._line):
            return Verdict("")
        if output is None:
            return Verdict(None, trial._seconds_of_doubt(Drawing(raw.rpartition(PASTE_ON)[2])))
        if output:
            return Verdict(
                output, LIKELY_ECHO_SECONDS if STYLE in Drawing(raw).text else POSSIBLE_ECHO_SECONDS
            )
        # A prompt that has been repainted without the input may well be the next prompt.
        shown, prompt = squeezed(visible), self._expected.prompt
        shows_input = has_other_words(visible, prompt) or any(map(shown.endswith, self._lines))
        return Verdict("") if trial._sure and shows_input else Verdict(None, LIKELY_ECHO_SECONDS)

    @property
    def _expects_input(self) -> bool:
        # Once an editor has shown that it draws the input, what is drawn without it is output.
        in_turn = self._editing or self._drawn > 0 or not self._editor_echoes
        return in_turn and self._line < len(self._lines)

    def _is_backlog(self, characters: str, lines_drawn: int) -> bool:
        """Return whether this is a piece of input that is still to come, echoed out of turn.

        Input beyond the kernel's buffer enters it late, and is echoed if a command is running then.
        """
        if not (self._expected.has_backlog and characters):
            return False
        later = self._lines[lines_drawn:]
        return characters in later or (
            len(characters) > _ROW_PIECE and characters in "".join(later)
        )

    def _end_editing(self) -> None:
        """The editor has accepted a line, and so has drawn as much of it as it ever will."""
        self._editing = self._may_repaint = self._scrolled = False
        if self._drawn and self._editor_echoes:
            self._line, self._drawn = self._line + 1, 0

    def _end_drawing(self, drawing: Drawing) -> None:
        """The editor has left paste mode after drawing a line, so it owes no more rows of that.

        It may have left out the middle of a line that is taller than the screen.
        """
        self._repaint_rows, self._scrolled = 0, False
        if self._drawn and drawing.characters.endswith(self._lines[self._line][-_SHORTEST_PIECE:]):
            self._line, self._drawn = self._line + 1, 0

    def _read_with_new_prompt(self, head: bytes, rest: bytes, visible: str) -> str | None:
        """Read a line in which an editor starts. `head` may be output that had no newline."""
        shown = clean(head)
        first = self._read(head, shown) if shown.strip() else None
        first = "" if self._is_backlog(squeezed(shown), self._line) else first
        self._editing = self._new_prompt = self._may_repaint = True
        self._at_cursor, self._patience, self._repaint_rows = False, _PATIENCE_LINES, 0
        if self._echoes_again and not self._editor_echoes:
            self._line = self._drawn = 0
            self._has_echoed, self._editor_echoes = False, True
        second = self._read(rest, visible)
        if second is None:
            return None if first is None else first + clean(rest)
        if first is None:
            first = shown if has_other_words(shown, self._expected.prompt) else ""
        return first + second

    def _read(self, raw: bytes, visible: str) -> str | None:
        drawing = Drawing(raw)
        self._patience -= 1
        self._repaint_rows -= 1
        self._sure = False
        if self._starts_midway(drawing):
            self._scrolled = self._editor_echoes = True
        if span := self._take_input(drawing, visible):
            output: str | None = self._output_around(drawing, span, visible)
            self._may_repaint = True
            # A repaint may draw this line's prompt again.
            self._known = self._expected.known + drawing.characters[: span.start][-_LONGEST_PROMPT:]
        elif self._continues_frame(raw) or (
            self._scrolled and not has_other_words(drawing.text, self._known)
        ):
            output, self._sure = "", True
        else:
            output = self._output_of_repaint(drawing)
        if output is not None and drawing.characters:
            self._patience = _PATIENCE_LINES
        self._follow_frame(raw, drawing, has_echo=output is not None)
        if self._in_frame and output:
            output = ""
        if output == "" or (self._editing and not WORD.search(drawing.characters)):
            self._follow_repaint(drawing)
        elif drawing.characters:
            self._has_answered, self._repaint_rows, self._scrolled = True, 0, False
            self._may_repaint &= self._editing
        if PASTE_OFF in raw and not Drawing(raw.rpartition(PASTE_OFF)[2]).characters:
            self._end_drawing(drawing)
        self._at_cursor = False
        return output

    # The first drawing of the input

    def _take_input(self, drawing: Drawing, visible: str) -> Span | None:
        """Advance past the input that a line draws, and return where that is."""
        taken: Span | None = None
        while self._expects_input and (span := self._next_span(drawing, visible, taken)):
            taken = span._replace(start=taken.start) if taken else span
            self._drawn += span.length
            whole = self._drawn == len(self._lines[self._line])
            self._sure = drawing.ends_stroke(span) if self._new_prompt else drawing.is_telling(span)
            self._sure |= whole and not self._new_prompt
            self._echoes_again |= not self._editing
            self._editor_echoes |= self._editing and not self._expected.kernel_echo
            self._has_echoed = True
            if whole:
                self._line, self._drawn = self._line + 1, 0
            if not (whole and self._editing):
                break
        return taken

    def _starts_midway(self, drawing: Drawing) -> bool:
        """Of input that is taller than the screen, an editor may draw only the last rows."""
        if not (self._editing and self._expects_input) or self._drawn:
            return False
        stroke, lines, line = drawing.first_stroke, self._lines, self._line
        return (
            sum(map(len, WORD.findall(stroke))) > _ROW_PIECE
            and lines[line][:_ROW_PIECE] not in squeezed(stroke)
            and not has_other_words(stroke, "".join(lines[line:]))
            and has_other_words(stroke, "".join([self._expected.prompt, *lines[:line]]))
        )

    def _next_span(self, drawing: Drawing, visible: str, taken: Span | None) -> Span | None:
        """Find the expected input. If another line is drawn instead, expect that one."""
        start = taken.end if taken else 0
        rest = self._lines[self._line][self._drawn :]
        span = self._find(drawing, visible, rest, start)
        # Where the line before this one is repainted, what the two have in common proves nothing.
        may_repeat = self._line and (taken or drawing.rows_up or self._repaint_rows >= 0)
        if span and may_repeat and rest[: span.length] in self._lines[self._line - 1]:
            return None
        if span and span.length == len(rest):
            return span
        alone = self._expected.first_alone
        if alone and self._line == 0:
            other = self._find(drawing, visible, alone, start)
            if other and other.length > (span.length if span else 0):
                self._lines, self._drawn = [alone, *self._lines[1:]], 0
                return other
        for number in range(self._line + 1, min(self._line + _LOOK_AHEAD, len(self._lines))):
            later = drawing.find_whole(self._lines[number], span.end if span else start)
            if later and drawing.starts_word(later) and self._is_echo(drawing, later, whole=True):
                self._line, self._drawn = number, 0
                return later
        return span

    def _find(self, drawing: Drawing, visible: str, typed: str, start: int) -> Span | None:
        span = drawing.find_whole(typed, start) or drawing.find_start(typed, start)
        if span is None:
            return None
        if span.length < len(typed) and squeezed(visible).endswith(typed):
            span = Span(span.start, len(drawing.characters), len(typed))
        return span if self._is_echo(drawing, span, whole=span.length == len(typed)) else None

    def _is_echo(self, drawing: Drawing, span: Span, *, whole: bool) -> bool:
        """Decide whether input that was found in a line is its echo, or is there by chance."""
        expected, telling = self._expected, drawing.is_telling(span)
        if drawing.jumps and not drawing.ends_stroke(span):
            is_word = drawing.starts_word(span) and drawing.ends_word(span)
            return whole and is_word and span.length > _SHORTEST_PIECE
        after_prompt = drawing.follows_only(span, self._known)
        if self._drawn:
            starts_well = after_prompt or telling
        elif expected.kernel_echo is not False and not self._editing:
            starts_well = True  # The kernel puts its echo wherever the output happens to be.
        else:
            # A program that echoes nothing may quote the input. Then other words come before it.
            prompt_is_known = not self._new_prompt and (expected.prompt or not self._editing)
            may_quote = prompt_is_known and not (self._has_echoed or drawing.jumps)
            starts_well = drawing.starts_word(span) and (after_prompt or not may_quote)
        is_suggested = self._at_cursor and after_prompt and drawing.changes_style(span)
        # The kernel echoes long input in blocks, and output can come between them.
        is_block = telling and expected.kernel_echo
        if not starts_well or is_block or (self._editing and (telling or is_suggested)):
            return starts_well
        if whole:
            is_word = expected.kernel_echo or drawing.ends_word(span)
            return drawing.ends_stroke(span) or (after_prompt and is_word and not self._new_prompt)
        is_piece = (after_prompt and drawing.ends_stroke(span)) or span.length >= _SHORTEST_PIECE
        return drawing.ends_row(span) and is_piece and (self._editing or telling or self._drawn > 0)

    def _output_around(self, drawing: Drawing, span: Span, visible: str) -> str:
        before, after, prompt = drawing.before(span), drawing.after(span), self._expected.prompt
        if drawing.jumps:
            return _plain(f"{before} {after}")
        if self._drawn:
            return _plain(after) if self._expected.kernel_echo and not self._editing else ""
        stroke = drawing.text[drawing.last_stroke :]
        if (
            RETURN in after
            and not drawing.rows_up
            and squeezed(stroke) == squeezed(visible)
            and drawing.characters[span.start : span.end] not in squeezed(stroke)
            and has_other_words(stroke, prompt)
        ):
            return visible  # The program has wiped the input, and printed something in its place.
        output = self._new_text(drawing, len(drawing.text) - len(after))
        if self._editing or drawing.last_stroke > 1 or not has_other_words(before, prompt):
            return output
        return output if self._may_repaint and self._repaint_rows >= 0 else _plain(before) + output

    def _new_text(self, drawing: Drawing, start: int) -> str:
        """Return what is drawn after index `start`, if it is neither a repaint nor a suggestion.

        An editor moves the cursor back over a suggestion or a preview, or gives it another style.
        """
        start = max(start, drawing.last_stroke)
        text, known = drawing.text[start:], self._known
        word = next((word for word in WORD.finditer(text) if word[0] not in known), None)
        if word is None:
            return ""
        lead = text[: word.start()]
        starts_row = start == 0 or drawing.text[start - 1] in RETURN + UP
        follows_input = not starts_row or any(line in squeezed(lead) for line in self._lines)
        return "" if self._editing and follows_input and STYLE in lead else _plain(text)

    # Repaints

    def _output_of_repaint(self, drawing: Drawing) -> str | None:
        expected = self._expected
        if drawing.jumps or not self._may_repaint:
            return None
        if self._editing and (self._new_prompt or self._at_cursor) and self._draws_earlier(drawing):
            self._sure = True
            return ""
        has_news = has_other_words(drawing.text, self._known)
        has_input = has_other_words(drawing.text, expected.prompt)
        if (self._has_answered and not has_input) or (self._new_prompt and not self._has_echoed):
            return None
        self._sure = True
        # With nothing new to draw, as after Enter alone, the cursor's line is repainted in place.
        in_place = self._at_cursor and self._editing and not self._lines
        if drawing.rows_up or in_place:
            return self._new_text(drawing, 0)
        in_rows = self._repaint_rows >= 0 or (self._editing and not drawing.characters)
        return "" if in_rows and not has_news else None

    def _draws_earlier(self, drawing: Drawing) -> bool:
        spans = (drawing.find_whole(line, 0) for line in self._expected.earlier)
        return any(span and drawing.ends_row(span) and drawing.starts_word(span) for span in spans)

    def _follow_frame(self, raw: bytes, drawing: Drawing, *, has_echo: bool) -> None:
        """An editor that wraps by itself switches wrapping off while it draws a frame.

        The rest of a frame that has the input is the editor's too: a suggestion, or completions.
        """
        began = self._in_frame or _WRAP_OFF in raw
        goes_on = began and _WRAP_ON not in raw.rpartition(_WRAP_OFF)[2]
        is_editors = self._editing and (has_echo or not drawing.characters) and not drawing.jumps
        self._in_frame = goes_on and is_editors

    def _continues_frame(self, raw: bytes) -> bool:
        """Return whether a line starts with more of the editor's frame, which is always styled."""
        rest = Drawing(raw.partition(_WRAP_ON)[0]) if self._in_frame else None
        return bool(rest and rest.characters and STYLE in rest.text)

    def _follow_repaint(self, drawing: Drawing) -> None:
        """Count the rows that a repaint may still draw. It is over with the input's end."""
        if drawing.rows_up:
            self._repaint_rows = drawing.rows_up
            self._repainted = squeezed(drawing.text.rpartition(UP)[2])
        elif self._repaint_rows >= 0:
            self._repainted += drawing.characters
        else:
            return
        count = self._line + bool(self._drawn)
        if self._ending[0] != count:
            self._ending = count, unique_ending("".join(self._lines[:count]))
        # Editors that do not use paste mode repaint at most the rest of the input, in one line.
        ending = self._ending[1] if self._editor_echoes else self._ending[1][-1:]
        reached_end = ending and self._repainted.endswith(ending)
        if reached_end or not (self._repainted or self._editing):
            self._repaint_rows = 0

    # Unfinished lines

    def _seconds_of_doubt(self, drawing: Drawing) -> float:
        """Return how long to wait for a line that looks like output to turn into echo."""
        expected = self._expected
        has_news = has_other_words(drawing.text, self._known)
        if not self._expects_input:
            # An editor draws a preview under the input first, and only then moves back up.
            is_preview = has_news and drawing.text.startswith(STYLE) and not self._editor_echoes
            return POSSIBLE_ECHO_SECONDS if is_preview and expected.kernel_echo is False else 0
        span = drawing.find_start(self._lines[self._line][self._drawn :], 0)
        if span and (drawing.ends_stroke(span) or drawing.changes_style(span)):
            after_prompt = drawing.follows_only(span, self._known)
            if drawing.starts_word(span) and (self._editing or after_prompt):
                return LIKELY_ECHO_SECONDS
            return POSSIBLE_ECHO_SECONDS
        if self._editing and not self._new_prompt and not has_news:
            return LIKELY_ECHO_SECONDS
        return POSSIBLE_ECHO_SECONDS if self._editing and self._has_echoed else 0


def _plain(text: str) -> str:
    return re.sub(r"[^\S \t]", "", text)
