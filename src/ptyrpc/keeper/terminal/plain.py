"""Recognising plain output, and finding the colours that a stretch of it leaves in force.

Output is "plain" if it has only text, colours and line erasures. Once it has scrolled away, all
that remains of it is the "pen": the colours and other attributes that later text is drawn with.

Each code in an SGR sequence (`ESC [ ... m`) assigns a value to some of the pen's attributes. So the
pen is decided by the last use of each code, back as far as the last reset.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

from ptyrpc.limits import KIB

_LONGEST_SGR = 256
_MAX_SEQUENCES = 200
_FIRST_CHUNK_BYTES, _LAST_CHUNK_BYTES = 256, 64 * KIB
# In less output than this, looking at each sequence is quicker than compiling a pattern.
_WORTH_A_PATTERN_BYTES = 16 * KIB
_SHIFT_OUT, _SHIFT_IN, _ESCAPE = b"\x0e", b"\x0f", b"\x1b"

BYTE_PATTERNS = re2.Options()
BYTE_PATTERNS.encoding = re2.Options.Encoding.LATIN1
# This matches, after an ESC, a sequence that is not plain or is too long.
_OTHER = rb"[^\[]|\[[0-9;:]*[^0-9;:mK]|\[[0-9;:]{250}"
_OTHER_SEQUENCE = re2.compile(rb"\x1b(?:%s)" % _OTHER, BYTE_PATTERNS)

_SGR = re.compile(rb"\x1b\[([0-9;:]*)m")
# A "regular" sequence has only codes of one or two digits. Three of them take a colour's value.
_CODES = {b"%0*d" % (digits, code) for digits in (1, 2) for code in range(10**digits)}
_WITH_VALUE, _VALUE = {b"38", b"48", b"58"}, rb";(?:5|2;\d+;\d+);\d+"
_CODE = rb"([345]8)%s|(?![345]8)(\d\d?)" % _VALUE
_FIND_CODES = re.compile(_CODE).findall
_REGULAR = re.compile(rb"(?:(?:%s)(?:;|$))*" % _CODE)
# The emulator ignores a sequence that has too many parameters, so a long one is not relied on.
_MAX_PARAMETERS = 16
_RESETS = {b"0", b"00"}
# Each of the codes in one of these sets undoes all the others.
_FOREGROUNDS = {b"%d" % code for code in (*range(30, 40), *range(90, 98))}
_BACKGROUNDS = {b"%d" % code for code in range(40, 50)}


class PlainScanner:
    """Looks at each batch of output once, and can then sum up a plain stretch cheaply."""

    def __init__(self) -> None:
        # From the position `_familiar_from` on, SGR sequences have no codes but these.
        self._familiar: frozenset[bytes] = frozenset()
        self._familiar_from = self._end = 0

    def is_plain(self, data: bytes, end: int) -> bool:
        """Scan output that ends at the position `end`, and does not begin inside a sequence."""
        self._end = end
        plain = _SHIFT_OUT not in data and _SHIFT_IN not in data
        if _ESCAPE in data and (not self._familiar or _anything_but(self._familiar).search(data)):
            self._familiar_from = end
            return plain and not _OTHER_SEQUENCE.search(data)
        return plain

    def pen_changes(self, read: Callable[[int, int], bytes], start: int, end: int) -> bytes | None:
        """Return sequences that do to the pen what the plain output from `start` to `end` does.

        Return None if that takes too many. This works backwards, and usually needs only the last
        few lines: they have a reset, or else all the codes that the rest is known to have.
        """
        found = _LastUses()
        position, size = end, _FIRST_CHUNK_BYTES
        while not found.is_reset:
            if self._familiar <= found.codes:
                position = min(position, self._familiar_from)
            if position <= start:
                break
            # Chunks overlap, so that each sequence is whole in one of them.
            chunk = read(max(start, position - size), min(end, position + _LONGEST_SGR))
            position, size = position - size, min(4 * size, _LAST_CHUNK_BYTES)
            if len(chunk) < _WORTH_A_PATTERN_BYTES or _anything_but(found.codes).search(chunk):
                found.add_earlier(chunk)
            if len(found.sequences) > _MAX_SEQUENCES:
                return None
        codes = frozenset() if found.is_reset else found.codes
        if codes != self._familiar:
            self._familiar, self._familiar_from = codes, self._end
        return b"".join(b"\x1b[%sm" % parameters for parameters in reversed(found.sequences))


class _LastUses:
    """The SGR sequences that no later one undoes, latest first, and the codes that they cover."""

    def __init__(self) -> None:
        self.sequences: dict[bytes, None] = {}
        self.codes: frozenset[bytes] = frozenset()
        self.is_reset = False

    def add_earlier(self, output: bytes) -> None:
        for parameters in dict.fromkeys(reversed(_SGR.findall(output))):
            codes = _codes(parameters)
            # Nothing is assumed about an irregular sequence, except that it undoes its own copies.
            if codes is None or not codes <= self.codes:
                self.sequences.setdefault(parameters)
            if codes:
                self.codes |= codes
                self.is_reset = not codes.isdisjoint(_RESETS)
            if self.is_reset or len(self.sequences) > _MAX_SEQUENCES:
                return


@lru_cache(512)
def _codes(parameters: bytes) -> frozenset[bytes] | None:
    """Return the codes whose earlier uses a sequence undoes, or None if it is not regular."""
    is_short = parameters.count(b";") < _MAX_PARAMETERS
    if not (is_short and _REGULAR.fullmatch(parameters)) or parameters.endswith(b";"):
        return None
    codes = {with_value or simple for with_value, simple in _FIND_CODES(parameters or b"0")}
    return frozenset(codes.union(*(same for same in (_FOREGROUNDS, _BACKGROUNDS) if codes & same)))


@lru_cache(8)
def _anything_but(codes: frozenset[bytes]) -> Any:
    """Return a pattern that finds every sequence but line erasures and regular uses of `codes`.

    Matching the allowed output instead would be simpler, but RE2 then takes up to five times as
    long, because it cannot jump from one ESC to the next.
    """
    known = b"|".join(code + _VALUE * (code in _WITH_VALUE) for code in sorted(codes))
    unknown = [
        rb"(?:%s)[;m]" % b"|".join(sorted(_CODES - codes)),
        rb"\d{3}",
        # A colour whose value is missing or incomplete.
        rb"[345]8(?:m|;[^25]|;[25][^;]|;2;\d*(?:;\d*)?m)",
    ]
    # The first branch is for a reset with no code, an empty parameter, and a colon.
    sgr = rb"[;m]|[0-9;]*(?:;[;m]|:)|(?:(?:%s);)*(?:%s)" % (known, b"|".join(unknown))
    return re2.compile(rb"\x1b(?:%s|\[(?:%s))" % (_OTHER, sgr), BYTE_PATTERNS)
