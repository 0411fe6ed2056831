"""Turning a request into permission checks, and holding the call until they are allowed."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ptyrpc.access import resources
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.checks import SECRET, Check
from ptyrpc.access.guard import Guard
from ptyrpc.access.project import Projects
from ptyrpc.access.quotas import Quotas
from ptyrpc.access.rules import input_resource
from ptyrpc.access.scripts.checking import ScriptChecks, checks_for
from ptyrpc.access.scripts.parsing import ScriptParser, is_short
from ptyrpc.limits import AUDITED_STDIN_CHARACTERS
from ptyrpc.protocol import messages
from ptyrpc.protocol.input_line import InputLine
from ptyrpc.server.call import Call
from ptyrpc.server.controlled_input import ControlledInput
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.server.requests.common import SessionRequest
from ptyrpc.server.requests.shell import Run
from ptyrpc.server.requests.spawn import NewSpawn, Spawn
from ptyrpc.server.requests.write import Write
from ptyrpc.server.session_checks import CheckMaker, project_for_approvals
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.spawner import Spawner
from ptyrpc.sessions.store.record import SessionRecord
from ptyrpc.text import quoted

# A character takes at most four bytes.
_AUDITED_STDIN_BYTES = 4 * (AUDITED_STDIN_CHARACTERS + 1)


class PermissionInterceptor(Interceptor):
    """Its `authorize_` methods fill the table's `checks` column."""

    def __init__(
        self,
        guard: Guard,
        audit: AuditLog,
        quotas: Quotas,
        spawner: Spawner,
        projects: Projects,
        controlled: ControlledInput,
    ) -> None:
        super().__init__()
        self._guard = guard
        self._audit = audit
        self._quotas = quotas
        self._spawner = spawner
        self._projects = projects
        self._controlled = controlled
        self._parser = ScriptParser()

    async def around(self, request: Any, call: Call, proceed: Proceed) -> Any:
        # A repeated request was allowed the first time, and does nothing now.
        if call.method.checks and call.receipt is None:
            await call.method.checks(self, request, call)
        if call.admission:
            call.admission.is_acting = True
        return await proceed(request, call)

    async def authorize_spawn(self, request: Spawn, call: Call) -> None:
        assert isinstance(request, NewSpawn)
        plan, record = request.plan, request.plan.record
        make_check = await self._check_maker(call, record, may_ask=bool(plan.sandbox_to_check))
        checks = []
        if plan.is_external:
            checks.append(make_check("external_directory", [record.workdir]))
        if entries := resources.of_env(plan.callers_env):
            checks.append(make_check("env", entries))
        if plan.sandbox_to_check:
            checks.append(check := make_check("sandbox", [plan.sandbox_to_check]))
            if plan.callers_env:
                # These may need no ask of their own, and yet decide what the command does.
                names = ", ".join(sorted(plan.callers_env))
                check.note = f"the call also sets the variables {quoted(names, 2000)}"
        checks.append(make_check("spawn", [record.command_line]))

        def while_asking() -> AbstractContextManager[None]:
            # The owner may have been closed while a hook ran, and then nobody need be asked.
            self._spawner.require_accepting(call.scope, call.began)
            return self._quotas.asking(record.id)

        await self._guard.authorize(checks, while_asking)
        # This comes last, so that it obeys a deny rule that was added while the call was held.
        plan.env.inherited = self._guard.without_denied(call.principal.name, plan.env.inherited)

    async def authorize_input(self, request: Write, call: Call) -> None:
        session = request.session
        # Writes are checked one at a time. Otherwise two could each pass with half a denied line.
        await session.write_lock.acquire()
        call.until_acted.callback(session.write_lock.release)
        make_check = await self._check_maker(call, session.record)
        session.require_running()
        line, typed = session.input.line, request.input.typed()
        if session.record.pipes and not self._guard.may_ask:
            # Only the audit log will see this, and it keeps just the start of a write to a pipe.
            line = line._replace(text=line.text[:_AUDITED_STDIN_BYTES])
            typed = typed[:_AUDITED_STDIN_BYTES]
        lines = resources.of_input(line, typed)
        if not lines:
            return
        check = make_check("input", lines)
        check.is_stream, check.secret = session.record.pipes, line.secret
        if concealed := session.input.concealed_bytes:
            rest = InputLine(line.text[concealed:]).touched_by(typed)[0]
            check.first_shown_as = SECRET + input_resource(rest)
        if call.by_controller:
            await self._authorize_controller(request, call, check, typed)
        elif session.record.pipes:
            await self._guard.authorize([check])
        elif by := await self._guard.allowed_outright(check):
            # No hook or approver will see this input, so only the audit entry must hide it if it is
            # a password. The keeper's answer to the write says whether it is. Writing the entry
            # afterwards therefore saves a round trip to the keeper.
            call.until_acted.callback(self._audit_input, request, check, by)
        else:
            probed = await session.request(messages.Probe(deep=False), messages.Probed)
            check.secret |= probed.secret
            await self._guard.authorize([check])

    async def authorize_run(self, request: Run, call: Call) -> None:
        session = request.session
        make_check = await self._check_maker(call, session.record)
        wanted = await self._script_checks(request.script, call)
        checks = [make_check(action, texts) for action, texts in wanted.resources.items()]
        typed = [make_check("input", wanted.typed)] if wanted.typed else []

        def while_asking() -> AbstractContextManager[None]:
            _require_idle(session)
            return nullcontext()

        # Another Run may change the directory while this one is held. What was allowed in one
        # directory is not allowed in another, so the script is then checked again.
        workdir = None
        while workdir != (workdir := session.shell_workdir):
            for check in checks:
                check.workdir = workdir
                check.note = wanted.why_whole if check.action == "script" else ""
            await self._guard.authorize(checks, while_asking, deny_only=typed)

    async def authorize_kill(self, request: SessionRequest, call: Call) -> None:
        record = request.session.record
        make_check = await self._check_maker(call, record)
        await self._guard.authorize([make_check("kill", [record.command_line])])

    async def _authorize_controller(
        self, request: Write, call: Call, check: Check, typed: bytes
    ) -> None:
        session = request.session
        check.audited_later = True
        if by := await self._guard.allowed_outright(check):
            check.allowed_by = by
        else:
            await self._controlled.conceal(session, check, typed)
            await self._guard.authorize([check])
        call.until_acted.callback(self._controlled.expect_write(request, check, typed))

    async def _check_maker(
        self, call: Call, record: SessionRecord, *, may_ask: bool = False
    ) -> CheckMaker:
        project = self._projects.own
        # Only stored approvals need the id, so git is not run where there can be no ask.
        if may_ask or self._guard.may_ask:
            project = await project_for_approvals(self._projects, record, call.principal)
        answers = call.by_controller and call.principal.may_answer(record.principal)
        return CheckMaker(record, call.scope, project, call.request_id, answers)

    async def _script_checks(self, script: str, call: Call) -> ScriptChecks:
        rules = self._guard.policy.rules_for(call.principal.name)
        if is_short(script):
            return checks_for(script, await self._parser.parse(script), rules)
        if not self._guard.may_ask:
            # Nothing can refuse it, so it is audited as a whole, which saves starting a parser.
            return ScriptChecks({"script": [script]}, [], "")
        return await asyncio.to_thread(checks_for, script, await self._parser.parse(script), rules)

    def _audit_input(self, request: Write, check: Check, by: str) -> None:
        # If the write failed, nobody knows whether the input was a password, so it is hidden.
        check.secret |= request.written is None or request.written.secret
        self._audit.check(check, "allow", by)


def _require_idle(session: Session) -> None:
    """Refuse a Run that could not start anyway, so that nobody is asked about it."""
    session.require_running()
    if (latest := session.commands.latest) and not latest.end:
        raise messages.still_running(latest).refusal()
