"""Following a log as it grows, to find the first line that matches a pattern."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ptyrpc.limits import LINE_CHARACTERS
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, Turn
from ptyrpc.output.search.echo import Echoes
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.text.scanner import Block, LineScanner

# An unfinished line may match and yet be the start of an echo. It counts as a match only if no
# more output comes for this long.
_ECHO_WAIT_SECONDS = 0.25


class Match(NamedTuple):
    """A line that matched, its capture groups, and the position just after it."""

    line: str
    groups: list[str]
    position: int


class MatchFollower:
    def __init__(
        self, scheduler: ScanScheduler, pattern: Pattern, position: int, typed: Sequence[str] = ()
    ) -> None:
        """Start at `position`. The echoes of the `typed` lines never count as a match."""
        self._scheduler = scheduler
        self._pattern = pattern
        self._echoes = Echoes(typed)
        self._scanner: LineScanner | None = None
        self._start = position
        self._grew_at = time.monotonic()
        self._open_line_seen = False
        # If set, call `advance` again at this time even if there is no new output.
        self.look_again_at: float | None = None

    @property
    def position(self) -> int:
        return self._scanner.position if self._scanner else self._start

    def settled_position(self) -> int:
        """Return the position from which a later wait can go on without missing a line."""
        return self.position - self._scanner.line_bytes if self._scanner else self._start

    def stop_waiting_for_echo(self) -> None:
        """Let the unfinished line match now, because the program has gone quiet."""
        self._grew_at -= _ECHO_WAIT_SECONDS

    async def advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        """Search the output up to `end`, but stop at `deadline` on the monotonic clock."""
        while True:
            try:
                return await self._advance(view, end, deadline)
            except Dropped:
                self._start, self._scanner = max(self.position, view.first_position), None

    async def _advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        scanner = self._scanner = self._scanner or LineScanner(view, self._start)
        turn = Turn(self._scheduler)
        while scanner.position < end:
            block = scanner.step(view, end)
            self._grew_at, self._open_line_seen = time.monotonic(), False
            if block and (match := await self._match_finished(block)):
                return match
            if scanner.position < end:
                if self._grew_at > deadline:
                    return None
                await turn.give_way()
        if end < view.total_bytes or (self._open_line_seen and not view.final):
            return None
        self.look_again_at, self._open_line_seen = None, True
        block = scanner.open_line(final=view.final)
        return await self._match_unfinished(block, view.final) if block else None

    async def _match_finished(self, block: Block) -> Match | None:
        if not self._echoes and not await self._pattern.may_match(self._scheduler, block.raw):
            return None
        echoes = self._echoes.take(block)
        hits = await self._pattern.hits(self._scheduler, block.text(), len(echoes) + 1)
        for index, line, _ in hits:
            if index not in echoes:
                return await self._match(line, block.end_of(index))
        return None

    async def _match_unfinished(self, block: Block, final: bool) -> Match | None:
        line = block.text()
        if self._echoes.is_echo(line) or not await self._pattern.hits(self._scheduler, line, 1):
            return None
        echo_due = self._grew_at + _ECHO_WAIT_SECONDS
        if not final and self._echoes.may_become_echo(line) and time.monotonic() < echo_due:
            self.look_again_at, self._open_line_seen = echo_due, False
            return None
        return await self._match(line, block.end)

    async def _match(self, line: str, position: int) -> Match:
        groups = await self._pattern.groups(self._scheduler, line)
        return Match(line[:LINE_CHARACTERS], groups, position)
