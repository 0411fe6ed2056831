"""The time and the terminal's size at a timed watcher's position in the output."""

from typing import NamedTuple

from ptyrpc.output.log.times import Stamp, TimesReader
from ptyrpc.output.log.view import LogView
from ptyrpc.sessions.session import Session


class Resized(NamedTuple):
    position: int
    size: tuple[int, int]
    time_ns: int


class Playhead:
    """Follows a session's stamps as a watcher's position advances.

    The stamps have every resize with its time, but any of them may be missing. The session's
    history of sizes has no times, and only the last size at each position, but it survives a full
    disk. So at each position the stamps come first, and the history then corrects the result.
    """

    def __init__(self, session: Session, position: int) -> None:
        self._session = session
        self._stamps = self._open(position)
        # This is 0 if the session has no times.
        self.time_ns = session.state.start_time_ns
        # The size that the watcher was last told, or is taken to know. Pipes have none.
        self.size: tuple[int, int] | None = None
        earlier = self._pass_stamps_before(position)
        if recorded := session.view().size_at(max(0, position - 1)):
            if position == 0:
                self.size = session.record.rows, session.record.columns
            elif earlier and not earlier.position <= recorded.position < position:
                self.size = earlier.size
            else:
                self.size = recorded[1:]
        self._after_gap = False

    def skip_gap(self) -> None:
        """Note that output has been dropped, and that the size may have changed meanwhile."""
        self._after_gap = True

    def skip_resizes(self, view: LogView, position: int) -> None:
        """Move past the resizes that have happened at `position` so far."""
        while self.next_resize(view, position):
            pass

    def next_resize(self, view: LogView, position: int) -> Resized | None:
        """Move to `position`, and return the next resize there that has not been returned yet.

        Once this returns None, `time_ns` and `size` describe the byte at `position`.
        """
        if position >= self._stamps.end:
            self._stamps = self._open(position)
        recorded = view.size_at(position)
        at_end = position == view.total_bytes
        while (stamp := self._stamps.peek()) and stamp.position <= position:
            is_resize = recorded and stamp.position == position and stamp.size != self.size
            # The keeper writes a stamp before it reports the resize. Wait for that report, or the
            # history would seem to undo the resize.
            is_unreported = recorded and at_end and not view.final and stamp.size != recorded[1:]
            if is_resize and is_unreported and self._is_last_resize(stamp):
                break
            self._pass(stamp)
            self._after_gap &= stamp.position < position
            if is_resize:
                return self._resize(position, stamp.size)
        after_gap, self._after_gap = self._after_gap, False
        if not recorded or recorded[1:] == self.size:
            return None
        # Between its changes the history is not consulted, because it forgets its oldest sizes.
        applies = recorded.position == position or at_end or after_gap
        return self._resize(position, recorded[1:]) if applies else None

    def next_change(self, view: LogView, position: int) -> int:
        """Return where the output from `position` on stops having one time and one size."""
        stamp = self._stamps.peek()
        end = min(view.total_bytes, stamp.position if stamp else self._stamps.end)
        return next((size.position for size in view.resizes(position, end)), end)

    def _open(self, position: int) -> TimesReader:
        return TimesReader(self._session.directory, self._session.record.segment_bytes, position)

    def _pass_stamps_before(self, position: int) -> Stamp | None:
        """Move past the stamps before `position`, and return the last of them."""
        last = None
        while (stamp := self._stamps.peek()) and stamp.position < position:
            self._pass(last := stamp)
        return last

    def _pass(self, stamp: Stamp) -> None:
        self.time_ns = max(self.time_ns, stamp.time_ns)
        self._stamps.advance()

    def _is_last_resize(self, stamp: Stamp) -> bool:
        """Say whether no other resize follows the next stamp at its position."""
        later = self._stamps.peek(1)
        return not (later and later.position == stamp.position and later.size != stamp.size)

    def _resize(self, position: int, size: tuple[int, int]) -> Resized:
        self.size = size
        return Resized(position, size, self.time_ns)
