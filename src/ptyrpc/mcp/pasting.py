"""Deciding whether an agent's text is typed or pasted.

A line editor treats typed text as keys, so a tab starts completion and a newline may add
indentation. Pasted text arrives as written, but a newline inside a paste submits nothing.
"""

import re
from typing import NamedTuple

from ptyrpc.client import AsyncClient

# Text with a control character, such as Escape, is meant as key presses.
_KEY_PRESS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_FINAL_NEWLINE = re.compile(r"(\r\n|\r|\n)\Z")
_BRACKETED_PASTE_ON = b"\x1b[?2004h"


class Input(NamedTuple):
    text: str
    keys: list[str]
    paste: bool


async def plan_input(
    client: AsyncClient, session_id: str, text: str, keys: list[str], paste: bool | None
) -> Input:
    """Return what to send. If `paste` is None, several lines are pasted and one line is typed."""
    lines = _FINAL_NEWLINE.sub("", text)
    if paste is not None or "\n" not in lines or _KEY_PRESS.search(text):
        return Input(text, keys, bool(paste))
    if lines == text:
        return Input(text, keys, paste=True)
    # The final newline is pressed after the paste, as the key that sends the same byte.
    keys = ["C-j" if text == f"{lines}\n" else "Enter", *keys]
    # Python's REPL runs an indented block only after a blank line, so there the paste keeps its
    # newline too. A program with no line editor, or a text editor, would get one newline too many.
    if lines.rpartition("\n")[2].startswith((" ", "\t")):
        screen = await client.screen(session_id)
        if _BRACKETED_PASTE_ON in screen.ansi and not screen.alternate:
            return Input(text, keys, paste=True)
    return Input(lines, keys, paste=True)
