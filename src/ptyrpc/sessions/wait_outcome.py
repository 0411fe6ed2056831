"""What a wait returns: why it has stopped, and the text up to there."""

from dataclasses import dataclass
from enum import Enum, auto
from time import monotonic
from typing import NamedTuple

from ptyrpc.output.log.view import LogView
from ptyrpc.output.page import retry_if_dropped
from ptyrpc.output.search.match_follower import Match
from ptyrpc.output.text.excerpt import Excerpt, settled_end
from ptyrpc.protocol.commands import ShellCommand
from ptyrpc.sessions.job_notices import without_job_notices
from ptyrpc.sessions.ports import Port
from ptyrpc.sessions.rendering import Renderer
from ptyrpc.sessions.session import Session

_RENDER_SECONDS = 5.0
# A wait that has stopped queues at most this long for its turn to make a large text.
_TEXT_SECONDS = 15.0


class StopReason(Enum):
    """Why a wait ended. The names are those of the proto enum Reason."""

    MATCH = auto()
    EXIT = auto()
    IDLE = auto()
    INPUT_WANTED = auto()
    WAIT_EXPIRED = auto()
    LISTENING = auto()
    COMMAND_DONE = auto()
    CONTROL_RELEASED = auto()


class Stop(NamedTuple):
    """Why and where a wait has stopped."""

    reason: StopReason
    view: LogView
    # The position to stop at. None stands for the end of the view.
    end: int | None = None
    match: Match | None = None


@dataclass(frozen=True)
class WaitOutcome:
    stop: StopReason
    match: Match | None
    secret: bool
    position: int
    dropped_bytes: int
    text: Excerpt
    alternate: bool
    ports: list[Port]
    command: ShellCommand | None


class WaitText(NamedTuple):
    text: Excerpt
    alternate: bool
    position: int
    dropped_bytes: int


async def text_of_wait(
    renderer: Renderer,
    session: Session,
    since: int,
    stop: Stop,
    command: ShellCommand | None,
    budget: int,
    deadline: float,
    *,
    rendered: bool,
) -> WaitText:
    """Make the text from `since` to the stop. `command` is the one whose end the wait was for."""
    view = stop.view
    render_by = min(monotonic() + _RENDER_SECONDS, deadline)
    clean_by = min(monotonic() + _TEXT_SECONDS, deadline)

    async def gather() -> WaitText:
        start = max(since, view.first_position)
        position = settled_end(view, start) if stop.end is None else stop.end
        start = min(start, position)
        if rendered and (
            shown := await renderer.render(
                session, view, start, position, budget, render_by, exact=command is not None
            )
        ):
            start = max(start, min(view.first_position, position))
            text, alternate = Excerpt(*shown.text), shown.alternate
        else:
            # Clean text is also what a wait returns if rendering has failed.
            alternate = False
            text = await renderer.clean(session, view, start, position, budget, clean_by)
        if command:
            text = without_job_notices(text, command, session.record.argv[0])
            if stop.reason is StopReason.COMMAND_DONE and command.end:
                # The next wait starts after the end, so that it does not report this command again.
                position = min(command.end.next_position or position, view.total_bytes)
        return WaitText(text, alternate, position, start - since)

    return await retry_if_dropped(gather)
