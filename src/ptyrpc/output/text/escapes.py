"""Recognising escape sequences, as far as clean text needs to.

Every ESC starts a new sequence, and LF ends any sequence. So each line can be parsed by itself, and
in a chunk of output only the last sequence can be unfinished.
"""

import re

# What follows `ESC [` in the sequences that clean text applies. They move the cursor (A to D, G),
# erase (K, J and X), insert or delete cells (@ and P), repeat a character (b) or switch wrapping.
EDIT = r"(?:[0-9]{0,9}[A-DGKXP@b]|0?J|\?7[hl])"

# This matches any other sequence. The last byte is optional, so that a broken sequence matches too.
# Colours come first, as the most common.
INERT = re.compile(
    rf"""\x1b(?:
        \[[0-9;]{{0,256}}m
      | \[(?!{EDIT})[0-?]{{0,256}}[ -/]{{0,16}}[@-~]?
      | [\]PX^_][^\x07\x18\x1a\x1b\n]*
      | (?!\[)[ -/]{{0,16}}[0-~]?
    )""",
    re.VERBOSE,
)

_OPEN_SEQUENCE = re.compile(
    rb"\x1b(?:\[[0-?]{0,256}[ -/]{0,16}|[\]PX^_][^\x07\x18\x1a\n]*|[ -/]{0,16})"
)
_OPEN_CHARACTER = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")
_STRING_OPENERS = (b"\x1b]", b"\x1bP", b"\x1bX", b"\x1b^", b"\x1b_")


def split_unfinished(data: bytes) -> tuple[int, bytes]:
    """Find an unfinished sequence or character at the end of `data`.

    Return the index where it starts, and the bytes to put in front of the next chunk. The content
    of a string sequence, such as a window title, is never shown, so only its opener is returned.
    """
    start = data.rfind(b"\x1b")
    if start >= 0 and _OPEN_SEQUENCE.fullmatch(data, start):
        is_string = data.startswith(_STRING_OPENERS, start)
        return start, data[start : start + 2] if is_string else data[start:]
    if character := _OPEN_CHARACTER.search(data, max(0, len(data) - 3)):
        return character.start(), character[0]
    return len(data), b""
