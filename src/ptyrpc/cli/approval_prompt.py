"""The conversation of `ptyrpc approve`: one ask at a time, oldest first."""

import asyncio
import io
import os
import termios
from collections.abc import Callable
from typing import Any

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.terminal.tty import in_thread
from ptyrpc.client import Ask, AsyncClient, Decision, InvalidArgumentError, PtyrpcError
from ptyrpc.client.descriptions import describe_ask
from ptyrpc.errors import Reason

_PROMPT = "[o]nce, [a]lways [PATTERN], [r]eject [MESSAGE], [s]kip or [q]uit? "
_DECISIONS = {
    **dict.fromkeys(("o", "once", "y", "yes"), Decision.DECISION_ONCE),
    **dict.fromkeys(("a", "always"), Decision.DECISION_ALWAYS),
    **dict.fromkeys(("r", "reject", "n", "no"), Decision.DECISION_REJECT),
}
# An answer meant for an ask that has just gone must not land on the next one.
_REACTION_SECONDS = 1.5


class _Quit(Exception):
    pass


class ApprovalPrompt:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._pending: dict[str, Ask] = {}
        self._changed = asyncio.Event()
        self._stdin = io.FileIO(0, closefd=False)
        self._line = self._read_line()

    async def run(self) -> None:
        await self._client.list_asks()  # A caller who is no approver hears so before all else.
        self._watch_task = asyncio.create_task(self._watch_asks())
        self._watch_task.add_done_callback(lambda _: self._changed.set())
        print_diagnostic("waiting for asks; Ctrl-C leaves")
        try:
            while True:
                await self._wait_until(lambda: bool(self._pending))
                await self._prompt_for(next(iter(self._pending.values())))
        except _Quit:
            pass
        finally:
            self._watch_task.cancel()

    async def _watch_asks(self) -> None:
        async for event in self._client.watch_asks():
            if event.HasField("ask"):
                self._pending[event.ask.id] = event.ask
            else:
                self._pending.pop(event.ended_id, None)
            self._changed.set()

    async def _wait_until(self, condition: Callable[[], Any]) -> None:
        while not condition():
            if self._watch_task.done():
                self._watch_task.result()
            if self._line.done() and not self._line.result():
                raise _Quit
            if self._line.done() and os.isatty(0):
                self._line = self._read_line()  # It was typed at no prompt.
            self._changed.clear()
            await self._changed.wait()

    def _read_line(self) -> asyncio.Future[bytes]:
        line = in_thread(self._stdin.readline)
        line.add_done_callback(lambda _: self._changed.set())
        return line

    async def _prompt_for(self, ask: Ask) -> None:
        if os.isatty(0):  # Nothing that was typed before an ask was shown may answer it.
            termios.tcflush(0, termios.TCIFLUSH)
            if self._line.done():
                self._line = self._read_line()
        print("", *describe_ask(ask), sep="\n")
        while True:
            print(_PROMPT, end="", flush=True)
            await self._wait_until(lambda: self._line.done() or ask.id not in self._pending)
            if ask.id not in self._pending:
                print(f"\n{ask.id} is no longer pending", flush=True)
                await asyncio.sleep(_REACTION_SECONDS)
                return
            line, self._line = self._line.result(), self._read_line()
            if await self._answer(ask, line.decode(errors="replace").strip() if line else "quit"):
                self._pending.pop(ask.id, None)
                return

    async def _answer(self, ask: Ask, line: str) -> bool:
        """Act on a line, and say whether that is the end of the ask for us."""
        word, _, rest = line.partition(" ")
        word, rest = word.lower(), rest.strip()
        if word in ("q", "quit"):
            raise _Quit
        if word in ("s", "skip"):
            return True
        decision = _DECISIONS.get(word)
        if decision is None or (rest and decision == Decision.DECISION_ONCE):
            return False
        rejected = decision == Decision.DECISION_REJECT
        try:
            stored = await self._client.answer_ask(
                ask.id, decision, message=rest * rejected, save=rest * (not rejected) or ()
            )
        except InvalidArgumentError as error:
            print_diagnostic(str(error))
            return False
        except PtyrpcError as error:
            if error.reason not in (Reason.ASK_NOT_FOUND, Reason.ROLE_REQUIRED):
                raise
            print_diagnostic(str(error))
            return True
        allowed = f"allowed, and stored as {stored.id}" if stored else "allowed"
        print("rejected" if rejected else allowed, flush=True)
        # One answer can settle other asks too, and the stream may not have said so yet.
        known = set(self._pending)
        for ask_id in known - {other.id for other in await self._client.list_asks()}:
            self._pending.pop(ask_id, None)
        return True
