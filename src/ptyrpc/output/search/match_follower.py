"""Following a log as it grows, to find the first line that matches a pattern."""

from time import monotonic
from typing import NamedTuple

from ptyrpc.limits import LINE_CHARACTERS
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.scan_scheduler import ScanScheduler, Turn
from ptyrpc.output.search.echo import Echoes
from ptyrpc.output.search.echo_tracker import Verdict
from ptyrpc.output.search.pattern import Pattern
from ptyrpc.output.search.typed_input import TypedInput
from ptyrpc.output.text.scanner import Block, LineScanner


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
        self._grew_at = monotonic()
        self._open_line_seen = self._quiet = False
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
        self._quiet = True

    async def advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        """Search the output up to `end`, but stop at `deadline` on the monotonic clock."""
        while True:
            try:
                return await self._advance(view, end, deadline)
            except Dropped:
                self._start, self._scanner = max(self.position, view.first_position), None

    async def _advance(self, view: LogView, end: int, deadline: float) -> Match | None:
        scanner = self._scanner = self._scanner or LineScanner(view, self._start)
        if self._typed and not self._echoes:
            self._echoes = Echoes(view, self._typed)
        turn = Turn(self._scheduler)
        while scanner.position < end:
            start = self.settled_position()
            block = scanner.step(view, end)
            self._grew_at, self._open_line_seen = monotonic(), False
            if block and (match := await self._match_finished(view, start, block)):
                return match
            if scanner.position < end:
                if self._grew_at > deadline:
                    return None
                await turn.give_way()
        if end < view.total_bytes or (self._open_line_seen and not view.final):
            return None
        self.look_again_at, self._open_line_seen = None, True
        block = scanner.open_line(final=view.final)
        return await self._match_unfinished(view, block) if block else None

    async def _match_finished(self, view: LogView, start: int, block: Block) -> Match | None:
        echoes = self._echoes
        outputs = echoes.take(view, start, block) if echoes else {}
        if not await self._pattern.may_match(self._scheduler, block.raw):
            return None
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
        if self._echoes:
            output, seconds = self._echoes.judge_unfinished(view, self.settled_position(), block)
        if output is not None and not await self._is_hit(output):
            return None
        if not (view.final or self._quiet) and monotonic() < self._grew_at + seconds:
            self.look_again_at, self._open_line_seen = self._grew_at + seconds, False
            return None
        return await self._match(line, output or line, block.end)

    async def _is_hit(self, output: str) -> bool:
        """Return whether the pattern matches what is left of a line without its echo."""
        return bool(output and await self._pattern.hits(self._scheduler, output, 1))

    async def _match(self, line: str, output: str, position: int) -> Match:
        groups = await self._pattern.groups(self._scheduler, output)
        return Match(line[:LINE_CHARACTERS], groups, position)
