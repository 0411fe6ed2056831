"""Deciding checks: rules first, then stored approvals, the `evaluate` hook, and an approver."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ptyrpc.access import resources
from ptyrpc.access.approvals import Approvals
from ptyrpc.access.asks import Ask, Asks
from ptyrpc.access.audit import AuditLog
from ptyrpc.access.checks import Check, Verdict
from ptyrpc.access.hook_runner import Hook
from ptyrpc.access.principals import Policy
from ptyrpc.access.rules import strictest
from ptyrpc.errors import Reason, Refusal
from ptyrpc.hooks import Evaluation
from ptyrpc.text import head_bytes, quoted

_HOOK_MESSAGE_BYTES = 1000
# A script or a write can hold thousands of resources. More than this are matched on a thread, so
# that other calls go on meanwhile.
_MANY_RESOURCES = 200


class Guard:
    """Decides whether checks are allowed, and writes each decision to the audit log."""

    def __init__(
        self,
        policy: Policy,
        approvals: Approvals,
        asks: Asks,
        evaluate: Hook | None,
        audit: AuditLog,
    ) -> None:
        self.policy = policy
        self._approvals = approvals
        self._asks = asks
        self._evaluate = evaluate
        self._audit = audit

    @property
    def may_ask(self) -> bool:
        """Whether any check could come to an ask, apart from `sandbox` and `network`."""
        return self.policy.has_rules or self._evaluate is not None

    def without_denied(self, principal: str, env: Mapping[str, str]) -> Mapping[str, str]:
        """Return the variables that no `env` rule denies. This asks nobody, and audits nothing."""
        if not self.policy.has_rules:
            return env
        rulings = self.policy.rulings(principal, "env", resources.of_env(env))
        denied = {
            ruling.resource.partition("=")[0] for ruling in rulings if ruling.effect == "deny"
        }
        return {name: value for name, value in env.items() if name not in denied}

    async def allowed_outright(self, check: Check) -> str | None:
        """If a check is allowed with no hook or approver, return what allows it.

        The caller must write the audit entry.
        """
        if self._evaluate:
            return None
        verdict = _with_controllers_approval(await self._by_rules(check))
        return verdict.by if verdict.effect == "allow" else None

    async def authorize(
        self,
        checks: Sequence[Check],
        while_asking: Callable[[], AbstractContextManager[None]] = nullcontext,
        *,
        deny_only: Sequence[Check] = (),
    ) -> None:
        """Return once every check is allowed, or raise a Refusal.

        All checks go through the rules and the hook first, so that nobody is asked about a call
        that would be denied anyway. Any wait for an approver happens inside `while_asking()`.
        The checks in `deny_only` need not be allowed: they fail only if a rule denies them.
        """
        verdicts = [await self._unless_denied(check) for check in checks]
        for check in deny_only:
            await self._unless_denied(check)
        if self._evaluate:
            verdicts = [await self._by_hook(self._evaluate, verdict) for verdict in verdicts]
        verdicts = [_with_controllers_approval(verdict) for verdict in verdicts]
        for verdict in verdicts:
            if verdict.effect == "allow":
                self._allow(verdict.check, verdict.by)
        if to_ask := [verdict for verdict in verdicts if verdict.effect == "ask"]:
            with while_asking():
                await self._by_approver(to_ask)
            # A reload may have added a deny rule meanwhile.
            for check in (*checks, *deny_only):
                await self._unless_denied(check)

    async def _unless_denied(self, check: Check) -> Verdict:
        verdict = await self._by_rules(check)
        if verdict.effect == "deny":
            raise self.deny(check, verdict.by, Refusal(Reason.BLOCKED, verdict.message))
        return verdict

    async def _by_rules(self, check: Check) -> Verdict:
        decide = partial(
            self.policy.rulings, check.scope.principal, check.action, check.resources, check.command
        )
        is_slow = len(check.resources) > _MANY_RESOURCES
        rulings = await asyncio.to_thread(decide) if is_slow else decide()
        effect, resource, rule = strictest(rulings)
        by = f"rule:{rule.source}" if rule else "default"
        if rule and effect == "deny":
            why = f"{check.action} {quoted(check.redact(resource))} is denied by {rule.source}"
            return Verdict(check, effect, by, [], f"{why}; do something else")
        undecided = [ruling.resource for ruling in rulings if ruling.effect == "ask"]
        if undecided and (ids := self._approvals.covering(check, undecided)):
            return Verdict(check, "allow", f"approval:{','.join(ids)}", [])
        return Verdict(check, effect, by, undecided, check.note)

    async def _by_hook(self, hook: Hook, verdict: Verdict) -> Verdict:
        check, by = verdict.check, "hook:evaluate"
        try:
            seen = await hook.run(
                Evaluation(
                    principal=check.scope.principal,
                    owner=check.scope.owner,
                    session_id=check.session_id,
                    labels=dict(check.labels),
                    workdir=check.workdir,
                    action=check.action,
                    resources=list(check.for_approvers()),
                    command=check.command,
                    description=check.description,
                    effect=verdict.effect,
                    decided_by=verdict.by,
                    sandbox=check.sandbox or "none",
                )
            )
            if seen.effect not in ("allow", "ask", "deny") or not isinstance(seen.message, str):
                raise hook.failed("set an effect other than allow, ask or deny, or no message text")
        except Refusal as refusal:
            raise self.deny(check, by, refusal) from None
        message = head_bytes(seen.message, _HOOK_MESSAGE_BYTES)
        if seen.effect == "deny":
            why = f"the evaluate hook denies this {check.action}: {message or 'do something else'}"
            raise self.deny(check, by, Refusal(Reason.BLOCKED, why))
        message = message or check.note
        if seen.effect == verdict.effect:
            return verdict._replace(message=message)
        return Verdict(check, seen.effect, by, [], message)

    async def _by_approver(self, verdicts: list[Verdict]) -> None:
        for verdict in verdicts:
            self._audit.check(verdict.check, "ask", verdict.by)
        try:
            asks = self._asks.open(verdicts)
        except Refusal as refusal:
            for verdict in verdicts:
                self.deny(verdict.check, "limit", refusal)
            raise
        try:
            await self._asks.wait(asks)
        finally:
            for ask in asks:
                self._audit_answer(ask)
        for ask in asks:
            if refused := ask.answer.result().refusal:
                raise refused

    def _audit_answer(self, ask: Ask) -> None:
        if not ask.answer.done():
            self._audit.check(ask.check, "withdrawn", "caller")
            return
        by, refusal = ask.answer.result()
        if refusal:
            self.deny(ask.check, by, refusal)
        else:
            self._allow(ask.check, by)

    def _allow(self, check: Check, by: str) -> None:
        check.allowed_by = by
        if not check.audited_later:
            self._audit.check(check, "allow", by)

    def deny(self, check: Check, by: str, refusal: Refusal) -> Refusal:
        """Audit a denial, and return its refusal for the caller to raise."""
        self._audit.check(check, "deny", by, reason=refusal.reason)
        return refusal


def _with_controllers_approval(verdict: Verdict) -> Verdict:
    if verdict.effect == "ask" and verdict.check.controller_approves:
        return verdict._replace(effect="allow", by=f"controller:{verdict.check.scope.principal}")
    return verdict
