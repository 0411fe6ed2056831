"""A message for an agent, together with what the agent knows once that message has reached it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ptyrpc.client import Session


class ToolError(Exception):
    """A tool call failed. The message is for the agent."""


@dataclass(frozen=True)
class Seen:
    """What an agent has been shown of one session."""

    # The position up to which it has been shown the output.
    position: int = 0
    exit: bool = False
    hints: frozenset[str] = frozenset()

    def __or__(self, other: "Seen") -> "Seen":
        position = max(self.position, other.position)
        return Seen(position, self.exit or other.exit, self.hints | other.hints)


@dataclass(frozen=True, eq=False)
class Reply:
    """A tool's result, or one piece of news. Making one changes nothing: see `Inbox.deliver`."""

    text: str
    # What the text shows, by session id.
    shows: Mapping[str, Seen] = field(default_factory=dict)
    is_error: bool = False


def exits_of(sessions: Iterable[Session]) -> dict[str, Seen]:
    """Return `Reply.shows` for a text that gives the state of these sessions."""
    return {session.id: Seen(exit=True) for session in sessions if session.HasField("exit")}
