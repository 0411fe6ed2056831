"""The viewer's Textual application.

Every string from a session or an ask is wrapped in `Text`, so it is never parsed as markup.
"""

import asyncio
from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import DataTable, Footer, Input, Static

from ptyrpc.client import (
    Ask,
    AsyncClient,
    InvalidArgumentError,
    NotFoundError,
    PtyrpcError,
    Session,
)
from ptyrpc.client.descriptions import colour_of, counted, runtime_of, state_of
from ptyrpc.client.long_lines import async_excerpts
from ptyrpc.text import visible
from ptyrpc.viewer.dialogs import AnswerAsk, ConfirmKill

_REFRESH_SECONDS = 0.5
_OUTPUT_LINES = 500
# A match far along a line costs a call of its own, at every refresh.
_FAR_MATCHES = 20
_SEARCH_HINT = "An RE2 pattern; Enter searches, Escape ends the search"
_COLUMNS = ("ID", "OWNER", "STATE", "TIME", "LINES", "TITLE")


class Viewer(App[None]):
    """Shows a table of sessions, the selected session's output, and the pending asks."""

    TITLE = "ptyrpc ps"
    CSS_PATH = "viewer.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#sessions"
    BINDINGS: ClassVar[list[BindingType]] = [
        # A priority binding moves the focus before the next key is routed. Otherwise a "k" in a
        # pasted search pattern could trigger Kill.
        Binding("slash", "search", "Search", priority=True),
        ("k", "kill", "Kill"),
        ("a", "answer", "Answer ask"),
        ("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("escape", "end_search", show=False),
    ]

    def __init__(self, client: AsyncClient, all_owners: bool) -> None:
        super().__init__()
        self._client = client
        self._all_owners = all_owners
        self._other_clients: dict[str, AsyncClient] = {}
        self._sessions: dict[str, Session] = {}
        self._asks: list[Ask] = []
        self._pattern = ""
        # The session id, search pattern and output size that the output pane last showed.
        self._drawn: tuple[str, str, int] | None = None
        self._stale = asyncio.Event()

    def compose(self) -> ComposeResult:
        self._table = DataTable[Text](id="sessions", cursor_type="row")
        self._lines = Static()
        self._output = VerticalScroll(self._lines, id="output")
        self._ask_list, self._problem = Static(id="asks"), Static(id="problem")
        self._search = Input(placeholder=_SEARCH_HINT, select_on_focus=False)
        yield from (self._table, self._output, self._ask_list, self._search, self._problem)
        yield Footer()

    def on_mount(self) -> None:
        for column in _COLUMNS:
            self._table.add_column(column, key=column)
        self._poll_server()

    async def on_unmount(self) -> None:
        self.workers.cancel_all()
        for client in self._other_clients.values():
            await client.close()

    def on_data_table_row_highlighted(self) -> None:
        self._stale.set()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._pattern = event.value
        self._search.display = bool(event.value)
        self._table.focus()
        self._stale.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "search" or not (self.screen.is_modal or self.focused is self._search)

    def action_search(self) -> None:
        self._search.display = True
        self.screen.set_focus(self._search)

    def action_end_search(self) -> None:
        self._search.value = ""
        self.on_input_submitted(Input.Submitted(self._search, ""))

    @work
    async def action_kill(self) -> None:
        if not (session := self._selected()):
            return
        if await self.push_screen_wait(ConfirmKill(session)):
            try:
                await self._client_for(session).kill(session.id)
            except PtyrpcError as error:
                self._show_error(error)
            self._stale.set()

    @work
    async def action_answer(self) -> None:
        if not self._asks:
            self.notify("No ask is pending.")
            return
        ask = self._asks[0]
        if answer := await self.push_screen_wait(AnswerAsk(ask)):
            try:
                await self._client.answer_ask(ask.id, answer[0], message=answer[1])
            except PtyrpcError as error:
                self._show_error(error)
            self._stale.set()

    def _show_error(self, error: PtyrpcError) -> None:
        self.notify(visible(str(error)), severity="error", markup=False)

    def _selected(self) -> Session | None:
        rows = self._table.ordered_rows
        return self._sessions[rows[self._table.cursor_row].key.value or ""] if rows else None

    def _client_for(self, session: Session) -> AsyncClient:
        """Return a client for the session's owner, since no other owner can reach the session."""
        ours = self._client
        if session.owner == ours.owner:
            return ours
        if session.owner not in self._other_clients:
            self._other_clients[session.owner] = AsyncClient(
                ours.address, owner=session.owner, retry_for=ours.retry_for, auto_acknowledge=False
            )
        return self._other_clients[session.owner]

    @work
    async def _poll_server(self) -> None:
        while True:
            self._stale.clear()
            problem = ""
            try:
                await self._fetch()
            except PtyrpcError as error:
                problem = visible(str(error))
            self._problem.update(Text(problem))
            self._problem.display = bool(problem)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _REFRESH_SECONDS)

    async def _fetch(self) -> None:
        """Fetch and draw what the caller's roles allow: the asks, the sessions, or both."""
        info = await self._client.server_info()
        if "approver" in info.roles:
            self._draw_asks(await self._client.list_asks())
        if {"user", "admin"} & set(info.roles):
            self._draw_sessions(await self._client.list(all_owners=self._all_owners))
            await self._draw_output()

    def _draw_sessions(self, sessions: list[Session]) -> None:
        table, selected = self._table, self._selected()
        before, self._sessions = self._sessions, {session.id: session for session in sessions}
        for session_id in before.keys() - self._sessions.keys():
            table.remove_row(session_id)
        for session in sessions:
            cells = [
                Text(session.id),
                Text(visible(session.owner)),
                Text(state_of(session), colour_of(session)),
                Text(runtime_of(session), justify="right"),
                Text(str(session.total_lines), justify="right"),
                Text(visible(session.title)),
            ]
            if session.id not in before:
                table.add_row(*cells, key=session.id)
            elif not before[session.id].HasField("exit"):
                for column, cell in zip(_COLUMNS, cells, strict=True):
                    table.update_cell(session.id, column, cell, update_width=True)
        if selected and selected.id in self._sessions:
            table.move_cursor(row=table.get_row_index(selected.id), scroll=False)
        running = sum(not session.HasField("exit") for session in sessions)
        table.border_title = f"{counted(len(sessions), 'session')}, {running} running"

    def _draw_asks(self, asks: list[Ask]) -> None:
        self._asks = asks
        self._ask_list.display = bool(asks)
        self._ask_list.border_title = counted(len(asks), "pending ask")
        lines = (f"{ask.owner}  {ask.action}  {'  '.join(ask.resources)[:500]}" for ask in asks)
        self._ask_list.update(Text("\n".join(map(visible, lines))))

    async def _draw_output(self) -> None:
        session, pattern = self._selected(), self._pattern
        if session is None:
            self._drawn, self._output.border_title = None, "Output"
            self._lines.update("There are no sessions. `ptyrpc spawn -- COMMAND` starts one.")
            return
        if (wanted := (session.id, pattern, session.total_bytes)) == self._drawn:
            return
        same_view = self._drawn and self._drawn[:2] == wanted[:2]
        if same_view and not self._output.is_vertical_scroll_end:
            return  # The user has scrolled up to read, so do not move the text.
        try:
            text = await self._text_of(session, pattern)
        except (InvalidArgumentError, NotFoundError) as error:
            text = Text(visible(error.message), "red")
        self._drawn = wanted
        title = f"{session.id}, lines matching {pattern}" if pattern else session.id
        self._output.border_title = Text(visible(title))
        self._lines.update(text)
        self._output.scroll_end(animate=False)

    async def _text_of(self, session: Session, pattern: str) -> Text:
        client = self._client_for(session)
        page = await client.read(
            session.id,
            tail=True,
            limit=_OUTPUT_LINES,
            pattern=pattern,
            ignore_case=pattern.islower(),
        )
        if not page.lines:
            return Text("No line matches." if pattern else "No output yet.", "dim")
        width = len(str(page.lines[-1].number))
        lines = await async_excerpts(client, session.id, page.lines, most_reads=_FAR_MATCHES)
        return Text("\n").join(
            Text.assemble((f"{line.number:>{width}} ", "dim"), line.marked().expandtabs())
            for line in lines
        )
