"""Turning a call into checks, and holding it until they are allowed."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ptyrpc.access.checks import Check
from ptyrpc.access.rules import Action, input_resource
from ptyrpc.protocol import messages
from ptyrpc.server.call import Call, SpawnPlan
from ptyrpc.server.interceptors.base import Interceptor, Proceed
from ptyrpc.sessions.session import Session
from ptyrpc.sessions.store.record import SessionRecord


class PermissionInterceptor(Interceptor):
    async def around(self, call: Call, proceed: Proceed) -> Any:
        if call.plan:
            await self._authorize_spawn(call, call.plan)
        elif call.method == "Write" and not call.receipt:
            await self._authorize_write(call, call.target())
        elif call.method in ("Kill", "Signal"):
            record = call.target().record
            await self.core.guard.authorize([_check(call, record, "kill", [record.command_line])])
        return await proceed()

    async def _authorize_spawn(self, call: Call, plan: SpawnPlan) -> None:
        record, checks = plan.record, []
        if not Path(record.workdir).is_relative_to(self.core.settings.project):
            checks.append(_check(call, record, "external_directory", [record.workdir]))
        if entries := [f"{name}={value}" for name, value in sorted(plan.callers_env.items())]:
            checks.append(_check(call, record, "env", entries))
        checks.append(_check(call, record, "spawn", [record.command_line]))

        def while_asking() -> AbstractContextManager[None]:
            # The owner may have been closed while a hook ran, and then nobody need be asked.
            self.core.spawner.require_accepting(call.scope, call.began)
            return self.core.quotas.asking(record.id)

        await self.core.guard.authorize(checks, while_asking)

    async def _authorize_write(self, call: Call, session: Session) -> None:
        # One write at a time, or two could each pass with half of a forbidden line.
        await session.write_lock.acquire()
        call.until_acted.callback(session.write_lock.release)
        session.require_running()
        lines = session.line.touched_by(call.input.typed())
        if not lines:
            return
        check = _check(call, session.record, "input", [*map(input_resource, dict.fromkeys(lines))])
        check.secret = session.line.secret
        if by := self.core.guard.allowed_outright(check):
            # Nothing hangs on a password prompt but the audit entry, and the write's own
            # answer tells of that, which saves a round trip to the keeper.
            call.until_acted.callback(self._audit_write, call, check, by)
        else:
            check.secret |= (await session.ask(messages.Probe(deep=False), messages.Probed)).secret
            await self.core.guard.authorize([check])

    def _audit_write(self, call: Call, check: Check, by: str) -> None:
        check.secret |= call.written is None or call.written.secret
        self.core.audit.check(check, "allow", by)


def _check(call: Call, record: SessionRecord, action: Action, resources: list[str]) -> Check:
    return Check(
        scope=call.scope,
        action=action,
        resources=resources,
        session_id=record.id,
        command=record.command_line,
        workdir=record.workdir,
        description=record.description,
        labels=record.labels,
    )
