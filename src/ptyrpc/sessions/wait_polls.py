"""The conditions for which the kernel sends no event, so that a wait has to poll.

Each is polled soon after any output, and then less and less often.
"""

import asyncio
from time import monotonic

from ptyrpc.protocol import messages
from ptyrpc.sessions.ports import Port, Ports
from ptyrpc.sessions.session import Session

_FIRST_PROBE_SECONDS = 0.001
_FIRST_PORT_POLL_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.1


class _Poll:
    def __init__(self, session: Session) -> None:
        self._session = session
        # When the next poll is due, on the monotonic clock.
        self.due = self._began = monotonic()

    def _postpone(self, shortest: float, share_of_silence: float) -> None:
        silence = monotonic() - max(self._began, self._session.last_output_at)
        pause = min(max(silence * share_of_silence, shortest), _LONGEST_PAUSE_SECONDS)
        self.due = monotonic() + pause


class InputPoll(_Poll):
    """Asks the keeper whether a process is waiting for input."""

    # Whether the last answer showed a password prompt.
    secret = False

    async def holds(self, deadline: float) -> bool:
        answer = self._session.call(messages.Probe(deep=True))
        await asyncio.wait([answer], timeout=max(deadline - monotonic(), 0))
        self._postpone(_FIRST_PROBE_SECONDS, 1 / 2)
        if answer.done() and isinstance(probed := answer.result(), messages.Probed):
            self.secret = probed.secret
            return probed.input_wanted
        return False


class PortPoll(_Poll):
    """Looks for listening ports. In a shell, only those of the latest command count."""

    def __init__(self, session: Session, ports: Ports) -> None:
        super().__init__(session)
        self._ports = ports
        self.found: list[Port] = []

    async def holds(self) -> bool:
        self.found = await self._ports.of(self._session, self._session.commands.old_sockets)
        self._postpone(_FIRST_PORT_POLL_SECONDS, 1 / 4)
        return bool(self.found)
