"""Making permission checks about a session, for a call or for the sandbox's proxy."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from ptyrpc.access.approvals import Approvals
from ptyrpc.access.checks import Check
from ptyrpc.access.guard import Guard
from ptyrpc.access.principals import Principal
from ptyrpc.access.project import Project, Projects
from ptyrpc.access.rules import Action, names_host
from ptyrpc.errors import Reason, Refusal
from ptyrpc.names import Scope
from ptyrpc.sessions.store.record import SessionRecord


@dataclass
class CheckMaker:
    """Makes checks about one session, on behalf of one caller."""

    record: SessionRecord
    scope: Scope
    project: Project
    request_id: str = ""
    controller_approves: bool = False

    def __call__(self, action: Action, resources: list[str]) -> Check:
        record = self.record
        return Check(
            scope=self.scope,
            action=action,
            resources=resources,
            session_id=record.id,
            command=record.command_line,
            workdir=record.workdir,
            description=record.description,
            labels=record.labels,
            project=self.project,
            request_id=self.request_id,
            sandbox=record.sandbox,
            controller_approves=self.controller_approves,
        )


async def project_for_approvals(
    projects: Projects, record: SessionRecord, principal: Principal
) -> Project:
    """Return the project whose stored approvals count for a principal's use of a session."""
    if record.project and projects.chosen_by(principal):
        return await projects.identify(record.project)
    return projects.own


class ConnectionChecks:
    """Decides the connections that sandboxed sessions ask the proxy for. No call is involved."""

    def __init__(self, guard: Guard, approvals: Approvals, projects: Projects) -> None:
        self._guard = guard
        self._approvals = approvals
        self._projects = projects

    async def authorize(
        self, record: SessionRecord, destination: str, before_asking: Callable[[], None]
    ) -> bool:
        """Return once a `HOST:PORT` is allowed, or raise a Refusal. Cancelling ends any ask.

        The result says whether an approver has allowed this very destination, now or earlier.
        """
        asked = False

        def while_asking() -> AbstractContextManager[None]:
            nonlocal asked
            before_asking()
            asked = True
            return nullcontext()

        principal = self._guard.policy.named(record.principal)
        project = self._projects.own
        if principal:
            project = await project_for_approvals(self._projects, record, principal)
        check = CheckMaker(record, record.scope, project)("network", [destination])
        if principal is None:
            why = "the session's principal is no longer in the server's config"
            raise self._guard.deny(check, "role", Refusal(Reason.BLOCKED, why))
        await self._guard.authorize([check], while_asking)
        return asked or self._approvals.spell_out(check)

    def names_host(self, record: SessionRecord, destination: str) -> bool:
        """Return whether a rule names the host with no wildcard, as a private address requires."""
        return names_host(self._guard.policy.rules_for(record.principal), destination)

    def refuse(self, record: SessionRecord, destination: str, why: str) -> Refusal:
        """Audit that a host was refused for its address, and return the refusal to raise."""
        check = CheckMaker(record, record.scope, self._projects.own)("network", [destination])
        return self._guard.deny(check, "address", Refusal(Reason.BLOCKED, why))
