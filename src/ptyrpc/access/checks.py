"""Checks, which are the questions that permission rules answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ptyrpc.access.project import Project
from ptyrpc.access.rules import Action, Effect
from ptyrpc.limits import AUDITED_STDIN_CHARACTERS
from ptyrpc.names import Scope

SECRET = "<secret>"
MORE = "<more>"


@dataclass(slots=True)
class Check:
    """Whether a caller may do one action to some resources, with facts about the session."""

    scope: Scope
    action: Action
    resources: list[str]
    session_id: str
    command: str
    workdir: str
    description: str
    labels: Mapping[str, str]
    # The project whose stored approvals count.
    project: Project
    # The call's request id, or "" if it has none.
    request_id: str
    # The session's sandbox profile, or "" if it has none.
    sandbox: str = ""
    # What an approver should know about why this is checked.
    note: str = ""
    # Whether this is input to a pipe, of which the audit log keeps only the start.
    is_stream: bool = False
    # Input at a password prompt is secret, and is shown to no hook, approver or log.
    secret: bool = False
    # Whether the caller has control of the session and may answer its asks, so that none is raised.
    controller_approves: bool = False
    # What hooks, approvers and logs get in place of the first line of input, if a controller has
    # begun that line with what may be a password.
    first_shown_as: str | None = None
    # Whether the guard leaves it to its caller to audit that this was allowed.
    audited_later: bool = False
    # What has allowed it, once something has.
    allowed_by: str = ""

    @property
    def has_hidden_text(self) -> bool:
        return self.for_approvers() != self.resources or self.secret

    def is_input_to(self, session_id: str) -> bool:
        """Return whether this is a check of a Write or a Run, given a session that has started."""
        return self.session_id == session_id and self.action not in ("kill", "network")

    def for_approvers(self) -> list[str]:
        if self.secret:
            return [SECRET]
        if self.first_shown_as is None:
            return self.resources
        return [self.first_shown_as, *self.resources[1:]]

    def for_logs(self) -> list[str]:
        if self.secret:
            return [SECRET]
        if (
            self.is_stream
            and len(whole := "\n".join(self.for_approvers())) > AUDITED_STDIN_CHARACTERS
        ):
            return [*whole[:AUDITED_STDIN_CHARACTERS].split("\n"), MORE]
        return [self.redact(text) for text in self.resources]

    def redact(self, resource: str) -> str:
        if self.secret:
            return SECRET
        if self.first_shown_as is not None and resource == self.resources[0]:
            return self.first_shown_as
        return resource.partition("=")[0] if self.action == "env" else resource


class Verdict(NamedTuple):
    """The decision on a check so far. `by` names what made it, for the audit log."""

    check: Check
    effect: Effect
    by: str
    undecided: list[str]
    message: str = ""
