"""Stored approvals: the asks that an approver has answered with ALWAYS. Each has one project."""

import time
from pathlib import Path

from msgspec import Struct

from ptyrpc.access.checks import Check
from ptyrpc.access.principals import LOCAL
from ptyrpc.access.project import Projects
from ptyrpc.access.rules import matches
from ptyrpc.json_store import JsonStore
from ptyrpc.names import new_id


class Approval(Struct, kw_only=True):
    id: str
    project_id: str
    principal: str
    action: str
    resources: list[str]
    # Whether `resources` are patterns with wildcards, or exact text.
    patterns: bool
    # For the action `input`, the command of the sessions that the approval is for.
    command: str
    approver: str
    create_time_ns: int
    # The directory in which it was given. Only `project_id` decides what it covers.
    project: str = ""

    def uncovered(self, check: Check, resources: set[str]) -> set[str]:
        """Return those of a check's `resources` that this approval does not cover."""
        command = check.command if check.action == "input" else ""
        wanted = check.project.id, check.scope.principal, check.action, command
        if (self.project_id, self.principal, self.action, self.command) != wanted:
            return resources
        if self.patterns:
            return {text for text in resources if not any(matches(p, text) for p in self.resources)}
        return resources.difference(self.resources)


class Approvals:
    """The approvals that can cover a call on this server. Any others stay on disk, unused."""

    def __init__(self, path: Path, projects: Projects, node: str) -> None:
        self._store = JsonStore(path, Approval)
        self._node = node
        ours = [
            found
            for _, found in self._store.load()
            if found.project_id == projects.own.id
            or (projects.from_caller and found.principal == LOCAL.name)
        ]
        self._approvals = {a.id: a for a in sorted(ours, key=lambda a: a.create_time_ns)}

    def all(self) -> list[Approval]:
        return list(self._approvals.values())

    def covering(self, check: Check, resources: list[str]) -> list[str] | None:
        """Return the ids of approvals that together cover all of `resources`, or else None."""
        ids, left = [], set(resources)
        for approval in self._approvals.values():
            if len(still := approval.uncovered(check, left)) < len(left):
                ids.append(approval.id)
                left = still
        return None if left else ids

    def spell_out(self, check: Check) -> bool:
        """Return whether an approval names all of a check's resources, with no wildcard."""
        wanted = set(check.resources)
        return any(
            wanted.issubset(approval.resources) and not approval.uncovered(check, wanted)
            for approval in self._approvals.values()
        )

    def add(self, check: Check, patterns: list[str], approver: str) -> Approval:
        approval = Approval(
            id=new_id("apr", self._node),
            project_id=check.project.id,
            project=check.project.path,
            principal=check.scope.principal,
            action=check.action,
            resources=patterns or check.resources,
            patterns=bool(patterns),
            command=check.command if check.action == "input" else "",
            approver=approver,
            create_time_ns=time.time_ns(),
        )
        self._store.save(approval.id, approval, sync=True)
        self._approvals[approval.id] = approval
        return approval

    def revoke(self, approval_id: str) -> bool:
        if approval_id not in self._approvals:
            return False
        self._store.delete(approval_id, sync=True)
        del self._approvals[approval_id]
        return True
