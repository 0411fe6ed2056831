"""Ruling out raw output that cannot match, without cleaning it.

Most patterns need some literal text in any line they match. Cleaning a line in which the
cursor never moves only deletes escape sequences and controls, so that literal must be in the
raw bytes too, at worst with those between its characters. The prefilter errs only towards
"may match".
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import re2

_DELETED = (
    r"(?:\x1b(?:\[[0-?]*[ -/]*[@-~]?|[ -/]*[0-~]?)|[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f])*"
)
_MOVE_OR_STRING = r"\x08|\r[^\r\n]|\x1b(?:\[[0-9]*[CDG]|\[0*[12]K|[\]PX^_])"
# Under case folding these also match the Kelvin sign and the long s.
_ODD_FOLDS = {"k": "\u212a", "s": "\u017f"}
_LONGEST_NEEDLE = 16
_SAMPLE_BYTES = 8192
# Picking out a line costs about as much as searching this many bytes.
_BYTES_PER_SUSPECT = 1024
_FEW_LINES = 16

_TOKEN = re.compile(
    r"""(?P<repeat>[*+?]|\{[0-9]+(?:,[0-9]*)?\})
      | (?P<flags>\(\?[imsU-]*\))
      | (?P<open>\((?:\?P?<\w+>|\?[imsU-]*:)?)
      | (?P<close>\))
      | (?P<bar>\|)
      | (?P<other>[.^$]|\\[dDsSwWbBAz]|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\[^Q]|[^\]\[\\])*\]|[^ -~])
      | \\?(?P<literal>(?<=\\)[ -/:-@\[-`{-~]|(?<!\\)[^\\\[])
      | (?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)


class _NotUnderstood(Exception):
    """The pattern uses syntax that is rare enough to go unsieved."""


class Prefilter:
    """For lines that must hold one of `needles`, which are printable ASCII."""

    def __init__(self, needles: list[str], *, ignore_case: bool) -> None:
        self.needles = needles
        self._ignore_case = ignore_case
        self._rare_bytes: set[int] | None = None

    def may_match(self, raw: bytes) -> bool:
        suspects = self._suspects(raw)
        return bool(suspects) and self._search.search(suspects) is not None

    def _suspects(self, raw: bytes) -> bytes:
        """The lines that hold a needle's rarest byte or, if those are many, all of them.

        A byte is found at memory speed, and no move can make up for a missing one.
        """
        if self._rare_bytes is None:
            sample = raw[:_SAMPLE_BYTES]
            self._rare_bytes = {byte for n in self.needles for byte in self._rarest(n, sample)}
        lines: list[bytes] = []
        for byte in self._rare_bytes:
            end = 0
            while (found := raw.find(byte, end)) >= 0:
                if len(lines) > _FEW_LINES + found // _BYTES_PER_SUSPECT:
                    return raw
                end = raw.find(b"\n", found) + 1 or len(raw)
                lines.append(raw[raw.rfind(b"\n", 0, found) + 1 : end])
        return b"\n".join(lines)

    def _rarest(self, needle: str, sample: bytes) -> set[int]:
        # A space can also come of a move, which a line must then hold.
        choices = [self._first_bytes(char) for char in set(needle[:_LONGEST_NEEDLE]) - {" "}]
        choices = choices or [set(b" \t\r\b\x1b")]
        return min(choices, key=lambda choice: sum(map(sample.count, choice)))

    def _first_bytes(self, char: str) -> set[int]:
        return {form.encode()[0] for form in self._forms(char)}

    def _forms(self, char: str) -> list[str]:
        if not self._ignore_case:
            return [char]
        return [char.lower(), char.upper(), *_ODD_FOLDS.get(char.lower(), "")]

    @cached_property
    def _search(self) -> Any:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        spaced = (
            _DELETED.join(map(self._spell, needle[:_LONGEST_NEEDLE])) for needle in self.needles
        )
        return re2.compile("|".join([_MOVE_OR_STRING, *spaced]).encode(), options)

    def _spell(self, char: str) -> str:
        forms = ("".join(rf"\x{byte:02x}" for byte in form.encode()) for form in self._forms(char))
        return f"(?:{'|'.join(forms)})"


def make_prefilter(pattern: str, literals: list[str], *, ignore_case: bool) -> Prefilter | None:
    """A prefilter for a valid RE2 pattern or any of some literals, if they allow one."""
    needles = [max(re.split(r"[^ -~]", literal), key=len) for literal in literals]
    if pattern:
        try:
            needles += _needles(_TOKEN.finditer(pattern))
        except _NotUnderstood:
            return None
        ignore_case |= re.search(r"\(\?[msU-]*i", pattern) is not None
    return Prefilter(needles, ignore_case=ignore_case) if all(needles) else None


def _needles(tokens: Iterator[re.Match[str]]) -> list[str]:
    """Strings of which a match of this group holds at least one; "" stands for no demand."""
    needles: list[str] = []
    parts: list[str | list[str]] = []
    for token in tokens:
        match token.lastgroup:
            case "literal":
                parts.append(token["literal"])
            case "other":
                parts.append([""])
            case "open":
                parts.append(_needles(tokens))
            case "repeat" if parts:
                parts[-1] = list(parts[-1]) if token[0] == "+" else [""]
            case "bar":
                needles += _most_telling(parts)
                parts = []
            case "close":
                break
            case "flags":
                pass
            case _:
                raise _NotUnderstood
    return needles + _most_telling(parts)


def _most_telling(parts: list[str | list[str]]) -> list[str]:
    """Of a sequence's characters and groups, the demand whose shortest string is longest."""
    demands, run = [], ""
    for part in parts:
        if isinstance(part, str):
            run += part
        else:
            demands += [[run], part]
            run = ""
    return max([*demands, [run]], key=lambda needles: min(map(len, needles)))
