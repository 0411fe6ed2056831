"""A check: one action on some resources, with what is known of the session concerned."""

from collections.abc import Mapping
from dataclasses import dataclass

from ptyrpc.access.rules import Action
from ptyrpc.names import Scope

SECRET = "<secret>"


@dataclass(slots=True)
class Check:
    scope: Scope
    action: Action
    resources: list[str]
    session_id: str
    command: str
    workdir: str
    description: str
    labels: Mapping[str, str]
    secret: bool = False

    def for_approvers(self) -> list[str]:
        return [SECRET] if self.secret else self.resources

    def for_logs(self) -> list[str]:
        return [SECRET] if self.secret else [self.redact(text) for text in self.resources]

    def redact(self, resource: str) -> str:
        if self.secret:
            return SECRET
        return resource.partition("=")[0] if self.action == "env" else resource
