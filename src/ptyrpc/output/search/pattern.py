"""What callers look for in clean text: an RE2 pattern, literal strings, or both."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import re2

from ptyrpc.errors import invalid
from ptyrpc.limits import KIB
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.search.prefilter import Prefilter, make_prefilter
from ptyrpc.text import head_bytes, quoted

_MIN_PREFILTER_BYTES = 4 * KIB
_ALL_GROUPS_BYTES = 512 * KIB
# A pattern with any of these means something else in a text of many lines than in a single line, so
# it is matched one line at a time.
_SEES_LINE_EDGES = re.compile(r"\\[AzC]|\(\?[a-zA-Z]*-")


class Hit(NamedTuple):
    """A matching line, its index among the lines that were searched, and where its match starts."""

    line_index: int
    line: str
    column: int


class Pattern:
    def __init__(
        self,
        pattern: str,
        literals: Sequence[str] = (),
        *,
        ignore_case: bool = False,
        field: str = "pattern",
    ) -> None:
        """`field` is the request's field that an error names, if the pattern is not valid."""
        self._source, self._literals, self._ignore_case = pattern, list(literals), ignore_case
        sources = [pattern, "|".join(map(re2.escape, literals))]
        try:
            self._in_line = [self._compile(source) for source in sources if source]
            self._in_text = [self._compile(f"(?m){source}") for source in sources if source]
        except re2.error as error:
            cause = quoted(error.args[0].decode(errors="replace"))
            raise invalid(
                field, f"is not valid RE2, which has no look-around or back-references: {cause}"
            ) from None
        # At worst, RE2 takes this many steps for each byte of text.
        self._cost: int = sum(regex.programsize for regex in self._in_line)
        self._line_by_line = _SEES_LINE_EDGES.search(pattern) is not None

    def _compile(self, source: str) -> Any:
        options = re2.Options()
        options.log_errors = False
        options.never_nl = True
        options.case_sensitive = not self._ignore_case
        return re2.compile(source.encode(), options)

    @cached_property
    def _prefilter(self) -> Prefilter | None:
        return make_prefilter(self._source, self._literals, ignore_case=self._ignore_case)

    async def may_match(self, scheduler: ScanScheduler, raw: bytes) -> bool:
        """Check raw output cheaply, and return False only if none of its lines can match."""
        if len(raw) < _MIN_PREFILTER_BYTES or (prefilter := self._prefilter) is None:
            return True
        return await scheduler.run_match(
            lambda: prefilter.may_match(raw), len(raw) * len(prefilter.needles)
        )

    async def hits(self, scheduler: ScanScheduler, text: str, most: int) -> list[Hit]:
        """Return the first `most` lines of `text` that match."""
        return await scheduler.run_match(
            lambda: self._hits(text.encode(), most), len(text) * self._cost
        )

    async def groups(self, scheduler: ScanScheduler, line: str) -> list[str]:
        """Return the capture groups of a matching line, cut so that together they fit a reply."""
        if not self._source or not self._in_line[0].groups:
            return []
        match = await scheduler.run_match(
            lambda: self._in_line[0].search(line.encode()), len(line) * self._cost
        )
        found = match.groups(b"") if match else ()
        share = _ALL_GROUPS_BYTES // max(len(found), 1)
        return [head_bytes(group.decode(errors="replace"), share) for group in found]

    def _hits(self, text: bytes, most: int) -> list[Hit]:
        earliest: dict[int, Hit] = {}
        for hit in sorted(
            h for n in range(len(self._in_line)) for h in self._hits_of(n, text, most)
        ):
            earliest.setdefault(hit.line_index, hit)
        return list(earliest.values())[:most]

    def _hits_of(self, number: int, text: bytes, most: int) -> list[Hit]:
        hits: list[Hit] = []
        start = index = 0
        while start <= len(text) and len(hits) < most:
            skipped = 0
            if not self._line_by_line:
                match = self._in_text[number].search(text, start)
                if match is None:
                    break
                index += text.count(b"\n", start, match.start())
                start = text.rfind(b"\n", 0, match.start()) + 1
                skipped = start
            end = text.find(b"\n", start)
            line = text[start:] if end < 0 else text[start:end]
            if self._line_by_line:
                match = self._in_line[number].search(line)
            if match:
                before = line[: match.start() - skipped].decode(errors="ignore")
                hits.append(Hit(index, line.decode(), len(before)))
            start, index = start + len(line) + 1, index + 1
        return hits
