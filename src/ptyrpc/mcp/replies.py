"""A message for an agent, together with what the agent knows once that message has reached it."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from time import monotonic

from ptyrpc.client import Session
from ptyrpc.limits import LISTED_COMMANDS


class ToolError(Exception):
    """A tool call failed. The message is for the agent."""


@dataclass(eq=False)
class OpenCall:
    """A tool call that is in progress."""

    request_id: str = field(default_factory=lambda: secrets.token_hex(16))
    began: float = field(default_factory=monotonic)
    # The sessions whose end, or whose command's end, the call's result may be about to tell.
    session_ids: set[str] = field(default_factory=set)
    # The id under which it goes on in the background, once it has been held for approval.
    held_id: str = ""

    @property
    def shell_request_id(self) -> str:
        """The request id of the Spawn that `pty_run` makes first, if it has no shell yet."""
        return f"{self.request_id}-shell"


@dataclass(frozen=True)
class Handover:
    """Why a session needs a person. With neither field set, it needs none."""

    # The principal that has taken control of it.
    controller: str = ""
    # The end of its output, if its program is waiting for a password.
    prompt_position: int | None = None

    @property
    def is_at_prompt(self) -> bool:
        return self.prompt_position is not None

    @property
    def needs_person(self) -> bool:
        return bool(self.controller) or self.is_at_prompt

    def has_same_prompt(self, later: "Handover") -> bool:
        """Whether both are at a password prompt, and nothing was printed between them."""
        return self.is_at_prompt and self.prompt_position == later.prompt_position


@dataclass(frozen=True)
class Seen:
    """What an agent has been shown of one session."""

    # The position up to which it has been shown the output.
    position: int = 0
    exit: bool = False
    hints: frozenset[str] = frozenset()
    # For a shell: the numbers of the latest commands whose ends it knows of, and the directory.
    commands: frozenset[int] = frozenset()
    workdir: str = ""
    # What it was last told of the need for a person. None if the subject has not come up.
    handover: Handover | None = None

    @property
    def awaited(self) -> Handover:
        """The handover that the agent takes to be still in progress, which may be an empty one."""
        if self.exit or not self.handover:
            return Handover()
        # A command's notice can show output from after the prompt, without mentioning the prompt.
        is_past = self.position > (self.handover.prompt_position or 0)
        return replace(self.handover, prompt_position=None) if is_past else self.handover

    def __or__(self, other: "Seen") -> "Seen":
        commands = self.commands | other.commands
        return Seen(
            position=max(self.position, other.position),
            exit=self.exit or other.exit,
            hints=self.hints | other.hints,
            commands=commands - {min(commands)} if len(commands) > LISTED_COMMANDS else commands,
            workdir=other.workdir or self.workdir,
            handover=other.handover or self.handover,
        )


@dataclass(frozen=True, eq=False)
class Reply:
    """A tool's result, or one piece of news. Making one changes nothing: see `Inbox.deliver`."""

    text: str
    # What the text shows, by session id.
    shows: Mapping[str, Seen] = field(default_factory=dict)
    is_error: bool = False

    def __add__(self, other: "Reply") -> "Reply":
        """Return this reply with the other's text, if it has any, on a line below it."""
        shows = {
            key: self.shows.get(key, Seen()) | other.shows.get(key, Seen())
            for key in {*self.shows, *other.shows}
        }
        return Reply("\n".join(filter(None, [self.text, other.text])), shows, self.is_error)


def exits_of(sessions: Iterable[Session]) -> dict[str, Seen]:
    """Return `Reply.shows` for a text that gives the state of these sessions."""
    return {session.id: Seen(exit=True) for session in sessions if session.HasField("exit")}
