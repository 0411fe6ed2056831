"""Cutting and quoting text that came from users or programs."""

import json

_NAMED_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def head_bytes(text: str, size: int) -> str:
    """Return the longest start of `text` that takes at most `size` bytes of UTF-8."""
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def tail_bytes(text: str, size: int) -> str:
    """Return the longest end of `text` that takes at most `size` bytes of UTF-8."""
    return text[-size:].encode()[-size:].decode(errors="ignore") if size > 0 else ""


def visible(text: str) -> str:
    """Replace every character that a terminal would act on or hide by a backslash escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    return _NAMED_ESCAPES.get(char) or char.encode("unicode_escape").decode()


def quoted(text: str, most: int = 200) -> str:
    """Prepare text for an error message: shorten it, escape it, and put it in quotes."""
    return f'"{visible(text[:most])}{"..." if len(text) > most else ""}"'


def visible_json(document: bytes) -> bytes:
    """Rewrite JSON with only printable ASCII, for a log that may be shown in a terminal."""
    if document.isascii() and b"\x7f" not in document:
        return document
    return json.dumps(json.loads(document), separators=(",", ":")).encode()
