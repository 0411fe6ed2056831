"""Keeping a password that a controller types away from hooks, approvers and the audit log.

A password prompt in canonical mode is known by its terminal settings. One in raw mode, such as any
behind `ssh`, is not. So unless the kernel echoes a controller's input, that input counts as secret
until the program has displayed it. It is audited a line at a time, once that is known.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import monotonic

from ptyrpc.access.audit import AuditLog
from ptyrpc.access.checks import MORE, SECRET, Check
from ptyrpc.access.rules import input_resource
from ptyrpc.limits import AUDITED_CONTROLLED_LINES
from ptyrpc.output.search.displayed import NEARBY_BYTES, Displayed, ends_with_command_prompt
from ptyrpc.output.search.typed_input import typed_runs
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.server.requests.write import Write
from ptyrpc.sessions.session import Session
from ptyrpc.tasks import BackgroundTasks

# How long an audit entry waits for the program to display its lines.
_AUDIT_SECONDS = 2.0
# How long a Write, or the release of control, waits for the program to display earlier keys.
_CALL_SECONDS = 0.25
# Beyond this many waiting entries, a session's next one is written at once.
_WAITING_ENTRIES = 16


@dataclass
class _Unaudited:
    """A controller's input that is not yet in the audit log."""

    # The check of its latest write.
    check: Check
    # The output's position at its first write.
    start: int
    # What others may see of the line as it was before that write.
    prefix: str
    line: InputLine = field(default_factory=InputLine)


class ControlledInput:
    def __init__(self, audit: AuditLog) -> None:
        self._audit = audit
        self._unaudited: dict[Session, _Unaudited] = {}
        self._waiting: dict[asyncio.Task[None], Session] = {}
        self._tasks = BackgroundTasks()

    async def conceal(self, session: Session, check: Check, typed: bytes) -> None:
        """Hide what may be a password, before a hook, an approver or an error shows the input."""
        probed = messages.Probed(secret=False)
        if not session.record.pipes:
            probed = await session.request(messages.Probe(deep=False), messages.Probed)
        if check.secret or probed.secret or not (probed.kernel_echo or _is_command(session, typed)):
            check.secret = True
        elif (earlier := self._unaudited.get(session)) and session.input.line.text:
            (shown,) = await _until_displayed(session, earlier, [earlier.line.text], _CALL_SECONDS)
            if shown is not None:
                rest = InputLine(shown).touched_by(typed)[0]
                check.first_shown_as = earlier.prefix + input_resource(rest)

    def expect_write(self, request: Write, check: Check, typed: bytes) -> Callable[[], None]:
        """Return the function that audits an allowed Write. Call it once the Write has acted."""
        session = request.session
        line, concealed = session.input.line, session.input.concealed_bytes
        if not line.text:
            self._audit_unfinished(session)  # A Run has discarded the line.
        prefix = (SECRET if concealed else "") + input_resource(line.text[concealed:])
        prefix = SECRET if line.secret else prefix
        return lambda: self._after_write(session, check, prefix, typed, request.written)

    def _after_write(
        self,
        session: Session,
        check: Check,
        prefix: str,
        typed: bytes,
        written: messages.Written | None,
    ) -> None:
        """`prefix` is what others may see of the line as it was before this write."""
        if written is None:
            # The write has failed, so nobody knows whether the input was a password.
            self._record(check, [SECRET])
            return
        entry = self._unaudited.pop(session, None)
        if entry is None and written.kernel_echo:
            self._audit.check(check, "allow", check.allowed_by)
            return
        entry = entry or _Unaudited(check, written.position, prefix)
        entry.check = check
        rest = entry.line.after(typed, written.secret)
        if not _ends_a_line(typed):
            self._unaudited[session] = replace(entry, line=rest)
            return
        lines = entry.line.touched_by(typed)
        if rest.text:
            self._unaudited[session] = _Unaudited(check, written.position, "", rest)
            lines.pop()
        if written.secret or entry.line.secret:
            self._record(check, [SECRET])
        else:
            self._audit_lines(session, entry, lines)

    async def on_release(self, session: Session) -> None:
        """Audit the line that the controller has left unfinished."""
        if (entry := self._unaudited.get(session)) and not entry.line.secret:
            text = entry.line.text
            shown = await _until_displayed(session, entry, [text], _CALL_SECONDS)
            if shown == [text] and SECRET not in entry.prefix:
                session.input.concealed_bytes = 0
        self._audit_unfinished(session)
        if waiting := [task for task, whose in self._waiting.items() if whose is session]:
            await asyncio.wait(waiting, timeout=_CALL_SECONDS)

    def _audit_unfinished(self, session: Session) -> None:
        if entry := self._unaudited.pop(session, None):
            end = session.extent.total_bytes
            resources = _as_resources(entry.prefix, _look(session, entry, [entry.line.text], end))
            self._record(entry.check, [SECRET] if entry.line.secret else resources)

    def _audit_lines(self, session: Session, entry: _Unaudited, lines: list[bytes]) -> None:
        more = [MORE] if len(lines) > AUDITED_CONTROLLED_LINES else []
        lines, end = lines[:AUDITED_CONTROLLED_LINES], session.extent.total_bytes

        def record(shown: list[bytes | None]) -> None:
            self._record(entry.check, _as_resources(entry.prefix, shown) + more)

        shown = _look(session, entry, lines, end)
        if None not in shown or [*self._waiting.values()].count(session) >= _WAITING_ENTRIES:
            record(shown)
            return
        task = self._tasks.start(self._record_later(session, entry, lines, end, record))
        self._waiting[task] = session
        task.add_done_callback(self._waiting.pop)

    async def _record_later(
        self,
        session: Session,
        entry: _Unaudited,
        lines: list[bytes],
        end: int,
        record: Callable[[list[bytes | None]], None],
    ) -> None:
        shown: list[bytes | None] = [None]
        try:
            shown = await _until_displayed(session, entry, lines, _AUDIT_SECONDS, end)
        finally:
            record(shown)  # A server that stops meanwhile still writes the entry.

    def _record(self, check: Check, resources: list[str]) -> None:
        shown = replace(check, resources=resources, secret=False, first_shown_as=None)
        self._audit.check(shown, "allow", check.allowed_by)


def _ends_a_line(typed: bytes) -> bool:
    return b"\r" in typed or b"\n" in typed


def _is_command(session: Session, typed: bytes) -> bool:
    """Return whether input ends a line, and adds no text to it except at a command prompt."""
    if not _ends_a_line(typed):
        return False
    if not any(typed_runs(typed)):
        return True
    if session.record.shell and (latest := session.commands.latest) and latest.end:
        return True
    return ends_with_command_prompt(session.view())


def _as_resources(prefix: str, shown: list[bytes | None]) -> list[str]:
    first, *others = (SECRET if line is None else input_resource(line) for line in shown)
    return [first if prefix == first == SECRET else prefix + first, *others]


def _look(session: Session, entry: _Unaudited, lines: list[bytes], end: int) -> list[bytes | None]:
    try:
        displayed = Displayed(session.view(), entry.start, end)
    except OSError:
        return [None] * len(lines)  # The input has been typed, so its call must not fail now.
    return [displayed.part_of(line) for line in lines]


async def _until_displayed(
    session: Session, entry: _Unaudited, lines: list[bytes], seconds: float, end: int | None = None
) -> list[bytes | None]:
    """Return the displayed part of each line, as soon as all have one or after `seconds`."""
    began, end = monotonic(), session.extent.total_bytes if end is None else end
    while True:
        seen = session.extent.total_bytes
        shown = _look(session, entry, lines, end)
        if None not in shown or seen >= end + NEARBY_BYTES:
            return shown
        while session.extent.total_bytes == seen:
            if session.ended or monotonic() >= began + seconds:
                return shown
            await session.changed.wait(began + seconds - monotonic())
        if (waited := monotonic() - began) >= seconds:
            return _look(session, entry, lines, end)
        if waited > _CALL_SECONDS:
            await asyncio.sleep(waited / 4)  # Steady output must not make this look all the time.
