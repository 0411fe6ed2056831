"""Ruling out raw output that cannot match a pattern, without the cost of cleaning it.

Most patterns can only match a line that holds some literal text, which is called a needle here. If
the cursor never moves within a line and no character is repeated, cleaning it only deletes escape
sequences and control characters, whatever the terminal's width. The needle must then be in the raw
bytes too, at worst with such sequences between its characters. The prefilter may pass output that
does not match, but never rejects output that does.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import re2

_DELETED = (
    r"(?:\x1b(?:\[[0-?]*[ -/]*[@-~]?|[ -/]*[0-~]?)|[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f])*"
)
_MOVES_AND_STRINGS = (r"\x08", r"\r[^\r\n]", r"\x1b(?:\[[0-9]*[ACDGb]|\[0*[12]K|[\]PX^_])")
# Under case folding these also match the Kelvin sign and the long s.
_ODD_FOLDS = {"k": "\u212a", "s": "\u017f"}
_LONGEST_NEEDLE = 16
_SAMPLE_BYTES = 8192
# Picking out a line costs about as much as searching this many bytes.
_BYTES_PER_CANDIDATE = 1024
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
    """The pattern uses rare syntax that is not parsed here, so it gets no prefilter."""


class Prefilter:
    """Passes the lines that may hold one of `needles`, which are printable ASCII."""

    def __init__(self, needles: list[str], *, ignore_case: bool) -> None:
        self.needles = needles
        self._ignore_case = ignore_case
        self._rare_bytes: set[int] | None = None

    def may_match(self, raw: bytes) -> bool:
        candidates = self._candidate_lines(raw)
        return bool(candidates) and any(regex.search(candidates) for regex in self._regexes)

    def _candidate_lines(self, raw: bytes) -> bytes:
        """Return the lines that hold a needle's rarest byte or, if there are many, all of `raw`.

        Looking for one byte is very fast. Cursor movement cannot add a character, and REP only
        repeats one of the same line, so a line without that byte cannot match.
        """
        if self._rare_bytes is None:
            sample = raw[:_SAMPLE_BYTES]
            self._rare_bytes = {byte for n in self.needles for byte in self._rarest(n, sample)}
        lines: list[bytes] = []
        for byte in self._rare_bytes:
            end = 0
            while (found := raw.find(byte, end)) >= 0:
                if len(lines) > _FEW_LINES + found // _BYTES_PER_CANDIDATE:
                    return raw
                end = raw.find(b"\n", found) + 1 or len(raw)
                lines.append(raw[raw.rfind(b"\n", 0, found) + 1 : end])
        return b"\n".join(lines)

    def _rarest(self, needle: str, sample: bytes) -> set[int]:
        # Cursor movement can add spaces, so a space is no use as the rarest byte. For a needle of
        # only spaces, look for any byte that can produce one.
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
    def _regexes(self) -> list[Any]:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        spaced = (
            _DELETED.join(map(self._character_regex, needle[:_LONGEST_NEEDLE]))
            for needle in self.needles
        )
        parts = [*_MOVES_AND_STRINGS, *spaced]
        # RE2 skips quickly to a pattern's first byte if that can have only one value. So four
        # searches are then faster than one for their alternation.
        if len(self.needles) > 1 or self._ignore_case:
            parts = ["|".join(parts)]
        return [re2.compile(part.encode(), options) for part in parts]

    def _character_regex(self, char: str) -> str:
        forms = ("".join(rf"\x{byte:02x}" for byte in form.encode()) for form in self._forms(char))
        return f"(?:{'|'.join(forms)})"


def make_prefilter(pattern: str, literals: list[str], *, ignore_case: bool) -> Prefilter | None:
    """Return a prefilter for a valid RE2 pattern and literals, or None if a needle is lacking."""
    needles = [max(re.split(r"[^ -~]", literal), key=len) for literal in literals]
    if pattern:
        try:
            needles += _needles(_TOKEN.finditer(pattern))
        except _NotUnderstood:
            return None
        ignore_case |= re.search(r"\(\?[msU-]*i", pattern) is not None
    return Prefilter(needles, ignore_case=ignore_case) if all(needles) else None


def _needles(tokens: Iterator[re.Match[str]]) -> list[str]:
    """Parse one group of a pattern, and return strings of which any match holds at least one.

    An empty string among them means that the group can match without any particular text.
    """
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
                needles += _best_needles(parts)
                parts = []
            case "close":
                break
            case "flags":
                pass
            case _:
                raise _NotUnderstood
    return needles + _best_needles(parts)


def _best_needles(parts: list[str | list[str]]) -> list[str]:
    """Choose the needles for a sequence of characters and groups, all of which must match.

    Each run of characters and each group offers needles. The most selective offer is the one whose
    shortest needle is longest.
    """
    choices, run = [], ""
    for part in parts:
        if isinstance(part, str):
            run += part
        else:
            choices += [[run], part]
            run = ""
    return max([*choices, [run]], key=lambda needles: min(map(len, needles)))
