"""Following a growing log for the first line that matches."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ptyrpc.limits import LINE_CHARACTERS
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import Pace
from ptyrpc.output.search.echo import Echoes
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.text.scanner import Block, LineScanner

# How long an unfinished line that looks like the start of an echo is given to become one.
ECHO_PATIENCE = 0.25


class Found(NamedTuple):
    line: str
    groups: list[str]
    position: int


class MatchFollower:
    def __init__(self, pattern: Pattern, position: int, typed: Sequence[str] = ()) -> None:
        """The echoes of the `typed` lines do not count."""
        self._pattern = pattern
        self._echoes = Echoes(typed)
        self._scanner: LineScanner | None = None
        self._start = position
        self._grew_at = time.monotonic()
        self._open_line_seen = False
        self.look_again_at: float | None = None

    @property
    def position(self) -> int:
        return self._scanner.position if self._scanner else self._start

    def settled_position(self) -> int:
        """Where another follower could take over without missing a line."""
        return self.position - self._scanner.line_bytes if self._scanner else self._start

    def lose_patience(self) -> None:
        """The program has gone quiet, so the unfinished line is not half of an echo."""
        self._grew_at -= ECHO_PATIENCE

    async def advance(self, view: LogView, end: int, deadline: float) -> Found | None:
        """Look through the output up to `end`, or until the monotonic `deadline`."""
        while True:
            try:
                return await self._advance(view, end, deadline)
            except Dropped:
                self._start, self._scanner = max(self.position, view.first_position), None

    async def _advance(self, view: LogView, end: int, deadline: float) -> Found | None:
        scanner = self._scanner = self._scanner or LineScanner(view, self._start)
        pace = Pace()
        while scanner.position < end:
            block = scanner.step(view, end)
            self._grew_at, self._open_line_seen = time.monotonic(), False
            if block and (found := await self._match_finished(block)):
                return found
            if scanner.position < end:
                if self._grew_at > deadline:
                    return None
                await pace.give_way()
        if end < view.total_bytes or (self._open_line_seen and not view.final):
            return None
        self.look_again_at, self._open_line_seen = None, True
        block = scanner.open_line(final=view.final)
        return await self._match_unfinished(block, view.final) if block else None

    async def _match_finished(self, block: Block) -> Found | None:
        if not self._echoes and not await self._pattern.may_match(block.raw):
            return None
        echoes = self._echoes.take(block)
        for index, line in await self._pattern.hits(block.text(), len(echoes) + 1):
            if index not in echoes:
                return await self._found(line, block.end_of(index))
        return None

    async def _match_unfinished(self, block: Block, final: bool) -> Found | None:
        line = block.text()
        if self._echoes.is_echo(line) or not await self._pattern.hits(line, 1):
            return None
        patient_until = self._grew_at + ECHO_PATIENCE
        if not final and self._echoes.may_become_echo(line) and time.monotonic() < patient_until:
            self.look_again_at, self._open_line_seen = patient_until, False
            return None
        return await self._found(line, block.end)

    async def _found(self, line: str, position: int) -> Found:
        return Found(line[:LINE_CHARACTERS], await self._pattern.groups(line), position)
