"""Asks: the questions that are put to an approver when the rules neither allow nor deny a call.

The call waits for the answer, and its ask exists for exactly as long as it waits.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from ptyrpc.access.approvals import Approval, Approvals
from ptyrpc.access.checks import Check
from ptyrpc.access.principals import LOCAL, Principal
from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.limits import PENDING_ASKS
from ptyrpc.names import new_id
from ptyrpc.tasks import Notifier, next_heartbeat
from ptyrpc.text import quoted


class Answer(NamedTuple):
    """How an ask ended. `by` is for the audit log, and no `refusal` means that it was allowed."""

    by: str
    refusal: Refusal | None = None


@dataclass
class Ask:
    id: str
    check: Check
    # The resources that the rules ask about. This is empty if a hook raised the ask, so that no
    # stored approval can answer it.
    undecided: list[str]
    message: str
    create_time_ns: int
    answer: asyncio.Future[Answer]


class Asks:
    """The asks that are waiting for an answer."""

    def __init__(self, approvals: Approvals, node: str, timeout: float) -> None:
        self._approvals = approvals
        self._node = node
        self._timeout = timeout
        self._pending: dict[str, Ask] = {}
        self._changed = Notifier()

    def __len__(self) -> int:
        return len(self._pending)

    def pending(self, principal: str | None = None) -> list[Ask]:
        asks = self._pending.values()
        return [ask for ask in asks if principal in (None, ask.check.scope.principal)]

    async def ask(self, check: Check, undecided: list[str], message: str) -> Answer:
        if len(self.pending(check.scope.principal)) >= PENDING_ASKS:
            why = f"this principal has {PENDING_ASKS} pending asks, its limit; wait for answers"
            return Answer("limit", Refusal(Reason.PRINCIPAL_QUOTA, why))
        answer = asyncio.get_running_loop().create_future()
        ask = Ask(new_id("ask", self._node), check, undecided, message, time.time_ns(), answer)
        self._pending[ask.id] = ask
        self._changed.notify()
        try:
            await asyncio.wait([answer], timeout=self._timeout)
        finally:
            why = f"no approver answered within {self._timeout:g} s; `ptyrpc approve` shows asks"
            self._settle(ask, Answer("timeout", Refusal(Reason.ASK_TIMEOUT, why)))
        return ask.answer.result()

    def find(self, ask_id: str, approver: Principal) -> Ask:
        ask = self._pending.get(ask_id)
        if ask is None:
            raise Refusal(
                Reason.ASK_NOT_FOUND,
                f"there is no pending ask {quoted(ask_id)}; call ListAsks to see the pending ones",
            )
        if ask.check.scope.principal == approver.name and approver is not LOCAL:
            raise Refusal(
                Reason.ROLE_REQUIRED, "no principal may answer its own asks; another approver must"
            )
        return ask

    def allow_once(self, ask: Ask, approver: str) -> None:
        self._settle(ask, Answer(f"approver:{approver}"))

    def allow_always(self, ask: Ask, approver: str, patterns: list[str]) -> Approval:
        if ask.check.secret:
            raise invalid("decision", "cannot be ALWAYS for input at a password prompt; use ONCE")
        approval = self._approvals.add(ask.check, patterns, approver)
        self.allow_once(ask, approver)
        for other in self.pending(ask.check.scope.principal):
            if other.undecided and self._approvals.covering(other.check, other.undecided):
                self._settle(other, Answer(f"approval:{approval.id}"))
        return approval

    def reject(self, ask: Ask, approver: str, message: str) -> None:
        """Refuse an ask, and with it every other pending ask of the same owner."""
        by = f"approver:{approver}"
        if message:
            corrected = Refusal(Reason.CORRECTED, f"an approver rejected this, saying: {message}")
            self._settle(ask, Answer(by, corrected))
        declined = Refusal(
            Reason.DECLINED, "an approver rejected this; do not try it again as it is"
        )
        self.withdraw(lambda check: check.scope == ask.check.scope, declined, by)

    def withdraw(self, which: Callable[[Check], bool], refusal: Refusal, by: str) -> None:
        """Refuse every pending ask whose check `which` selects."""
        for ask in self.pending():
            if which(ask.check):
                self._settle(ask, Answer(by, refusal))

    async def follow(self, heartbeat: float) -> AsyncIterator[Ask | str | None]:
        """Yield each ask, then its id when it has ended, and None whenever a heartbeat is due."""
        shown: set[str] = set()
        while True:
            quiet_until = next_heartbeat(heartbeat)
            while shown == self._pending.keys() and time.monotonic() < quiet_until:
                await self._changed.wait(quiet_until - time.monotonic())
            if ended := shown - self._pending.keys():
                shown.remove(ask_id := ended.pop())
                yield ask_id
            elif ask := next((ask for ask in self.pending() if ask.id not in shown), None):
                shown.add(ask.id)
                yield ask
            else:
                yield None

    def _settle(self, ask: Ask, answer: Answer) -> None:
        if self._pending.pop(ask.id, None):
            ask.answer.set_result(answer)
            self._changed.notify()
