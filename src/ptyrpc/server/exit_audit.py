"""Writing an audit entry for the end of each session and of each shell command."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from ptyrpc.access.audit import AuditLog
from ptyrpc.access.checks import MORE
from ptyrpc.limits import AUDITED_SCRIPT_CHARACTERS
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.audited_exits import AuditedExits, load_audited, save_audited

_ASSIGNMENT = re.compile(r"(?<![\w-])[A-Za-z_]\w*\+?=")


class ExitAudit:
    """Audits each exit once, even if it happened while no server was up.

    A file in the session's directory says what has been audited. It is saved after the entry, so a
    crash between the two repeats that entry and does not lose it.
    """

    def __init__(self, audit: AuditLog) -> None:
        self._audit = audit
        self._audited: dict[Session, AuditedExits] = {}

    def on_commands_changed(self, session: Session) -> None:
        if session not in self._audited:
            self._audited[session] = load_audited(session.directory)
        if self._audit_commands(session, audited := self._audited[session]):
            save_audited(session.directory, audited)

    def on_session_ended(self, session: Session) -> None:
        audited = self._audited.pop(session, None) or load_audited(session.directory)
        if audited.session:
            return
        if session.record.shell:
            self._audit_commands(session, audited)
        end = session.state.exit
        assert end
        self._record(
            "SessionExit",
            session,
            session.record.command_line,
            end.time_ns,
            exit_code=end.code,
            cause=end.cause,
            **({"signal": end.signal} if end.signal else {}),
        )
        audited.session = True
        save_audited(session.directory, audited)

    def _audit_commands(self, session: Session, audited: AuditedExits) -> bool:
        """Audit the commands that have ended since the last call, and return whether any had."""
        before = audited.last_command
        # The journal cannot be read without a free descriptor. The next call then tries again.
        with suppress(OSError):
            for command in session.commands.ended_after(before):
                assert command.end
                self._record(
                    "CommandExit",
                    session,
                    _without_values(command.script),
                    command.end.time_ns,
                    exit_code=command.end.exit_code,
                    number=command.number,
                )
                audited.last_command = command.number
        return audited.last_command != before

    def _record(
        self, action: str, session: Session, resource: str, time_ns: int, **more: object
    ) -> None:
        self._audit.record(
            principal=session.record.principal,
            owner=session.record.owner,
            action=action,
            resources=[resource],
            session=session.id,
            decision="none",
            by="exit",
            end_time=datetime.fromtimestamp(time_ns / 1e9, UTC),
            **more,
        )


def _without_values(script: str) -> str:
    """Cut a script short if it is long, and at its first assignment, whose value may be secret."""
    start = script[:AUDITED_SCRIPT_CHARACTERS]
    if assignment := _ASSIGNMENT.search(start):
        start = start[: assignment.end()]
    return start if start == script else start + MORE
