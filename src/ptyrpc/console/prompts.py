"""Finding out which sessions wait for a person to type something."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from ptyrpc.client import Mode, PtyrpcError, Reason, Session, Until
from ptyrpc.console.backend import Backend

# A probe is a Wait that returns at once. These limits keep a server with many sessions from being
# flooded with them. Each probe holds one of the principal's streams, which its agents need too.
_PROBES_PER_REFRESH = 32
_PROBES_AT_ONCE = 4
_PROBE_SECONDS = 2.0
# A prompt usually comes with output. A session that has printed nothing is probed only this often,
# and when there are too many to probe, it gives way for this long to sessions that have.
_QUIET_SECONDS = 5.0
_HEAD_START_SECONDS = 30.0

_SHELLS = ("bash", "zsh", "sh", "dash", "ash", "ksh", "fish")
_SHELL_PROMPT_ENDS = tuple("$#%>\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}")


class Prompt(Enum):
    PASSWORD = auto()
    INPUT = auto()
    SHELL = auto()
    """A shell is idle at its own prompt, which needs nobody."""


@dataclass(frozen=True)
class _Finding:
    prompt: Prompt | None
    total_bytes: int
    time: float


_NEVER_PROBED = _Finding(None, -1, float("-inf"))


class Prompts:
    """Probes a few sessions at each refresh, and remembers what it has found."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._findings: dict[str, _Finding] = {}

    def of(self, session: Session) -> Prompt | None:
        return self._findings.get(session.id, _NEVER_PROBED).prompt

    async def refresh(self, sessions: list[Session]) -> None:
        running = [s for s in sessions if not s.HasField("exit") and s.mode != Mode.MODE_PIPES]
        self._findings = {s.id: self._findings.get(s.id, _NEVER_PROBED) for s in running}
        now = time.monotonic()
        due = sorted((s for s in running if self._due_time(s) <= now), key=self._due_time)
        queue = iter(due[:_PROBES_PER_REFRESH])

        async def probe_in_turn() -> None:
            for session in queue:
                prompt = self.of(session)  # If the probe fails, the last finding stands.
                with suppress(PtyrpcError, TimeoutError):
                    async with asyncio.timeout(_PROBE_SECONDS):
                        prompt = await self._probe(session)
                self._findings[session.id] = _Finding(prompt, session.total_bytes, now)
                if time.monotonic() > now + _PROBE_SECONDS:
                    return

        info = self._backend.info
        free_streams = info.limits.streams_per_principal - info.usage.streams
        workers = min(_PROBES_AT_ONCE, free_streams // 2)
        await asyncio.gather(*(probe_in_turn() for _ in range(workers)))

    def _due_time(self, session: Session) -> float:
        finding = self._findings[session.id]
        if finding.total_bytes != session.total_bytes:
            return finding.time - _HEAD_START_SECONDS
        return finding.time + _QUIET_SECONDS

    async def _probe(self, session: Session) -> Prompt | None:
        client = self._backend.client_for(session, reading=True)
        # With `command_done`, the result names the command that a shell session is running.
        until = Until(input_wanted=True, command_done=session.shell, timeout=0, max_text_bytes=1)
        result = await client.wait(session.id, until, position=session.total_bytes)
        if result.secret:
            return Prompt.PASSWORD
        if session.shell and not result.HasField("command"):
            return Prompt.SHELL
        if result.reason != Reason.REASON_INPUT_WANTED:
            return None
        if not session.shell and _is_interactive_shell(session):
            # Such a shell does not report its commands, so its prompt is known only by its look.
            screen = await client.screen(session.id)
            before_cursor = screen.lines[screen.cursor.row][: screen.cursor.column]
            if before_cursor.rstrip().endswith(_SHELL_PROMPT_ENDS):
                return Prompt.SHELL
        return Prompt.INPUT


def _is_interactive_shell(session: Session) -> bool:
    has_only_options = all(argument.startswith("-") for argument in session.args)
    return os.path.basename(session.command) in _SHELLS and has_only_options
