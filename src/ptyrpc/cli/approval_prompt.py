"""The interactive prompt of `ptyrpc approve`."""

import asyncio
import io
import os
import termios
from collections.abc import Callable
from typing import Any

from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.terminal.tty import in_thread
from ptyrpc.client import AsyncClient, Decision, InvalidArgumentError, PtyrpcError
from ptyrpc.client.questions import (
    Question,
    answer_question,
    describe_question,
    question_id,
    questions_of,
)
from ptyrpc.errors import Reason

_PROMPT = "[o]nce, [a]lways [PATTERN], [r]eject [MESSAGE], [s]kip or [q]uit? "
_DECISIONS = {
    **dict.fromkeys(("o", "once", "y", "yes"), Decision.DECISION_ONCE),
    **dict.fromkeys(("a", "always"), Decision.DECISION_ALWAYS),
    **dict.fromkeys(("r", "reject", "n", "no"), Decision.DECISION_REJECT),
}
# When the ask on screen is withdrawn, the user may already be typing an answer. Pausing this long
# before showing the next ask keeps that answer from applying to it.
_REACTION_SECONDS = 1.5


class _Quit(Exception):
    """The user chose to quit, or stdin ended."""


class ApprovalPrompt:
    """Shows each waiting call as one question, oldest first, and reads its answer from stdin."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        # This maps each pending ask's id to its question's.
        self._pending: dict[str, str] = {}
        # The questions that the user has answered or skipped, while any of their asks is pending.
        self._done: set[str] = set()
        self._changed = asyncio.Event()
        self._stdin = io.FileIO(0, closefd=False)
        self._line = self._read_line()

    async def run(self) -> None:
        # Fail before printing anything if the caller lacks the approver role.
        await self._client.list_asks()
        self._watch_task = asyncio.create_task(self._watch_asks())
        self._watch_task.add_done_callback(lambda _: self._changed.set())
        print_diagnostic("waiting for asks; Ctrl-C quits")
        try:
            while True:
                question = await self._next_question()
                await self._prompt_for(question)
                self._done.add(question_id(question[0]))
        except _Quit:
            pass
        finally:
            self._watch_task.cancel()

    async def _watch_asks(self) -> None:
        async for event in self._client.watch_asks():
            if event.HasField("ask"):
                self._pending[event.ask.id] = question_id(event.ask)
            else:
                self._pending.pop(event.ended_id, None)
            self._changed.set()

    async def _next_question(self) -> Question:
        while True:
            await self._wait_until(lambda: set(self._pending.values()) - self._done)
            # The stream may lag behind. A list has all of a call's asks, and none that has ended.
            streamed = set(self._pending.values())
            listed = {question_id(q[0]): q for q in questions_of(await self._client.list_asks())}
            self._done = (self._done & listed.keys()) | (streamed - listed.keys())
            for name, question in listed.items():
                if name not in self._done and name in self._pending.values():
                    return question

    async def _wait_until(self, condition: Callable[[], Any]) -> None:
        """Wait until `condition` holds. Raise if the stream of asks fails or stdin ends first."""
        while not condition():
            if self._watch_task.done():
                self._watch_task.result()
            if self._line.done() and not self._line.result():
                raise _Quit
            if self._line.done() and os.isatty(0):
                # Discard a line that was typed while no prompt was showing.
                self._line = self._read_line()
            self._changed.clear()
            await self._changed.wait()

    def _read_line(self) -> asyncio.Future[bytes]:
        line = in_thread(self._stdin.readline)
        line.add_done_callback(lambda _: self._changed.set())
        return line

    async def _prompt_for(self, question: Question) -> None:
        """Show a question, and prompt until it is answered, skipped or no longer pending."""
        name = question_id(question[0])
        # Discard earlier input, so that nothing typed before the ask was shown can answer it.
        if os.isatty(0):
            termios.tcflush(0, termios.TCIFLUSH)
            if self._line.done():
                self._line = self._read_line()
        print("", *describe_question(question), sep="\n")
        while True:
            print(_PROMPT, end="", flush=True)
            await self._wait_until(lambda: self._line.done() or name not in self._pending.values())
            if name not in self._pending.values():
                print(f"\n{name} is no longer pending", flush=True)
                await asyncio.sleep(_REACTION_SECONDS)
                return
            line, self._line = self._line.result(), self._read_line()
            if await self._answer(
                question, line.decode(errors="replace").strip() if line else "quit"
            ):
                return

    async def _answer(self, question: Question, line: str) -> bool:
        """Act on a line that the user typed. Return False if the prompt should be repeated."""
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
        message, save = (rest, []) if rejected else ("", [rest] if rest else [])
        try:
            stored = await answer_question(
                self._client, question, decision, message=message, save=save
            )
        except InvalidArgumentError as error:
            print_diagnostic(str(error))
            return False
        except PtyrpcError as error:
            if error.reason not in (Reason.ASK_NOT_FOUND, Reason.ROLE_REQUIRED):
                raise
            print_diagnostic(str(error))
            return True
        ids = ", ".join(f"{approval.id} ({approval.action})" for approval in stored)
        allowed = f"allowed, and stored as {ids}" if stored else "allowed"
        print("rejected" if rejected else allowed, flush=True)
        return True
