"""Clean text: output as a person would read it."""

from ptyrpc.output.text.escapes import INERT, split_unfinished
from ptyrpc.output.text.line_editor import CONTROL, LineEditor


def clean(raw: bytes) -> str:
    """The clean text of whole lines, as many at once as there are."""
    text = _strip(raw).replace("\r\n", "\n")
    if not CONTROL.search(text):
        return text
    return "\n".join(_play(line) if CONTROL.search(line) else line for line in text.split("\n"))


class LineCleaner:
    """The clean text of one line that arrives in pieces, in bounded memory."""

    def __init__(self, preceding: bytes = b"") -> None:
        """`preceding` is output before the first piece, which may begin inside a sequence."""
        self._editor = LineEditor()
        self._carried = split_unfinished(preceding)[1]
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
            self._editor.write(_strip(data[:settled]))

    def finish(self) -> None:
        """Nothing more will come, so half a character is now an invalid one."""
        self._editor.write(_strip(self._carried))
        self._carried, self.unsettled_bytes = b"", 0

    def text(self) -> str:
        return self._editor.text()


def _strip(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    return INERT.sub("", text) if "\x1b" in text else text


def _play(line: str) -> str:
    editor = LineEditor()
    editor.write(line)
    return editor.text()
