"""The lines that input adds up to, across writes."""

import re
import termios
from typing import Any, NamedTuple

from ptyrpc.limits import KIB

_LINE_END = re.compile(rb"\r\n?|\n")
_KEPT_AT_EACH_END = 32 * KIB


class InputLine(NamedTuple):
    """The unfinished line of input. It is `secret` if any of it met a password prompt."""

    text: bytes = b""
    secret: bool = False

    def touched_by(self, data: bytes) -> list[bytes]:
        """Every line that `data` adds to, whole and without its ending."""
        *ended, rest = _LINE_END.split(self.text + data) if data else [b""]
        return [*ended, rest] if rest else ended

    def after(self, data: bytes, secret: bool) -> "InputLine":
        start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        text = data[start:] if start else self.text + data
        if len(text) > 2 * _KEPT_AT_EACH_END:
            text = text[:_KEPT_AT_EACH_END] + text[-_KEPT_AT_EACH_END:]
        return InputLine(text, bool(text) and (secret or (self.secret and not start)))


class LineDiscipline:
    """How a terminal's present settings treat input."""

    def __init__(self, terminal: int) -> None:
        attributes: list[Any] = termios.tcgetattr(terminal)
        self._input_flags, _, _, self._local_flags, _, _, self._characters = attributes
        self.canonical = bool(self._local_flags & termios.ICANON)
        self.secret = self.canonical and not self._local_flags & termios.ECHO

    def character(self, index: int) -> bytes:
        """A special character such as VEOF, or nothing if it is disabled."""
        return bytes(self._characters[index]).strip(b"\0")

    def measure(self, data: bytes, pending: int) -> tuple[int, int]:
        """The longest that the kernel's line grows in canonical mode, and how long it is left."""
        if self.canonical and data.translate(None, b"".join([*self._characters, b"\r\n"])) == data:
            return pending + len(data), pending + len(data)  # No byte of it is special.
        endings = self._endings()
        erase, literal_next = self.character(termios.VERASE), self.character(termios.VLNEXT)
        specials = b"[%s]" % re.escape(endings + erase + literal_next + b"\n")
        longest, start, quoted_at = 0, 0, -1
        for special in re.finditer(specials, data):
            pending += special.start() - start
            longest, start = max(longest, pending), special.end()
            if special.start() == quoted_at:
                pending += 1
            elif special[0] in endings:
                pending = 0
            elif special[0] == erase:
                pending = max(pending - 1, 0)
            elif special[0] == literal_next:
                quoted_at = start
            else:
                pending += 1
        pending += len(data) - start
        return max(longest, pending), pending

    def _endings(self) -> bytes:
        """The characters that hand the line to the program, or discard it."""
        indexes = [termios.VEOF, termios.VEOL, termios.VKILL]
        if self._local_flags & termios.ISIG and not self._local_flags & termios.NOFLSH:
            indexes += [termios.VINTR, termios.VQUIT, termios.VSUSP]
        endings = b"".join(map(self.character, indexes))
        if not self._input_flags & termios.INLCR:
            endings += b"\n"
        if self._input_flags & termios.ICRNL and not self._input_flags & termios.IGNCR:
            endings += b"\r"
        return endings
