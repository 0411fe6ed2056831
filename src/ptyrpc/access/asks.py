"""Asks: the questions that are put to an approver when the rules neither allow nor deny a call.

An ask covers one action. A call raises all of its asks together, and they exist for exactly as long
as it waits. A connection out of a sandbox counts as a call here.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptyrpc.access.approvals import Approval, Approvals
from ptyrpc.access.checks import Check, Verdict
from ptyrpc.access.principals import Principal
from ptyrpc.errors import Reason, Refusal, invalid
from ptyrpc.limits import PENDING_ASKS, PENDING_NETWORK_ASKS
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
    # This is the ask's own id if its call raised no other.
    call_id: str
    asks_in_call: int
    # How many calls wait for it. Only connections to one destination share an ask.
    waiters: int = 1


class Asks:
    """The asks that are waiting for an answer."""

    def __init__(self, approvals: Approvals, node: str, timeout: float) -> None:
        self._approvals = approvals
        self._node = node
        self._timeout = timeout
        self._pending: dict[str, Ask] = {}
        self._latest_ns = 0
        self._changed = Notifier()

    def __len__(self) -> int:
        return len(self._pending)

    def pending(self, principal: str | None = None) -> list[Ask]:
        asks = self._pending.values()
        return [ask for ask in asks if principal in (None, ask.check.scope.principal)]

    def open(self, verdicts: Sequence[Verdict]) -> list[Ask]:
        """Raise a call's asks, or a Refusal if there are too many. `wait` must follow at once."""
        first = verdicts[0]
        if shared := next(
            (a for a in self.pending() if _same_connection(a.check, first.check)), None
        ):
            shared.waiters += 1
            return [shared]
        self._require_room(first.check)
        ids = [new_id("ask", self._node) for _ in verdicts]
        call_id = new_id("call", self._node) if len(ids) > 1 else ids[0]
        for ask_id, verdict in zip(ids, verdicts, strict=True):
            # Pages of asks are ordered by this time, so no two may have the same.
            self._latest_ns = max(time.time_ns(), self._latest_ns + 1)
            self._pending[ask_id] = Ask(
                id=ask_id,
                check=verdict.check,
                undecided=verdict.undecided,
                message=verdict.message,
                create_time_ns=self._latest_ns,
                answer=asyncio.get_running_loop().create_future(),
                call_id=call_id,
                asks_in_call=len(ids),
            )
        self._changed.notify()
        return [self._pending[ask_id] for ask_id in ids]

    async def wait(self, asks: Sequence[Ask]) -> None:
        """Wait until all of a call's asks have answers. Cancelling this withdraws them."""
        why = f"no approver answered within {self._timeout:g} s; `ptyrpc approve` shows asks"
        timed_out = Answer("timeout", Refusal(Reason.ASK_TIMEOUT, why))
        try:
            # Each answer starts the timeout again, for an approver that takes one ask at a time.
            while waiting := [ask for ask in asks if not ask.answer.done()]:
                answered, _ = await asyncio.wait(
                    [ask.answer for ask in waiting],
                    timeout=self._timeout,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not answered:
                    self._settle(waiting[0], timed_out)
        finally:
            for ask in asks:
                ask.waiters -= 1
                if not ask.waiters and ask.id in self._pending:
                    del self._pending[ask.id]
                    self._changed.notify()

    def find(self, ask_id: str, approver: Principal) -> Ask:
        ask = self._pending.get(ask_id)
        if ask is None:
            raise Refusal(
                Reason.ASK_NOT_FOUND,
                f"there is no pending ask {quoted(ask_id)}; call ListAsks to see the pending ones",
            )
        if not approver.may_answer(ask.check.scope.principal):
            raise Refusal(
                Reason.ROLE_REQUIRED, "no principal may answer its own asks; another approver must"
            )
        return ask

    def allow_once(self, ask: Ask, approver: str) -> None:
        self._settle(ask, Answer(f"approver:{approver}"))

    def allow_always(self, ask: Ask, approver: str, patterns: list[str]) -> Approval:
        if ask.check.has_hidden_text:
            raise invalid(
                "decision", "cannot be ALWAYS for input that may hold a password; use ONCE"
            )
        approval = self._approvals.add(ask.check, patterns, approver)
        self.allow_once(ask, approver)
        for other in self.pending(ask.check.scope.principal):
            if other.undecided and self._approvals.covering(other.check, other.undecided):
                self._settle(other, Answer(f"approval:{approval.id}"))
        return approval

    def reject(self, ask: Ask, approver: str, message: str) -> None:
        """Refuse an ask, and with it the pending asks of the same owner's other calls.

        A connection is refused by itself. It says nothing about what else the owner is doing.
        """
        by = f"approver:{approver}"
        if message:
            corrected = Refusal(Reason.CORRECTED, f"an approver rejected this, saying: {message}")
            self._settle(ask, Answer(by, corrected))
        declined = Refusal(Reason.DECLINED, "an approver rejected this; do not retry it unchanged")
        self._settle(ask, Answer(by, declined))
        if ask.check.action != "network":
            scope = ask.check.scope
            self.withdraw(lambda c: c.scope == scope and c.action != "network", declined, by)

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

    def _require_room(self, check: Check) -> None:
        """Connections are counted apart from calls, so that a command cannot crowd out calls."""
        theirs = self.pending(check.scope.principal)
        connections = [ask.check for ask in theirs if ask.check.action == "network"]
        if check.action != "network":
            count = len({ask.call_id for ask in theirs}) - len(connections)
        elif sum(c.session_id == check.session_id for c in connections) < PENDING_NETWORK_ASKS:
            count = len(connections)
        else:
            why = (
                f"this session has {PENDING_NETWORK_ASKS} pending network asks, which is its limit"
            )
            raise Refusal(Reason.PRINCIPAL_QUOTA, f"{why}; wait for answers")
        if count >= PENDING_ASKS:
            why = f"this principal is at its limit of {PENDING_ASKS} pending asks; wait for answers"
            raise Refusal(Reason.PRINCIPAL_QUOTA, why)

    def _settle(self, ask: Ask, answer: Answer) -> None:
        """Answer an ask if it is still pending. A refusal also answers the rest of its call."""
        if ask.id not in self._pending:
            return
        whole_call = [other for other in self.pending() if other.call_id == ask.call_id]
        for settled in whole_call if answer.refusal else [ask]:
            del self._pending[settled.id]
            settled.answer.set_result(answer)
        self._changed.notify()


def _same_connection(one: Check, other: Check) -> bool:
    """A package manager opens many connections to one host at once. One answer serves them all."""
    if not one.action == other.action == "network":
        return False
    return (one.session_id, one.resources) == (other.session_id, other.resources)
