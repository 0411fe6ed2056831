"""What was typed into a terminal, as far as is needed to recognise its echo."""

import re
from collections import deque
from typing import NamedTuple

from ptyrpc.limits import KIB

# A wait knows of this many writes before its own, and a repeated request of this many in all.
_EARLIER_WRITES = 8
_WRITES_KEPT = 64
_BYTES_KEPT = 256 * KIB

_LINE_END = re.compile(r"\r\n?|\n")
_KEY = re.compile(r"(\x1b(?:\[[0-?]*[ -/]*[@-~]|O?.)?|[\x00-\x08\x0b-\x1f\x7f])")
_ERASES_CHARACTER, _ERASES_WORD, _ERASES_LINE = ("\b", "\x7f"), "\x17", ("\x03", "\x15")


class TypedInput(NamedTuple):
    """One write, which was queued when the output had reached `position`."""

    position: int
    data: bytes
    # Whether the kernel was set to echo it, if that is known.
    kernel_echo: bool | None = None
    # The unfinished line that it continues, and the position at which that line was begun.
    begun: bytes = b""
    begun_at: int | None = None
    earlier: tuple["TypedInput", ...] = ()

    def lines(self) -> list[str]:
        """Return each line that the write adds to, from its start."""
        return typed_lines(self.begun + self.data)


class InputHistory:
    """A session's latest writes. They are held only in memory, and secret ones are not added."""

    def __init__(self) -> None:
        self._writes: deque[tuple[bytes, TypedInput]] = deque()
        self._bytes = 0

    def add(self, request_key: bytes, typed: TypedInput) -> None:
        writes = self._writes
        if not typed.begun:
            typed = typed._replace(begun_at=typed.position)
        elif writes:
            last = writes[-1][1]
            ended_a_line = b"\r" in last.data or b"\n" in last.data
            typed = typed._replace(begun_at=last.position if ended_a_line else last.begun_at)
        writes.append((request_key, typed))
        self._bytes += len(typed.data) + len(typed.begun)
        while self._bytes > _BYTES_KEPT or len(writes) > _WRITES_KEPT:
            oldest = writes.popleft()[1]
            self._bytes -= len(oldest.data) + len(oldest.begun)

    def find(self, request_key: bytes, position: int, data: bytes) -> TypedInput:
        """Return a write with those before it, or only what is given if it has been forgotten."""
        writes = list(self._writes)
        while writes:
            key, typed = writes.pop()
            if (key, typed.position, typed.data) == (request_key, position, data):
                earlier = tuple(write for _, write in writes[-_EARLIER_WRITES:])
                return typed._replace(earlier=earlier)
        return TypedInput(position, data)


def typed_lines(data: bytes) -> list[str]:
    """Return the lines that typing `data` leaves. Erasing keys are applied, and others left out."""
    return [_edited(line) for line in _LINE_END.split(data.decode(errors="replace"))]


def typed_runs(data: bytes) -> list[str]:
    """Return the pieces of text that `data` has between its control keys and line ends."""
    lines = _LINE_END.split(data.decode(errors="replace"))
    return [run for line in lines for run in _KEY.split(line.replace("\t", "\0"))[::2]]


def _edited(line: str) -> str:
    first, *tokens = _KEY.split(line)
    kept = list(first)
    for key, text in zip(tokens[::2], tokens[1::2], strict=True):
        if key in _ERASES_CHARACTER:
            del kept[-1:]
        elif key in _ERASES_LINE:
            kept.clear()
        elif key == _ERASES_WORD:
            while kept and kept[-1].isspace():
                kept.pop()
            while kept and not kept[-1].isspace():
                kept.pop()
        kept += text
    return "".join(kept)
