"""Finding the session that a person means by an id, the start of an id, or a title.

The search covers every owner that the caller may reach. The API takes only whole ids, under the
session's own owner, so each result comes with the target that reaches it.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import grpc

from ptyrpc.addresses import unix_path
from ptyrpc.cli.connection import FIRST_CONTACT_SECONDS, Target
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.client import (
    Client,
    ErrorReason,
    InvalidArgumentError,
    Mode,
    NotFoundError,
    PtyrpcError,
    Session,
    Status,
)
from ptyrpc.client.descriptions import state_of
from ptyrpc.client.observing import is_observer, owned_by
from ptyrpc.names import DEFAULT_OWNER, node_of
from ptyrpc.text import quoted

_ID_PREFIX = "pty_"
_WHOLE_ID = re.compile(r"(?:pty_)?([0-9a-f]{8}(?:\.\w[\w.-]*)?)", re.ASCII)
_CANDIDATES_SHOWN = 20


class Found(NamedTuple):
    """A session as it was when it was found, and the target through which to call about it."""

    target: Target
    session: Session


def find_session(target: Target, name: str, *, prefer_running: bool = False) -> Found:
    """Return the one session that `name` stands for, or raise `CommandError`."""
    finder = SessionFinder(target)
    with target.reporting_errors():
        return finder.find(name, prefer_running=prefer_running)


class SessionFinder:
    """Looks up names on one server. It discards no exit notice."""

    def __init__(self, target: Target) -> None:
        self.target = target.reach()
        self._lists: dict[str | None, list[Session]] = {}

    def find(self, name: str, *, prefer_running: bool = False) -> Found:
        """Return the session that `name` stands for, or raise a `PtyrpcError` that says why not.

        With `prefer_running`, a name is not made ambiguous by a session that has ended, or by one
        that the caller may only observe.
        """
        matches = self._with_id(name) or self._matching(name)
        if prefer_running:
            matches = list(filter(is_running, matches)) or matches
            matches = list(filter(self.may_change, matches)) or matches
        matches = self._prefer_owner(matches)
        if len(matches) > 1:
            message = f"{quoted(name)} could be any of {_candidates(matches)}"
            raise InvalidArgumentError(
                grpc.StatusCode.INVALID_ARGUMENT, message, ErrorReason.INVALID_FIELD.value
            )
        if not matches:
            where = " under this owner" if self.target.only_owner else ""
            where += f" on node {quoted(self.target.node)}" if self.target.node else ""
            message = (
                f"there is no session {quoted(name)}{where}; `ptyrpc list -a` shows ids and titles"
            )
            raise NotFoundError(
                grpc.StatusCode.NOT_FOUND, message, ErrorReason.SESSION_NOT_FOUND.value
            )
        return self.found(matches[0])

    def only_terminal(self) -> Found:
        """Return the only running session that has a terminal, apart from the one this runs in."""
        matches = self._prefer_owner(
            session
            for session in self.reachable()
            if is_running(session) and session.mode != Mode.MODE_PIPES and not self.is_here(session)
        )
        if not matches:
            raise CommandError("no session with a terminal is running; `ptyrpc spawn` starts one")
        if len(matches) > 1:
            raise CommandError(f"name one of the {_candidates(matches)}")
        return self.found(matches[0])

    def is_here(self, session: Session) -> bool:
        """Return whether this process runs on the session's own terminal."""
        is_local = bool(unix_path(self.target.address or ""))
        return is_local and is_running(session) and session.pid == os.getsid(0)

    def is_own(self, session: Session) -> bool:
        """Return whether a session has the owner that the command was given, or the default."""
        return session.owner == ((self.target.owner or "").strip() or DEFAULT_OWNER)

    def reachable(self, node: str | None = None) -> list[Session]:
        """Return the sessions that a name can stand for, on the server's node or on another."""
        node = node or self.target.node
        if node not in self._lists:
            with self._client(node) as client:
                owner = client.owner if self.target.only_owner else None
                everyones = owner is None or is_observer(self.target.roles)
                self._lists[node] = owned_by(client.list(all_owners=everyones), owner)
        return self._lists[node]

    def may_change(self, session: Session) -> bool:
        """Return False for a session that the caller can see only as an observer."""
        roles = self.target.roles
        is_callers = "user" in roles and session.principal == self.target.principal
        return is_callers or not is_observer(roles)

    def own(self) -> list[Session]:
        """Return the sessions that `list` shows. An admin also reaches others of the same owner."""
        with self._client(None) as client:
            return client.list()

    def found(self, session: Session) -> Found:
        # Another owner, such as an agent, still expects the session's exit notice.
        target = replace(
            self.target,
            owner=session.owner,
            node=node_of(session.id) or None,
            acknowledges=self.target.acknowledges and self.is_own(session),
        )
        return Found(target, session)

    def _with_id(self, name: str) -> list[Session]:
        """Return the session whose whole id is `name`, which may be on another node."""
        if not (whole := _WHOLE_ID.fullmatch(name)):
            return []
        session_id = _ID_PREFIX + whole[1]
        node = node_of(session_id) or None
        # The name can also be a title, or an id that is cut off within the name of its node.
        if node != self.target.node and (matches := self._matching(name)):
            return matches
        try:
            with self._client(node) as client, suppress(NotFoundError):
                return [client.get(session_id)]
            return [session for session in self.reachable(node) if session.id == session_id]
        except PtyrpcError as error:
            raise replace(self.target, node=node).naming_node(error) from None

    def _matching(self, name: str) -> list[Session]:
        """Return the sessions with this title or, if there are none, those whose id starts so."""
        sessions = self.reachable()
        if titled := [session for session in sessions if session.title == name]:
            return titled
        # An empty variable in a script must not select a session.
        if not (start := name.removeprefix(_ID_PREFIX)):
            return []
        return [session for session in sessions if session.id.startswith(_ID_PREFIX + start)]

    def _prefer_owner(self, sessions: Iterable[Session]) -> list[Session]:
        """If the user has chosen an owner, and some of the sessions have it, keep only those."""
        sessions = list(sessions)
        own = list(filter(self.is_own, sessions)) if self.target.owner else []
        return own or sessions

    def _client(self, node: str | None) -> Client:
        # Another node has not answered yet, and may not exist.
        first = {"retry_for": FIRST_CONTACT_SECONDS} if node and node != self.target.node else {}
        return self.target.client(node=node or self.target.node, auto_acknowledge=False, **first)


def is_running(session: Session) -> bool:
    return session.status in (Status.STATUS_RUNNING, Status.STATUS_KILLING)


def _candidates(sessions: Sequence[Session]) -> str:
    """Return a list such as `2 sessions: pty_0badcafe ("web", running), ...`, newest first."""
    owners = len({session.owner for session in sessions}) > 1
    shown = [
        f"{session.id} ({quoted(session.title, 40)}, {state_of(session)}"
        + (f", owner {session.owner})" if owners else ")")
        for session in reversed(sessions[-_CANDIDATES_SHOWN:])
    ]
    older = len(sessions) - len(shown)
    return f"{len(sessions)} sessions: {', '.join(shown)}" + f", and {older} older" * bool(older)
