"""Rendering a range of output in bounded time, however much of it there is.

The range is played from its start until the text's head is full, or its share of the time is spent.
If much is left, only the end is played, on a blank screen, and the rest is reported as omitted.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, process_time

from ptyrpc.keeper.rendering.player import Player, size_at
from ptyrpc.keeper.terminal.emulator import Emulator
from ptyrpc.limits import KIB, MIB
from ptyrpc.output.log.timeline import SizeHistory
from ptyrpc.output.log.view import Dropped, LogView
from ptyrpc.output.rendering.budget import RenderedText, TextBudget, screen_text
from ptyrpc.output.rendering.switches import Span, span_at
from ptyrpc.output.text.escapes import split_unfinished
from ptyrpc.protocol.messages import Render, Rendered

# The processor time for the head, and again for the tail. Each MiB of budget adds to it.
_PART_SECONDS, _SECONDS_PER_MIB = 0.4, 2.0
_SCENE_SECONDS = 0.15
# This much output is played to find out what the screen showed at some position. If that is too
# costly, the short amount has to do.
_SCENE_BYTES, _SHORT_BYTES = 64 * KIB, KIB
_ALTERNATE_BYTES = 8 * MIB
# A shorter tail might begin after the last time that some row of a display was drawn.
_MIN_TAIL_BYTES = 16 * KIB
_MAX_GROWTH = 8
_WATCHED_STEPS, _WATCHED_BYTES = 256, 32 * KIB
_REGION_BYTES = MIB
_LAST_REGION = re.compile(rb"(?s).*\x1b(\[[0-9;]*r|c)")
_ENTER_ALTERNATE = b"\x1b[?1049h"
_HANG_UP_CHECK_SECONDS = 0.01


class _Abandoned(Exception):
    """The time is up, or nobody wants the result any more."""


def render(job: Render, is_wanted: Callable[[], bool]) -> Rendered | None:
    """Return None if there was no time for any result."""
    renderer = _Renderer(job, is_wanted)
    with suppress(_Abandoned):
        while True:
            with suppress(Dropped):  # The view then starts later, so this cannot repeat for ever.
                return renderer.run()
    return None


class _Renderer:
    def __init__(self, job: Render, is_wanted: Callable[[], bool]) -> None:
        self._job = job
        self._is_wanted = is_wanted
        self._began = self._next_check = monotonic()
        self._part_seconds = _PART_SECONDS + _SECONDS_PER_MIB * job.budget / MIB
        self._span = job.span
        self._view = LogView(
            job.directory,
            job.segment_bytes,
            job.extent,
            pipes=not job.sizes,
            final=job.final,
            sizes=SizeHistory(job.sizes) if job.sizes else None,
        )

    def run(self) -> Rendered:
        job = self._job
        first = self._view.first_position
        if first >= job.end:
            return Rendered(RenderedText(""), False, first)
        if job.span.alternate:
            return Rendered(self._alternate_screen(), True, first)
        player = self._set_scene(max(job.start, first))
        is_spent = self._allowance(self._part_seconds, 0.45)
        if player.play(job.end, until=lambda: player.transcript.overflowed or is_spent()):
            self._finish(player)
        else:
            self._play_tail(player)
        return Rendered(self._within_log(player.transcript.budget.text()), False, first)

    def _set_scene(self, start: int) -> Player:
        """Return a player at `start`, whose screen shows what the terminal showed there."""
        span = self._span_at(start)
        origin = max(span.start, self._view.first_position) if span.alternate else start
        _, rows, columns = size_at(self._view, origin)
        for reach in (_SCENE_BYTES + 4 * rows * columns, _SHORT_BYTES, 0):
            player = self._player_near(origin - reach, origin, TextBudget(self._job.budget))
            if player.play(origin, until=self._allowance(_SCENE_SECONDS, 0.2)):
                break
        player.transcript.begin()
        if span.alternate:
            player.position = start
            player.skip_alternate(self._job.end)
        return player

    def _play_tail(self, head: Player) -> None:
        """Play ever more of the output's end, until that fills the budget or meets the head."""
        end, budget = self._job.end, head.transcript.budget
        is_spent = self._allowance(self._part_seconds, 0.75)
        tail, tail_start, reach = TextBudget(0), end, _SHORT_BYTES
        while True:
            if end - reach <= head.position:
                if head.play(tail_start, until=is_spent):
                    head.play(end)  # This takes no longer than the last attempt did.
                    self._finish(head)
                    return
                break
            attempt = TextBudget(budget.tail_size, keeps_head=False)
            player = self._player_near(end - reach, end, attempt)
            player.transcript.begin(skip_blanks=True)
            start = player.position
            if not player.play(end, until=is_spent):
                break
            self._finish(player)
            tail, tail_start = attempt, start
            if attempt.omitted is not None and reach >= _MIN_TAIL_BYTES:
                break
            # Aim a little beyond the amount that would fill the budget, at the rate seen so far.
            growth = 1.25 * attempt.size / max(attempt.used, 1)
            reach = max(int(reach * min(max(growth, 1.5), _MAX_GROWTH)), _MIN_TAIL_BYTES)
        if not head.transcript.overflowed:
            self._watch_redrawing(head, tail_start)
        offset, mid_line = self._view.locate(tail_start)
        stop = max(offset + mid_line, tail.omitted.stop if tail.omitted else 0)
        stop = max(stop, tail.tail[0].first if tail.tail else 0)
        budget.skip(head.transcript.interrupt(), stop, tail.tail)

    def _within_log(self, text: RenderedText) -> RenderedText:
        """Take out of the omitted lines the one that follows the last newline, if it is empty."""
        if not text.omitted_lines:
            return text
        stop = self._view.locate(self._job.end - 1)[0] + 1
        first = min(text.omitted_offset, stop - 1)
        count = min(text.omitted_offset + text.omitted_lines, stop) - first
        return text._replace(omitted_offset=first, omitted_lines=count)

    def _watch_redrawing(self, head: Player, end: int) -> None:
        """Play a little more, move by move, to see which lines belong to a live display."""
        end = min(end, head.position + _WATCHED_BYTES)
        is_spent = self._allowance(_SCENE_SECONDS, 0.85)
        head.transcript.watch_cursor()
        for _ in range(_WATCHED_STEPS):
            if is_spent() or not head.step(end, one_move=True):
                return

    def _finish(self, player: Player) -> None:
        if self._job.final:
            player.feed_rest(self._job.end)
        player.transcript.finish()

    def _player_near(self, position: int, end: int, budget: TextBudget) -> Player:
        """Return a player that starts at about `position`, and if possible at a line's start."""
        view = self._view
        position = self._boundary(position, end)
        player = Player(view, position, budget, self._check)
        if position:
            # After much output the cursor is in the bottom row of the scroll region.
            earlier = view.read(max(position - _REGION_BYTES, view.first_position), position)
            region = _LAST_REGION.match(earlier) if b"\x1b" in earlier else None
            newlines = b"\n" * size_at(view, position).rows
            player.transcript.emulator.feed((b"\x1b" + region[1] if region else b"") + newlines)
        if self._span_at(position).alternate:
            player.skip_alternate(end)
        return player

    def _boundary(self, position: int, end: int) -> int:
        view = self._view
        if position <= view.first_position:
            return view.first_position
        ahead = view.read(position, min(position + _SCENE_BYTES, (position + end) // 2))
        if b"\n" in ahead:
            return position + ahead.index(b"\n") + 1
        behind = max(position - _SHORT_BYTES, view.first_position)
        return behind + split_unfinished(view.read(behind, position))[0]

    def _alternate_screen(self) -> RenderedText:
        """Rebuild the alternate screen, for when the keeper's emulator has moved on from it."""
        view, job = self._view, self._job
        entered = max(job.span.start, view.first_position)
        is_spent = self._allowance(2 * self._part_seconds, 0.6)
        for reach in (_ALTERNATE_BYTES, _SCENE_BYTES):
            start = (
                entered if job.end - reach <= entered else self._boundary(job.end - reach, job.end)
            )
            if rows := self._emulate(start, is_spent):
                stop = view.locate(job.end - 1)[0] + 1
                return screen_text(rows, job.budget, view.locate(entered)[0], stop)
            is_spent = self._allowance(self._part_seconds, 1)
        raise _Abandoned

    def _emulate(self, position: int, is_spent: Callable[[], bool]) -> list[str] | None:
        view, end = self._view, self._job.end
        size = size_at(view, position)
        emulator = Emulator(size.rows, size.columns, lambda reply: None)
        emulator.feed(_ENTER_ALTERNATE)
        for resize in [*view.resizes(position, end), size_at(view, end)._replace(position=end)]:
            for start in range(position, resize.position, _SHORT_BYTES):
                self._check()
                if is_spent():
                    return None
                data = view.read(start, min(start + _SHORT_BYTES, resize.position))
                emulator.feed(data if self._job.sizes else data.replace(b"\n", b"\r\n"))
            emulator.resize(resize.rows, resize.columns)
            position = resize.position
        return emulator.screen(end).lines

    def _span_at(self, position: int) -> Span:
        for found in span_at(self._view, position, self._span):
            self._check()
            self._span = found or self._span
        return self._span

    def _allowance(self, seconds: float, share: float) -> Callable[[], bool]:
        """Return a test that holds after `seconds` of work, or once `share` of all time has gone.

        Work is counted in processor time, so that a busy machine seldom changes the result.
        """
        work_ends = process_time() + seconds
        time_ends = self._began + share * self._job.seconds
        return lambda: process_time() > work_ends or monotonic() > time_ends

    def _check(self) -> None:
        now = monotonic()
        if now >= self._next_check:
            self._next_check = now + _HANG_UP_CHECK_SECONDS
            if now > self._began + self._job.seconds or not self._is_wanted():
                raise _Abandoned
