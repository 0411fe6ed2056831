"""What an operator's hooks are given. See docs/access.md for worked examples.

A hook is a plain or async callable of one argument, which it changes in place.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(kw_only=True)
class HookContext:
    """Common to every hook. What a call does not have is empty."""

    principal: str
    owner: str
    session_id: str
    labels: Mapping[str, str]
    workdir: str


@dataclass(kw_only=True)
class SpawnDraft(HookContext):
    """For `before_spawn`, which may change `argv`, `workdir`, `env` and `timeout`."""

    argv: list[str]
    env: dict[str, str]
    timeout: float | None
    description: str


@dataclass(kw_only=True)
class Evaluation(HookContext):
    """For `evaluate`, which may change `effect` and `message`."""

    action: str
    resources: list[str]
    command: str
    description: str
    effect: Literal["allow", "ask", "deny"]
    decided_by: str
    message: str = ""


@dataclass(kw_only=True)
class CallOutcome(HookContext):
    """For `after_call`. `code` is the gRPC code's name, and `reason` is empty if that is OK."""

    method: str
    code: str
    reason: str
    seconds: float
