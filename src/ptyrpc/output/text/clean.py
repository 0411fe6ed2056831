"""Clean text: output with its escape sequences and cursor moves applied, as a person sees it."""

from ptyrpc.output.text.escapes import INERT, split_unfinished
from ptyrpc.output.text.line_editor import CONTROL, LineEditor


def clean(raw: bytes) -> str:
    """Return the clean text of any number of whole lines."""
    text = _decode_and_strip(raw).replace("\r\n", "\n")
    if not CONTROL.search(text):
        return text
    return "\n".join(
        _apply_edits(line) if CONTROL.search(line) else line for line in text.split("\n")
    )


class LineCleaner:
    """Cleans one line that arrives in pieces, and uses bounded memory however long it is."""

    def __init__(self, preceding: bytes = b"") -> None:
        """`preceding` is the output just before the first piece, which may be in mid-sequence."""
        self._editor = LineEditor()
        self._carried = split_unfinished(preceding)[1]
        # How many of the last bytes belong to an unfinished character or escape sequence.
        self.unsettled_bytes = 0

    @property
    def overflowed(self) -> bool:
        return self._editor.overflowed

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


def _apply_edits(line: str) -> str:
    editor = LineEditor()
    editor.write(line)
    return editor.text()
