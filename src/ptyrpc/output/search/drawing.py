"""The characters that a line of output draws, in the order in which it draws them.

Line editors overwrite, repaint and wrap their input, but they all draw its characters in order. So
input is looked for among the drawn characters, overwritten ones included. Whitespace is left out on
both sides, because editors add it where they wrap and replace it by cursor moves.
"""

import re
from bisect import bisect_left
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

from ptyrpc.output.text.escapes import INERT
from ptyrpc.output.text.line_editor import CONTROL

# In a drawing's text, these stand for escape sequences. They all count as whitespace.
STYLE, RETURN, MOVE, UP = "\x1c", "\r", "\x0b", "\x0c"

_TOKEN = re.compile(
    rf"""(?P<style>\x1b\[[0-9;:]*m)
      | (?P<up>\x1b\[(?P<rows>[0-9]{{0,9}})[AF]|\x1bM)
      | (?P<return>\r|\x1b\[[01]?G)
      | (?P<move>\x08|\x1b\[[0-9]*[BCDEG]|\x1b8|\x1b\[u)
      | (?P<jump>\x1b\[[0-9;]*[Hfd])
      | \x1b\[\??[0-9]*[@-~] | {INERT.pattern} | {CONTROL.pattern}""",
    re.VERBOSE,
)
_MARKERS: dict[str | None, str] = {"style": STYLE, "up": UP, "return": RETURN, "move": MOVE}
_ANY_MOVE = re.compile(f"[{RETURN}{MOVE}{UP}]")
_NOT_SPACE = re.compile(r"\S")
WORD = re.compile(r"\w+")

# So many characters in a row are taken to be input and not chance.
_TELLING_LENGTH = 8
# An editor may put this many characters between two pieces of input, where it wraps or completes.
_WIDEST_GAP = 3
_MOST_PIECES = 32


class Span(NamedTuple):
    """Where the first `length` characters of some input are among a drawing's `characters`."""

    start: int
    end: int
    length: int


def squeezed(text: str) -> str:
    return "".join(text.split())


def has_other_words(text: str, known: str) -> bool:
    """Return whether `text` has a word that is no part of `known`."""
    return any(word[0] not in known for word in WORD.finditer(text))


def unique_ending(text: str) -> str:
    """Return the shortest ending of `text` that occurs nowhere else in it."""
    sizes = range(1, len(text) + 1)
    longer = bisect_left(sizes, True, key=lambda size: text.find(text[-size:]) + size == len(text))
    return text[-1 - longer :]


class Drawing:
    def __init__(self, raw: bytes) -> None:
        # How many rows the cursor went up, and whether the cursor jumped to a screen position.
        self.rows_up = 0
        self.jumps = False
        # A return at the line's end goes back over nothing that matters.
        self.text = _TOKEN.sub(self._marker, raw.decode(errors="replace")).rstrip(RETURN + STYLE)
        self.characters = squeezed(self.text)

    def _marker(self, token: re.Match[str]) -> str:
        if token.lastgroup == "up":
            self.rows_up += max(int(token["rows"] or 1), 1)
        self.jumps |= token.lastgroup == "jump"
        return " " if token.lastgroup == "jump" else _MARKERS.get(token.lastgroup, "")

    @cached_property
    def last_stroke(self) -> int:
        """The index in `text` of the last stroke. A stroke is what is drawn between two moves."""
        return max(map(self.text.rfind, (RETURN, MOVE, UP))) + 1

    @property
    def first_stroke(self) -> str:
        """The first stroke that is not blank."""
        return next(filter(str.strip, _ANY_MOVE.split(self.text)), "")

    @cached_property
    def _stroke_ends(self) -> list[int]:
        return list(accumulate(len(squeezed(stroke)) for stroke in _ANY_MOVE.split(self.text)))

    def index(self, count: int) -> int:
        """Return the index in `text` just after the first `count` of `characters`."""
        return next(islice(_NOT_SPACE.finditer(self.text), count - 1, None)).end() if count else 0

    def before(self, span: Span) -> str:
        return self.text[: self.index(span.start + 1) - 1]

    def follows_only(self, span: Span, known: str) -> bool:
        """Return whether the words before `span` in its stroke are all part of `known`."""
        return not has_other_words(_ANY_MOVE.split(self.before(span))[-1], known)

    def after(self, span: Span) -> str:
        return self.text[self.index(span.end) :]

    def ends_stroke(self, span: Span) -> bool:
        """Return whether the cursor moves, or the line ends, after `span`."""
        return span.end in self._stroke_ends

    def starts_word(self, span: Span) -> bool:
        return span.length >= _TELLING_LENGTH or not _joins(
            self.before(span), self.characters[span.start]
        )

    def ends_word(self, span: Span) -> bool:
        return not _joins(self.characters[span.end - 1], self.after(span))

    def changes_style(self, span: Span) -> bool:
        """Return whether the style changes within `span` or right after it, as at a suggestion."""
        return STYLE in self.text[self.index(span.start + 1) : self.index(span.end) + 1]

    def ends_row(self, span: Span) -> bool:
        """Return whether only decoration, such as a border, follows `span`."""
        return WORD.search(self.characters, span.end) is None

    def find_whole(self, typed: str, start: int) -> Span | None:
        """Find the first drawing of all of `typed` that ends a stroke."""
        for end in self._stroke_ends:
            if self.characters.endswith(typed, start, end):
                return Span(end - len(typed), end, len(typed))
        return None

    def find_start(self, typed: str, start: int) -> Span | None:
        """Find as much as possible of the start of `typed`, which may be drawn in pieces."""
        begin, count = self._longest_prefix(typed, start)
        if not count:
            return None
        end = begin + count
        for _ in range(_MOST_PIECES):
            at, more = self._longest_prefix(typed[count:], end)
            finishes = count + more == len(typed) and at + more == len(self.characters)
            if not more or (at - end > _WIDEST_GAP and more < _TELLING_LENGTH and not finishes):
                break
            if count + more < _TELLING_LENGTH:
                break
            end, count = at + more, count + more
        return Span(begin, end, count)

    def is_telling(self, span: Span) -> bool:
        return span.length >= _TELLING_LENGTH

    def _longest_prefix(self, typed: str, start: int) -> tuple[int, int]:
        """Return where the longest drawn prefix of `typed` is, and its length."""
        find = self.characters.find
        sizes = range(1, min(len(typed), len(self.characters) - start) + 1)
        count = bisect_left(sizes, True, key=lambda size: find(typed[:size], start) < 0)
        # At the line's end is where an editor is still drawing.
        if self.characters.endswith(typed[:count], start):
            return len(self.characters) - count, count
        return find(typed[:count], start), count


def _joins(left: str, right: str) -> bool:
    return left[-1:].isalnum() and right[:1].isalnum()
