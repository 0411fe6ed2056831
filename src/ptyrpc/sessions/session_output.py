"""What the server knows of a session's stored output."""

import asyncio
from contextlib import suppress

from ptyrpc.output.log.format import Extent
from ptyrpc.output.log.timeline import Size, SizeHistory, load_sizes
from ptyrpc.output.log.view import LogView
from ptyrpc.output.scan_scheduler import ScanScheduler
from ptyrpc.output.summary import Summary, summarize
from ptyrpc.protocol.state import State
from ptyrpc.sessions.store.record import SessionRecord


class SessionOutput:
    """How far the log reaches, and the sizes that the terminal had along it."""

    def __init__(self, record: SessionRecord, directory: str, scheduler: ScanScheduler) -> None:
        self._record = record
        self._directory = directory
        self._scheduler = scheduler
        self.extent = Extent()
        self._sizes: SizeHistory | None = None
        self._summary: asyncio.Task[Summary] | None = None

    def view(self, state: State, *, final: bool) -> LogView:
        record = self._record
        return LogView(
            self._directory,
            record.segment_bytes,
            self.extent,
            pipes=record.pipes,
            final=final,
            principal=record.scope.principal,
            sizes=None if record.pipes else self._size_history(state),
        )

    async def summary(self, state: State) -> Summary:
        if not self.extent.total_bytes:
            return Summary()
        # The result is shared by all callers. A failure is not, as a shortage may have caused it.
        if self._summary is None or (self._summary.done() and self._summary.exception()):
            self._summary = asyncio.create_task(
                summarize(self._scheduler, self.view(state, final=True), self._record.pipes)
            )
        return await asyncio.shield(self._summary)

    def forget(self) -> None:
        """Treat all of the output as dropped."""
        self.extent = self.extent._replace(first_position=self.extent.total_bytes)

    def note_size(self, old: State, new: State) -> None:
        if (new.rows, new.columns) != (old.rows, old.columns):
            # A keeper reports all earlier output before its new state. During a shortage of
            # descriptors the timeline is read later, and has this size by then.
            with suppress(OSError):
                self._size_history(old).add(Size(self.extent.total_bytes, new.rows, new.columns))

    def _size_history(self, state: State) -> SizeHistory:
        """Return the terminal's sizes, of which the last is the one in `state`.

        The timeline is read once, and the keeper's reports then keep the history up to date. If the
        keeper is too old to write a timeline, earlier output gets the first size that is known.
        """
        current = Size(self.extent.total_bytes, state.rows, state.columns)
        if self._sizes is None:
            self._sizes = SizeHistory(load_sizes(self._directory) or [current._replace(position=0)])
        self._sizes.add(current)
        return self._sizes
