"""Turning the names of keys into the bytes that xterm sends for them."""

import re
from typing import NamedTuple

_SHIFT, _ALT, _CONTROL = 1, 2, 4
_MODIFIERS = {
    **dict.fromkeys(("c", "ctrl", "control", "^"), _CONTROL),
    **dict.fromkeys(("m", "alt", "meta"), _ALT),
    **dict.fromkeys(("s", "shift"), _SHIFT),
}
_MODIFIER = re.compile(r"(?:(ctrl|control|alt|meta|shift|[cms])[-+]|(\^))(?=.)", re.I | re.S | re.A)

_CHARACTERS = {
    **dict.fromkeys(("enter", "return"), "\r"),
    **dict.fromkeys(("escape", "esc"), "\x1b"),
    **dict.fromkeys(("bspace", "backspace"), "\x7f"),
    "tab": "\t",
    "space": " ",
}
_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_LETTER_KEYS = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBER_KEYS = {
    **dict.fromkeys(("ic", "insert"), 2),
    **dict.fromkeys(("dc", "delete"), 3),
    **dict.fromkeys(("ppage", "pageup", "pgup"), 5),
    **dict.fromkeys(("npage", "pagedown", "pgdn"), 6),
    "f5": 15,
    "f6": 17,
    "f7": 18,
    "f8": 19,
    "f9": 20,
    "f10": 21,
    "f11": 23,
    "f12": 24,
}
_ODD_CONTROLS = {
    " ": "\0",
    "2": "\0",
    "6": "\x1e",
    "-": "\x1f",
    "/": "\x1f",
    "?": "\x7f",
    "\x7f": "\b",
}
# xterm has no control character for Ctrl with one of these, although other terminals do.
_NOT_CONTROLS_IN_XTERM = "-?"


class Key(NamedTuple):
    """A key's bytes, normally and in the modes that a program can set."""

    normal: bytes
    # In application cursor mode.
    application: bytes
    # At levels 1 and 2 of xterm's modifyOtherKeys. Empty at a level that leaves the key as it is.
    modified: tuple[bytes, bytes] = (b"", b"")


def parse_key(name: str) -> Key | None:
    """Parse a name such as `Enter`, `C-c` or `Alt+Left`. Return None if there is no such key."""
    modifiers, rest = 0, name
    while prefix := _MODIFIER.match(rest):
        modifiers |= _MODIFIERS[(prefix[1] or prefix[2]).lower()]
        rest = rest[prefix.end() :]
    base = rest.lower()
    if base in _CURSOR_KEYS and not modifiers:
        final = _CURSOR_KEYS[base].encode()
        return Key(b"\x1b[" + final, b"\x1bO" + final)
    if sequence := _sequence(base, modifiers):
        return Key(sequence.encode(), sequence.encode())
    # People write `Alt+X` for a lower-case x, but in tmux's notation `M-X` is an upper-case X.
    char = _CHARACTERS.get(base, base if "+" in name else rest)
    if len(char) == 1 and (text := _character(char, modifiers)):
        return Key(text.encode(), text.encode(), _modified(char, modifiers))
    return None


def _sequence(base: str, modifiers: int) -> str | None:
    if (base, modifiers) in (("btab", 0), ("tab", _SHIFT)):
        return "\x1b[Z"
    if base in _NUMBER_KEYS:
        return f"\x1b[{_NUMBER_KEYS[base]}{f';{modifiers + 1}' if modifiers else ''}~"
    if final := _CURSOR_KEYS.get(base) or _LETTER_KEYS.get(base):
        return f"\x1b[1;{modifiers + 1}{final}" if modifiers else f"\x1bO{final}"
    return None


def _character(char: str, modifiers: int) -> str | None:
    if modifiers & _SHIFT:
        char = char.upper()
    if modifiers & _CONTROL and char not in "\r\t\x1b":
        if char not in _ODD_CONTROLS and not (char.isascii() and "@" <= char.upper() <= "_"):
            return None
        char = _ODD_CONTROLS.get(char) or chr(ord(char.upper()) & 0x1F)
    return f"\x1b{char}" if modifiers & _ALT else char


def _modified(char: str, modifiers: int) -> tuple[bytes, bytes]:
    """Return what a key sends at each level of modifyOtherKeys, where that is not the usual.

    Level 1 changes only keys whose modifiers would otherwise be lost. Level 2 changes every key
    that has a modifier, except where Shift or Ctrl merely selects another character.
    """
    if modifiers & _SHIFT:
        char = char.upper()
    elif modifiers & _CONTROL:
        char = char.lower()  # `^C` and `C-C` are usual ways to write `C-c`.
    elif modifiers and char.isupper():
        modifiers |= _SHIFT
    if not modifiers or len(char) != 1 or (char, modifiers) == ("\x7f", _CONTROL):
        return b"", b""
    sequence = b"\x1b[27;%d;%d~" % (modifiers + 1, ord(char))
    is_lost = char in "\r\t" or (char in _NOT_CONTROLS_IN_XTERM and modifiers & _CONTROL)
    only_selects = modifiers == _SHIFT and not (char in "\r\x1b " or "@" <= char <= "\x7f")
    return sequence if is_lost and not modifiers & _ALT else b"", b"" if only_selects else sequence
