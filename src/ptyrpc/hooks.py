"""What an operator's hooks are given. See docs/access.md for worked examples.

A hook is a plain or async callable of one argument, which it changes in place.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(kw_only=True)
class HookContext:
    """The fields that every hook gets. A field that does not apply to the call is empty."""

    principal: str
    owner: str
    session_id: str
    labels: Mapping[str, str]
    workdir: str


@dataclass(kw_only=True)
class SpawnDraft(HookContext):
    """The argument of `before_spawn`.

    The hook may change `argv`, `wrapper`, `workdir`, `env`, `inherited_env`, `timeout` and
    `sandbox`.
    """

    argv: list[str]
    env: dict[str, str]
    timeout: float | None
    description: str
    # The part of the request's `inherited_env` that this principal may pass on. Deny rules are
    # applied to it afterwards.
    inherited_env: dict[str, str] = field(default_factory=dict)
    # Words to put in front of `argv`, such as `["nice", "-n", "10"]`. Rules see `argv` without
    # them. A prefix that is added to `argv` itself would hide the real command from deny rules.
    wrapper: list[str] = field(default_factory=list)
    # The sandbox profile that will confine the command, or `none`. If the hook leaves it empty,
    # the profile stays as it was.
    sandbox: str = ""
    # Whether this starts a shell session. Changing it has no effect.
    shell: bool = False


@dataclass(kw_only=True)
class Evaluation(HookContext):
    """The argument of `evaluate`, which may change `effect` and `message`."""

    action: str
    resources: list[str]
    command: str
    description: str
    effect: Literal["allow", "ask", "deny"]
    decided_by: str
    message: str = ""
    # The session's sandbox profile, or `none`.
    sandbox: str = "none"


@dataclass(kw_only=True)
class CallOutcome(HookContext):
    """The argument of `after_call`. `code` names the gRPC code. If it is OK, `reason` is empty."""

    method: str
    code: str
    reason: str
    seconds: float
