"""The list of sessions that all open pages share, and which of them need a person."""

from collections.abc import Iterable
from enum import IntEnum, auto

from ptyrpc.client import Cause, PtyrpcError, Session
from ptyrpc.console.backend import Backend, SharedFetch
from ptyrpc.console.prompts import Prompt, Prompts

_FAILURE_CAUSES = (Cause.CAUSE_FINISHED, Cause.CAUSE_TIMEOUT, Cause.CAUSE_LOST)


class Need(IntEnum):
    """Why a session needs a person, with the most urgent first."""

    ASK = auto()
    PASSWORD = auto()
    INPUT = auto()
    FAILURE = auto()


def has_failed(session: Session) -> bool:
    """Return whether a session ended badly, other than because someone chose to end it."""
    end = session.exit
    return end.cause in _FAILURE_CAUSES and (end.code != 0 or end.cause != Cause.CAUSE_FINISHED)


class Overview:
    def __init__(self, backend: Backend) -> None:
        self.sessions: list[Session] = []
        """The sessions as they were last listed, newest first."""
        self.problem = ""
        """Why the last listing failed, or "" if it worked."""
        self.prompts = Prompts(backend)
        self.refresh = SharedFetch(self._fetch)
        self._backend = backend
        # A dismissal holds until the session prints more, or needs a person for another reason.
        self._dismissed: dict[str, tuple[Need | None, int]] = {}

    def needs(self) -> dict[str, Need]:
        """Return the need of each session that has one, by the session's id."""
        asking = {question[0].session_id for question in self._backend.questions}
        needs = {}
        for session in self.sessions:
            need = Need.ASK if session.id in asking else self._own_need(session)
            if need and self._dismissed.get(session.id) != (need, session.total_bytes):
                needs[session.id] = need
        return needs

    def dismiss(self, sessions: Iterable[Session]) -> None:
        """Stop showing these sessions first. Only this console knows of it."""
        for session in sessions:
            self._dismissed[session.id] = self._own_need(session), session.total_bytes

    def _own_need(self, session: Session) -> Need | None:
        if session.HasField("exit"):
            return Need.FAILURE if has_failed(session) else None
        prompt = self.prompts.of(session)
        return prompt and {Prompt.PASSWORD: Need.PASSWORD, Prompt.INPUT: Need.INPUT}.get(prompt)

    async def _fetch(self) -> None:
        backend = self._backend
        if not backend.reachable:
            self.problem = backend.problem
            return
        try:
            sessions = (await backend.list_sessions())[::-1] if backend.may_list else []
        except PtyrpcError as error:
            self.problem = error.message
            return
        await self.prompts.refresh(sessions)
        self.sessions, self.problem = sessions, ""
        self._dismissed = {s.id: self._dismissed[s.id] for s in sessions if s.id in self._dismissed}
