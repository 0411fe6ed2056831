"""The phases that a session goes through in the server, and the transitions between them."""

from enum import Enum, auto


class Phase(Enum):
    # The server has the session's record, but no keeper has reported yet. Callers cannot see it.
    STARTING = auto()
    # The server has taken the session over, but its keeper is stopped or busy and has not reported.
    # Its state comes from its files meanwhile.
    UNCONFIRMED = auto()
    # The keeper has reported, and the command has not exited.
    RUNNING = auto()
    # The command has exited, or the keeper has died. Callers are not told until any exit notice has
    # been stored, so whoever sees the exit can also find the notice.
    EXITING = auto()
    # Callers can see the exit, and can still read the output.
    ENDED = auto()
    # New calls cannot find the session, and its files are being deleted.
    REMOVED = auto()


TRANSITIONS: dict[Phase, set[Phase]] = {
    Phase.STARTING: {Phase.UNCONFIRMED, Phase.RUNNING, Phase.EXITING},
    Phase.UNCONFIRMED: {Phase.RUNNING, Phase.EXITING},
    Phase.RUNNING: {Phase.EXITING},
    Phase.EXITING: {Phase.ENDED},
    Phase.ENDED: {Phase.REMOVED},
    Phase.REMOVED: set(),
}
