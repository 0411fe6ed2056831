"""The grammar of escape sequences, as far as text needs it.

Every ESC starts a new sequence and LF ends any, so a line can be understood alone, and only
the last ESC of a chunk can be unfinished.
"""

import re

# A sequence that neither moves the cursor within the line nor erases in it. Its last byte is
# optional, so that a broken sequence goes too. Colours come first, being the commonest.
INERT = re.compile(
    r"""\x1b(?:
        \[[0-9;]{0,256}m
      | \[(?![0-9]{0,9}[CDGK])[0-?]{0,256}[ -/]{0,16}[@-~]?
      | [\]PX^_][^\x07\x18\x1a\x1b\n]*
      | (?!\[)[ -/]{0,16}[0-~]?
    )""",
    re.VERBOSE,
)

_OPEN_SEQUENCE = re.compile(
    rb"\x1b(?:\[[0-?]{0,256}[ -/]{0,16}|[\]PX^_][^\x07\x18\x1a\n]*|[ -/]{0,16})"
)
_OPEN_CHARACTER = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")
_STRING_OPENERS = (b"\x1b]", b"\x1bP", b"\x1bX", b"\x1b^", b"\x1b_")


def split_unfinished(data: bytes) -> tuple[int, bytes]:
    """Where a trailing unfinished sequence or character starts, and what to carry forward.

    A string's content never shows, so only its opener is carried, however long it grows.
    """
    start = data.rfind(b"\x1b")
    if start >= 0 and _OPEN_SEQUENCE.fullmatch(data, start):
        is_string = data.startswith(_STRING_OPENERS, start)
        return start, data[start : start + 2] if is_string else data[start:]
    if character := _OPEN_CHARACTER.search(data, max(0, len(data) - 3)):
        return character.start(), character[0]
    return len(data), b""
