"""Skipping the frames of a progress bar that later frames overwrite, which saves editing them."""

import re

from ptyrpc.output.text.cells import NARROW, WIDE, is_plainly_narrow, widths

_WIPES = ("\r\x1b[K", "\r\x1b[0K", "\r\x1b[2K", "\x1b[2K\r", "\x1b[2K\x1b[1G", "\x1b[2K\x1b[G")
_RETURN = re.compile(r"\r|\x1b\[1?G")
_WIPE_PARTS = {"\x1b[K": "", "\x1b[0K": "", "\x1b[2K": "", "\x1b[1G": "\r", "\x1b[G": "\r"}


def without_hidden_frames(text: str, columns: int) -> str:
    """Return text that leaves a line as `text` would. With 0 `columns`, nothing wraps.

    A frame that wraps leaves a row behind that no later frame covers, so then none is skipped.
    """
    if first_return := _RETURN.search(text):
        first, wipe = first_return.end(), max(map(text.rfind, _WIPES))
        if first < wipe and _stay_in_row(text[first:wipe], columns):
            text = text[:first] + text[wipe:]
    first, last = text.find("\r"), text.rfind("\r")
    if first == last or not is_plainly_narrow(frames := text[first:last]):
        return text
    shown = ""
    for frame in reversed(frames.split("\r")):
        if len(frame) > len(shown):
            shown += frame[len(shown) :]
    return text if 0 < columns < len(shown) else f"{text[:first]}\r{shown}{text[last:]}"


def _stay_in_row(frames: str, columns: int) -> bool:
    if not columns:
        return True
    for sequence, effect in _WIPE_PARTS.items():
        frames = frames.replace(sequence, effect) if "\x1b" in frames else frames
    if not is_plainly_narrow(frames):
        if not frames.replace("\r", "").isprintable():
            return False
        frames = widths(frames).replace(WIDE, 2 * NARROW)
    return max(map(len, frames.split("\r"))) <= columns
