"""The kernel's line editing, which decides how much input a terminal can take without loss."""

import re
import termios
from typing import Any


class LineDiscipline:
    """A snapshot of a terminal's settings for input.

    In `canonical` mode the kernel collects a whole line before the program can read any of it.
    `secret` means canonical mode with echo turned off, which is how programs ask for a password.
    """

    def __init__(self, terminal: int) -> None:
        attributes: list[Any] = termios.tcgetattr(terminal)
        self._input_flags, _, _, self._local_flags, _, _, self._characters = attributes
        self.canonical = bool(self._local_flags & termios.ICANON)
        self.echo = bool(self._local_flags & termios.ECHO)
        self.secret = self.canonical and not self.echo

    def character(self, index: int) -> bytes:
        """Return a special character such as VEOF, or no bytes if it is disabled."""
        return bytes(self._characters[index]).strip(b"\0")

    def measure(self, data: bytes, pending: int) -> tuple[int, int]:
        """Work out what `data` does to a canonical-mode line that holds `pending` bytes.

        Return the greatest length that the line reaches, and its length at the end.
        """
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
        """Return the characters that hand the line to the program, or discard it."""
        indexes = [termios.VEOF, termios.VEOL, termios.VKILL]
        if self._local_flags & termios.ISIG and not self._local_flags & termios.NOFLSH:
            indexes += [termios.VINTR, termios.VQUIT, termios.VSUSP]
        endings = b"".join(map(self.character, indexes))
        if not self._input_flags & termios.INLCR:
            endings += b"\n"
        if self._input_flags & termios.ICRNL and not self._input_flags & termios.IGNCR:
            endings += b"\r"
        return endings
