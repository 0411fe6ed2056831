"""Following a log as it grows, to find the first line that matches a pattern."""

from contextlib import AsyncExitStack
from math import inf
from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import KIB, LINE_CHARACTERS
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, Turn
from ptyrpc.output.search.echo import Echoes
from ptyrpc.output.search.echo_tracker import Verdict
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.output.text.scanner import Block, LineScanner

# Text that takes more memory than this counts against its principal's share.
_LARGE_BYTES = 64 * KIB
_JUDGING_SHARE = 0.1


class Match(NamedTuple):
    """A line that matched, its capture groups, and the position just after it."""

    line: str
    groups: list[str]
    position: int


class MatchFollower:
    def __init__(
        self,
        scheduler: ScanScheduler,
        pattern: Pattern,
        position: int,
        typed: TypedInput | None = None,
    ) -> None:
        """Start at `position`. The echo of what was `typed` there never counts as a match."""
        self._scheduler = scheduler
        self._pattern = pattern
        self._typed = typed
        self._echoes: Echoes | None = None
        self._scanner: LineScanner | None = None
        self._start = position
        self._room = AsyncExitStack()
        # After a long line has been forgotten: how far it was searched, and its offset if for good.
        self._searched = 0
        self._overflowed_line: int | None = None
        self._grew_at = self._judge_at = monotonic()
        self._open_line_seen = self._quiet = False
        # If set, call `advance` again at this time even if there is no new output.
        self.look_again_at: float | None = None

    @property
    def position(self) -> int:
        return max(self._scanner.position if self._scanner else self._start, self._searched)

    def settled_position(self) -> int:
        """Return the position from which a later wait can go on without missing a line."""
        scanner = self._scanner
        return scanner.position - scanner.line_bytes if scanner else self._start

    def stop_waiting_for_echo(self) -> None:
        """Let the unfinished line match now, because the program has gone quiet."""
        self._quiet = True

    async def advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        """Search the output up to `end`, but stop at `deadline` on the monotonic clock."""
        self._scheduler = self._scheduler.of(view.principal)
        while True:
            try:
                async with AsyncExitStack() as self._room:
                    match = await self._advance(view, end, deadline)
                    self._give_back_memory()
                    return match
            except Dropped:
                self._start, self._scanner = max(self.position, view.first_position), None

    async def _advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        if self.position == end and self._open_line_seen and not view.final:
            return None
        if self._overflowed_line is not None:
            if view.ended_lines <= self._overflowed_line:
                self._searched = end
                return None
            self._start, self._overflowed_line = view.line_start(self._overflowed_line + 1), None
        scanner = self._scanner = self._scanner or LineScanner(view, self._start)
        if self._typed and not self._echoes:
            self._echoes = Echoes(view, self._typed)
        turn = Turn(self._scheduler)
        while True:
            if scanner.held_bytes > _LARGE_BYTES and not await self._has_room(deadline):
                return None
            if scanner.position >= end:
                break
            start = self.settled_position()
            block = scanner.step(view, end)
            if scanner.position > self._searched:
                self._grew_at, self._open_line_seen = monotonic(), False
            if block and (match := await self._match_finished(view, start, block)):
                return match
            if scanner.held_bytes <= _LARGE_BYTES:
                await self._room.aclose()
            if scanner.position < end:
                if monotonic() > deadline:
                    return None
                await turn.give_way()
        if end < view.total_bytes:
            return None
        self.look_again_at, self._open_line_seen = None, True
        block = scanner.open_line(final=view.final)
        return await self._match_unfinished(view, block) if block else None

    async def _has_room(self, deadline: float = inf) -> bool:
        """Queue for the memory that a large text takes, and keep it until `_room` is closed."""
        scheduler = self._scheduler
        return scheduler.has_room or await self._room.enter_async_context(
            scheduler.large_scan(deadline)
        )

    def _give_back_memory(self) -> None:
        """Forget a long unfinished line if too many are kept. It is read again when it grows."""
        scanner = self._scanner
        held = scanner.held_bytes if scanner and scanner.held_bytes > _LARGE_BYTES else 0
        if not self._scheduler.may_keep(self, held) and scanner:
            self._searched, self._start = self.position, self.settled_position()
            self._scanner = None
            # Patterns see no further into the line, so the search can go on after it.
            if scanner.overflowed and self._open_line_seen:
                self._overflowed_line = scanner.offset

    async def _match_finished(self, view: LogView, start: int, block: Block) -> Match | None:
        echoes = self._echoes
        outputs = echoes.take(view, start, block) if echoes else {}
        if not await self._pattern.may_match(self._scheduler, block.raw):
            return None
        if block.raw and len(block.text()) > _LARGE_BYTES:
            block.cleaned = None  # Repeats have made it too large to hold while queueing.
            await self._has_room()
        # Usually the first hit that is not known to be echo is the match.
        tried = 0
        for most in (len(outputs) + 1, block.count):
            hits = await self._pattern.hits(self._scheduler, block.text(), most)
            for index, line, _ in hits[tried:]:
                if index in outputs:
                    if await self._is_hit(outputs[index]):
                        return await self._match(line, outputs[index], block.end_of(index))
                elif not (echoes and echoes.is_late_echo(view, start, block, index, line)):
                    return await self._match(line, line, block.end_of(index))
            if (tried := len(hits)) < most:
                break
        return None

    async def _match_unfinished(self, view: LogView, block: Block) -> Match | None:
        line = block.text()
        if not await self._pattern.hits(self._scheduler, line, 1):
            return None
        output, seconds = Verdict(None)
        is_last_look = view.final or self._quiet
        if self._echoes:
            if (began := monotonic()) < self._judge_at and not is_last_look:
                self.look_again_at, self._open_line_seen = self._judge_at, False
                return None
            output, seconds = self._echoes.judge_unfinished(view, self.settled_position(), block)
            # A long line is costly to judge, so that is not done again each time that it grows.
            if len(line) > LINE_CHARACTERS:
                self._judge_at = began + (monotonic() - began) / _JUDGING_SHARE
        if output is not None and not await self._is_hit(output):
            return None
        if not is_last_look and monotonic() < self._grew_at + seconds:
            self.look_again_at, self._open_line_seen = self._grew_at + seconds, False
            return None
        return await self._match(line, output or line, block.end)

    async def _is_hit(self, output: str) -> bool:
        """Return whether the pattern matches what is left of a line without its echo."""
        return bool(output and await self._pattern.hits(self._scheduler, output, 1))

    async def _match(self, line: str, output: str, position: int) -> Match:
        groups = await self._pattern.groups(self._scheduler, output)
        return Match(line[:LINE_CHARACTERS], groups, position)
