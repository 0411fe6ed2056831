"""Skipping the frames of a progress bar that later frames overwrite, which saves editing them."""

import re

from ptyrpc.output.text.cells import NARROW, WIDE, widths

_WIPES = ("\r\x1b[K", "\r\x1b[0K", "\r\x1b[2K", "\x1b[2K\r", "\x1b[2K\x1b[1G", "\x1b[2K\x1b[G")
_RETURN = re.compile(r"\r|\x1b\[1?G")
_ERASURE = re.compile(r"\x1b\[[02]?K")


def without_hidden_frames(text: str, columns: int) -> str:
    """Return text that leaves a line as `text` would. With 0 `columns`, nothing wraps.

    A frame that wraps leaves a row behind that no later frame covers, so then none is skipped.
    """
    if first_return := _RETURN.search(text):
        first, wipe = first_return.end(), max(map(text.rfind, _WIPES))
        if first < wipe and _stay_in_row(text[first:wipe], columns):
            text = text[:first] + text[wipe:]
    first, last = text.find("\r"), text.rfind("\r")
    if first == last:
        return text
    frames = text[first:last].split("\r")
    joined = "".join(frames)
    if not joined.isprintable() or widths(joined).strip(NARROW):
        return text
    shown = ""
    for frame in reversed(frames):
        if len(frame) > len(shown):
            shown += frame[len(shown) :]
    return text if 0 < columns < len(shown) else f"{text[:first]}\r{shown}{text[last:]}"


def _stay_in_row(frames: str, columns: int) -> bool:
    if not columns:
        return True
    frames = _RETURN.sub("\r", _ERASURE.sub("", frames)) if "\x1b" in frames else frames
    if not frames.replace("\r", "").isprintable():
        return False
    return max(map(len, widths(frames).replace(WIDE, 2 * NARROW).split("\r"))) <= columns
