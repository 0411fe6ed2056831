"""Who has control of a session's input, and which calls may therefore go on."""

import hmac
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ptyrpc.errors import Reason, Refusal
from ptyrpc.tasks import Notifier


def control_ended() -> Refusal:
    return Refusal(
        Reason.CONTROL_ENDED,
        "the stream that gave this control_token has closed, so nothing was done; "
        "take control again",
    )


@dataclass(eq=False)
class Admission:
    """A Write, Run or Resize that has been let in, and that has not finished acting."""

    # Whether the caller is the controller.
    by_controller: bool
    # Ends the call with an error. This is used only until `is_acting` is set.
    interrupt: Callable[[Refusal], None]
    # Whether the call has passed its checks, so that the keeper may already have its request.
    is_acting: bool = False


class Control:
    """A change of controller refuses each call that is still held, by an ask for example.

    Calls that are already acting cannot be taken back. Use `until_settled` to wait for them.
    """

    def __init__(self, changed: Notifier) -> None:
        self._changed = changed
        self._token = ""
        self._admitted: set[Admission] = set()
        # The principal that has control, or "" if nobody has.
        self.controller = ""

    @property
    def is_being_released(self) -> bool:
        return bool(self.controller) and not self._token

    @contextmanager
    def admit(
        self, principal: str, token: str, interrupt: Callable[[Refusal], None]
    ) -> Iterator[Admission]:
        """Let a call in, unless somebody else has control or the call's token is out of date."""
        if token and not self._token:
            raise control_ended()
        if self.controller and not (token and self._is_held_by(principal, token)):
            raise self.refusal()
        admission = Admission(bool(token), interrupt)
        self._admitted.add(admission)
        try:
            yield admission
        finally:
            self._admitted.remove(admission)
            if self.controller:
                self._changed.notify()

    def take(self, principal: str) -> str:
        """Give control to a principal, and return its token."""
        if self.controller:
            raise self.refusal()
        self.controller, self._token = principal, secrets.token_urlsafe(24)
        self._refuse_held_calls(self.refusal())
        return self._token

    def revoke_token(self) -> None:
        """Start to release control. Until `release`, every call is refused."""
        self._token = ""
        self._refuse_held_calls(control_ended())

    def release(self) -> None:
        self.controller = ""
        self._changed.notify()

    async def until_settled(self) -> None:
        """Wait for the calls that were let in before the last change of controller."""
        while self._admitted:
            await self._changed.wait()

    def refusal(self) -> Refusal:
        return Refusal(
            Reason.SESSION_CONTROLLED,
            f"{self.controller} has taken control of this session, so nothing was done; "
            "wait with control_released, and then try again",
            controller=self.controller,
        )

    def _is_held_by(self, principal: str, token: str) -> bool:
        matches = hmac.compare_digest(token.encode(), self._token.encode())
        return matches and principal == self.controller

    def _refuse_held_calls(self, refusal: Refusal) -> None:
        for admission in self._admitted:
            if not admission.is_acting:
                admission.interrupt(refusal)
