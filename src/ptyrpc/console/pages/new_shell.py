"""The dialog that starts a shell session."""

import asyncio
import os

from nicegui import ui

from ptyrpc.addresses import unix_path
from ptyrpc.client import PtyrpcError
from ptyrpc.client.caller import Caller, CurrentDirectoryError
from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.widgets import box, session_path, text
from ptyrpc.text import visible


class NewShellDialog(ui.dialog):
    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self._is_local = unix_path(backend.client.address) is not None
        self._starting: asyncio.Task[object] | None = None
        with self.props('aria-label="New shell"'), ui.card().classes("new-shell"):
            text("New shell", "h2")
            default = "the console's directory" if self._is_local else "the server's project"
            self._directory = ui.input("Directory").props("autofocus stack-label")
            self._directory.props["hint"] = f"Leave it empty for {default}."
            self._directory.on("keydown.enter", self._start)
            self._shell = ui.radio(["bash", "zsh"], value="bash").props('inline aria-label="Shell"')
            self._error = text(tag="p", classes="error").props("role=alert")
            with box(tag="p").props("role=status") as self._held:
                text("A rule holds this shell until an approver allows it. ")
                ui.link("Open the asks", "/asks", new_tab=True)
            with box("buttons"):
                ui.button("Cancel", on_click=self.close, color=None).props("flat")
                self._button = ui.button("Start", on_click=self._start)
        self._held.visible = False
        ui.timer(REFRESH_SECONDS, self._show_whether_held)
        self.on("hide", self._withdraw)
        self.client.on_delete(self._withdraw)

    async def _start(self) -> None:
        if self._starting:
            return
        self._starting, self._error.text = asyncio.current_task(), ""
        self._button.props("loading")
        try:
            session_id = await self._spawn()
        except (PtyrpcError, CurrentDirectoryError) as error:
            self._error.text = visible(str(error))
        else:
            ui.navigate.to(session_path(session_id))
        finally:
            self._starting = None
            if not self.is_deleted:
                self._button.props(remove="loading")

    async def _spawn(self) -> str:
        client, directory = self._backend.client, (self._directory.value or "").strip()
        if self._is_local:
            directory = os.path.expanduser(directory)
        started = await client.spawn(
            self._shell.value,
            shell=True,
            description="A shell that a person started in the console",
            **Caller(client.address).spawn_arguments(self._backend.info.features, directory),
        )
        return started.session.id

    def _show_whether_held(self) -> None:
        self._held.visible = bool(self._starting and self._backend.info.held_calls)

    def _withdraw(self) -> None:
        """Cancel a Spawn that still waits for approval, so that no shell starts unseen."""
        if self._starting:
            self._starting.cancel()
