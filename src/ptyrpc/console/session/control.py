"""Taking control of a session from the page, and giving it back."""

import asyncio
from collections.abc import Callable

from nicegui import background_tasks, events

from ptyrpc.client import AsyncClient, PtyrpcError
from ptyrpc.console.session.keyboard import Keyboard
from ptyrpc.console.session.terminal import PASTE_BYTES, Terminal
from ptyrpc.limits import MIB

# How long giving control back waits for keys that are still on their way.
_FLUSH_SECONDS = 2.0


class Control:
    """Connects the terminal's keys to the session for as long as this page has control.

    `on_change` is called when control is gained or ends. `report` gets a sentence about each
    problem, or "" when there no longer is one.
    """

    def __init__(
        self,
        client: AsyncClient,
        session_id: str,
        terminal: Terminal,
        on_change: Callable[[], None],
        report: Callable[[str], None],
    ) -> None:
        self._client, self._id, self._terminal = client, session_id, terminal
        self._on_change, self._report = on_change, report
        self._keyboard: Keyboard | None = None
        self._holding: asyncio.Task[None] | None = None
        self._has_been_granted = False
        self._released = asyncio.Event()
        too_long = f"Nothing was pasted, because the text is over {PASTE_BYTES // MIB} MiB."
        terminal.on("keys", self._type).on("fit", self._fit).on("hidden", self.give_back)
        terminal.on("overflow", lambda: report(too_long))

    @property
    def is_held(self) -> bool:
        return self._keyboard is not None

    def take(self) -> None:
        if not self._holding or self._holding.done():
            self._has_been_granted = False
            self._released.clear()
            self._report("")
            self._holding = background_tasks.create(self._hold())

    def give_back(self) -> None:
        self._released.set()
        if self._holding and not self._has_been_granted:
            self._holding.cancel()

    async def _hold(self) -> None:
        try:
            async with self._client.take_control(self._id) as control:
                self._has_been_granted = True
                keyboard = Keyboard(self._client, control.session, control.token, self._report)
                await self._forward(keyboard, asyncio.create_task(control.ended()))
        except PtyrpcError as error:
            if self._has_been_granted:
                self._report(f"Control was lost, so others can type again: {error.message}.")
            else:
                self._report(f"Control was not taken: {error.message}.")
        finally:
            self._set_keyboard(None)

    async def _forward(self, keyboard: Keyboard, ended: asyncio.Task[None]) -> None:
        sending = asyncio.create_task(keyboard.run())
        tasks = [ended, sending, asyncio.create_task(self._released.wait())]
        try:
            self._set_keyboard(keyboard)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            if not ended.done() and not await keyboard.flush(_FLUSH_SECONDS):
                self._report("Control was given back before all of your input had been sent.")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _set_keyboard(self, keyboard: Keyboard | None) -> None:
        self._keyboard = keyboard
        if not self._terminal.is_deleted:
            self._terminal.set_typing(self.is_held)
            self._on_change()

    def _type(self, event: events.GenericEventArguments) -> None:
        text, encoding = event.args
        if self._keyboard:
            self._keyboard.type(text.encode(encoding, errors="replace"))

    def _fit(self, event: events.GenericEventArguments) -> None:
        if self._keyboard:
            self._keyboard.resize(*event.args)
