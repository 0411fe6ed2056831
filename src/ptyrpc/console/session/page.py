"""Lays out a session's page, and keeps it up to date while a browser is connected."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from nicegui import background_tasks, ui

from ptyrpc.client import (
    Cause,
    InvalidArgumentError,
    Mode,
    NotFoundError,
    PermissionDeniedError,
    PtyrpcError,
    Session,
    UnavailableError,
)
from ptyrpc.client.descriptions import state_of
from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.session import live
from ptyrpc.console.session.commands import Commands
from ptyrpc.console.session.control import Control
from ptyrpc.console.session.control_bar import ControlBar
from ptyrpc.console.session.details import Details
from ptyrpc.console.session.downloads import download_menu
from ptyrpc.console.session.replay_bar import ReplayBar
from ptyrpc.console.session.search import Search
from ptyrpc.console.session.state import State, look_at
from ptyrpc.console.session.terminal import Terminal
from ptyrpc.console.widgets import Tone, box, empty_state, pill, set_tone, show_error, text
from ptyrpc.text import visible

_STYLE = Path(__file__).with_name("session.css").read_text()
_Job = Callable[[], Awaitable[None]]


async def session_page(backend: Backend, session_id: str) -> None:
    ui.add_css(_STYLE)
    try:
        session = await backend.find(session_id)
    except InvalidArgumentError:
        session = None
    except PermissionDeniedError as error:
        empty_state("Not permitted", f"You cannot see this session: {error.message}.")
        return
    except PtyrpcError as error:
        empty_state("This session cannot be shown yet", f"{error.message}.")
        ui.timer(REFRESH_SECONDS, lambda: _reload_once_reachable(backend), once=True)
        return
    if session:
        _Page(backend, session)
    else:
        empty_state("No such session", "It has been removed, or it is not yours to see.")


async def _reload_once_reachable(backend: Backend) -> None:
    browser = ui.context.client
    while not browser.is_deleted:
        await asyncio.sleep(REFRESH_SECONDS)
        if backend.reachable:
            ui.navigate.reload()
            return


class _Page:
    """Two jobs run behind the page. One tracks the session's state, and one feeds the terminal."""

    def __init__(self, backend: Backend, session: Session) -> None:
        self._backend, self._browser, self._id = backend, ui.context.client, session.id
        self._reader = backend.client_for(session, reading=True)
        self._state = State(session)
        self._is_replaying = False
        self._tasks: dict[_Job, asyncio.Task[None]] = {}
        ui.page_title(f"{visible(session.title)} · ptyrpc")
        with box("session") as self._root:
            self._build_header(session)
            self._build_terminal(session)
            self._build_panels(session)
        self._show()
        self._browser.on_connect(self._on_connect)
        self._browser.on_disconnect(self._on_disconnect)
        self._browser.on_delete(self._stop)
        # The frame can reach the browser while the session is still being looked up.
        if self._browser.has_socket_connection:
            self._on_connect()

    def _build_header(self, session: Session) -> None:
        with box("session-header"):
            with box("session-title"):
                text(session.title, "h1")
                self._status = pill("").props("role=status")
            with box("session-actions"):
                self._replay_button = ui.button(on_click=self._toggle_replay)
                download_menu(session)
                self._kill_button = ui.button("Kill", icon="stop", color="negative")
                self._kill_button.props("outline")
        with ui.dialog() as dialog, ui.card().classes("kill-dialog"):
            text("Kill this session?", "h2")
            text(session.title, "p", "mono")
            text("Its command and every process that it started will end. Its output is kept.", "p")
            with ui.row().classes("w-full justify-end"):
                ui.button("Cancel", on_click=dialog.close).props("flat autofocus")
                confirm = ui.button("Kill session", color="negative", on_click=dialog.close)
        confirm.on_click(self._kill)
        self._kill_button.on_click(dialog.open)

    def _build_terminal(self, session: Session) -> None:
        with box("panel terminal-panel", "section").props("aria-label=Terminal"):
            self._bar = ControlBar()
            self._terminal = Terminal(pipes=session.mode == Mode.MODE_PIPES)
            self._control = Control(
                self._backend.client_for(session),
                session.id,
                self._terminal,
                self._on_control_change,
                self._bar.report,
            )
            self._bar.connect(self._control, self._terminal)
            self._replay = ReplayBar(self._terminal)

    def _build_panels(self, session: Session) -> None:
        names = ["Details", "Search", *(["Commands"] if session.shell else [])]
        with box("panel side-panel"):
            with ui.tabs().props("dense no-caps align=justify active-color=primary") as tabs:
                for name in names:
                    ui.tab(name)
            with ui.tab_panels(tabs, value="Details", animated=False):
                with ui.tab_panel("Details"):
                    self._details = Details(session)
                with ui.tab_panel("Search"):
                    self._search = Search(self._reader, session.id)
                with ui.tab_panel("Commands"):
                    self._commands = Commands()

    def _show(self) -> None:
        session, has_ended = self._state.session, self._state.has_ended
        may_change = self._backend.may_change(session)
        set_tone(self._status, state_of(session), _tone_of(session))
        self._kill_button.visible = may_change and not has_ended
        self._replay_button.visible, self._replay.visible = has_ended, self._is_replaying
        self._replay_button.text = "Close replay" if self._is_replaying else "Replay"
        self._replay_button.icon = "close" if self._is_replaying else "play_arrow"
        self._bar.show(self._state, may_change=may_change, is_replaying=self._is_replaying)
        self._details.show(self._state)

    def _on_connect(self) -> None:
        # After a reconnection this paints the terminal again, since a message may have been lost.
        self._start(self._track_state)
        self._start(self._feed_terminal)

    def _on_disconnect(self) -> None:
        if self._control.is_held:
            self._bar.report("Control was lost, because this page was cut off from the console.")
        self._control.give_back()
        if not self._browser.has_socket_connection:
            self._stop()

    def _on_control_change(self) -> None:
        # What the server last said about the controller is out of date.
        self._state.session.controller = ""
        self._show()
        if self._tasks:
            self._start(self._track_state)

    def _toggle_replay(self) -> None:
        self._is_replaying = not self._is_replaying
        self._replay.rewind()
        self._show()
        self._start(self._feed_terminal)

    async def _kill(self) -> None:
        try:
            await self._backend.client_for(self._state.session).kill(self._id)
        except PtyrpcError as error:
            show_error(error)

    async def _track_state(self) -> None:
        listed_at: tuple[int, bool] | None = None
        while True:
            self._state = state = await look_at(self._reader, self._id)
            await self._details.search_for_refusals(self._reader, state.session)
            self._show()
            progress = state.session.total_bytes, state.has_ended
            if state.session.shell and (progress != listed_at or self._commands.is_running):
                self._commands.show(await self._reader.list_commands(self._id), state.has_ended)
                listed_at = progress
            await asyncio.sleep(REFRESH_SECONDS)

    async def _feed_terminal(self) -> None:
        if self._is_replaying:
            await self._replay.run(self._reader, self._state.session)
        else:
            await live.follow(self._reader, self._id, self._terminal)

    def _start(self, job: _Job) -> None:
        """Start a job, in place of any earlier run of it."""
        if earlier := self._tasks.get(job):
            earlier.cancel()
        self._tasks[job] = background_tasks.create(self._keep_trying(job))

    def _stop(self) -> None:
        self._control.give_back()
        self._search.cancel()
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    async def _keep_trying(self, job: _Job) -> None:
        while True:
            try:
                with suppress(UnavailableError):  # The frame's banner reports an outage.
                    return await job()
            except NotFoundError:
                return self._replace("This session has been removed", "Its output is gone too.")
            except PermissionDeniedError as error:
                reason = f"You can no longer see this session: {error.message}."
                return self._replace("Not permitted", reason)
            except PtyrpcError as error:
                self._bar.report_briefly(f"This page is not up to date: {error.message}.")
            await self._backend.until_reachable()

    def _replace(self, heading: str, explanation: str) -> None:
        self._stop()
        self._browser.connect_handlers.remove(self._on_connect)
        with self._root.clear().classes(remove="session"):
            empty_state(heading, explanation)


def _tone_of(session: Session) -> Tone:
    if not session.HasField("exit"):
        return "good"
    return "neutral" if session.exit.code == 0 or session.exit.cause == Cause.CAUSE_KILL else "bad"
