"""Clean text: output with its escape sequences and cursor moves applied, as a person sees it."""

from collections.abc import Callable
from functools import partial

from ptyrpc.limits import KIB, MATCHED_LINE_CHARACTERS, SCREEN_SIDE
from ptyrpc.output.text.escapes import INERT, split_unfinished
from ptyrpc.output.text.line_editor import CONTROL, LineEditor

_LONGEST_SEQUENCE = 4 * KIB
_REPLAYED_EDITS = 32 * KIB


def clean(raw: bytes, columns: int = 0) -> str:
    """Return the clean text of whole lines, on a terminal of this width. A pipe has 0 `columns`."""
    text = _decode_and_strip(raw).replace("\r\n", "\n")
    if not CONTROL.search(text):
        return text
    return "\n".join(
        _edited(line, columns).text() if CONTROL.search(line) else line for line in text.split("\n")
    )


class LineCleaner:
    """Cleans one line that arrives in pieces, and uses bounded memory however long it is."""

    def __init__(self, columns: int = 0, preceding: Callable[[int], bytes] | None = None) -> None:
        """If the line has begun already, `preceding` returns up to so many of its last bytes.

        They are not part of the text, but they place the cursor, and may end in mid-sequence.
        """
        self._editor = LineEditor(columns, preceding and partial(_column_after, preceding))
        self._carried = split_unfinished(preceding(_LONGEST_SEQUENCE))[1] if preceding else b""
        # How many of the last bytes belong to an unfinished character or escape sequence.
        self.unsettled_bytes = 0

    @property
    def overflowed(self) -> bool:
        return self._editor.overflowed

    @property
    def held_bytes(self) -> int:
        return self._editor.held_bytes

    def resize(self, columns: int) -> None:
        self._editor.resize(columns)

    def feed(self, raw: bytes) -> None:
        data, was_open = self._carried + raw, bool(self._carried)
        settled, self._carried = split_unfinished(data)
        if settled == 0 and was_open:
            self.unsettled_bytes += len(raw)
        else:
            self.unsettled_bytes = len(data) - settled
            self._editor.write(_decode_and_strip(data[:settled]))

    def finish(self) -> None:
        """End the line. A character that is still incomplete is then treated as invalid."""
        self._editor.write(_decode_and_strip(self._carried))
        self._carried, self.unsettled_bytes = b"", 0

    def text(self) -> str:
        return self._editor.text()


def _decode_and_strip(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    return INERT.sub("", text) if "\x1b" in text else text


def _edited(line: str, columns: int) -> LineEditor:
    editor = LineEditor(columns)
    editor.write(line)
    return editor


def _column_after(preceding: Callable[[int], bytes], columns: int) -> int:
    """Return the column at which the preceding output left the cursor."""
    raw = preceding(_REPLAYED_EDITS)
    if len(raw) == _REPLAYED_EDITS and b"\r" not in raw:
        raw = preceding(MATCHED_LINE_CHARACTERS)
    raw = raw[raw.rfind(b"\r") + 1 : split_unfinished(raw)[0]]
    text = _decode_and_strip(raw)
    # Plain text is quick to lay out. Of anything else, a bounded part must do.
    if not (text.isascii() and text.isprintable()):
        text = text[-_REPLAYED_EDITS:]
    return min(_edited(text, columns).column(), SCREEN_SIDE)
