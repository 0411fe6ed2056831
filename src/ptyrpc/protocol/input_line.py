"""The line of input that has been typed so far.

Permission rules apply to whole lines, and one line may be sent in several writes. The keeper holds
the unfinished line too, so that a new server can go on where the last one stopped.
"""

import re
from typing import NamedTuple

from ptyrpc.limits import KIB

_LINE_END = re.compile(rb"\r\n?|\n")
_KEPT_AT_EACH_END = 32 * KIB


class InputLine(NamedTuple):
    """The unfinished line of input. It is `secret` if any part was typed at a password prompt."""

    text: bytes = b""
    secret: bool = False

    def touched_by(self, data: bytes) -> list[bytes]:
        """Return every line that typing `data` would add to, whole and without its ending."""
        *ended, rest = _LINE_END.split(self.text + data) if data else [b""]
        return [*ended, rest] if rest else ended

    def after(self, data: bytes, secret: bool) -> "InputLine":
        """Return the line that is unfinished after `data`. A very long one loses its middle."""
        start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        text = data[start:] if start else self.text + data
        if len(text) > 2 * _KEPT_AT_EACH_END:
            text = text[:_KEPT_AT_EACH_END] + text[-_KEPT_AT_EACH_END:]
        return InputLine(text, bool(text) and (secret or (self.secret and not start)))
