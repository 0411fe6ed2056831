"""The viewer's Textual application.

Every string from a session or an ask is wrapped in `Text`, so it is never parsed as markup.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import DataTable, Footer, Input, Static

from ptyrpc.client import Ask, AsyncClient, Mode, PtyrpcError, Session
from ptyrpc.client.descriptions import counted
from ptyrpc.client.questions import answer_question, questions_of
from ptyrpc.text import quoted, visible
from ptyrpc.viewer.dialogs import AnswerAsk, ConfirmKill
from ptyrpc.viewer.output_pane import OutputPane
from ptyrpc.viewer.table import COLUMNS, Clients, row_of, sessions_shown, why_empty

_REFRESH_SECONDS = 0.5
_PROBE_SECONDS = 1.0
_SEARCH_HINT = "An RE2 pattern; Enter searches, Escape ends the search"
_NUMBER_COLUMNS = ("TIME", "LINES")
_ASK_CHARACTERS = 500
# As a priority binding, this would overtake an arrow key that came just before it.
_ATTACH = Binding("enter", "app.attach", "Attach (Ctrl-] returns)")


class _SessionTable(DataTable[Text]):
    BINDINGS: ClassVar[list[BindingType]] = [_ATTACH]


class Viewer(App[None]):
    """Shows a table of sessions, the selected session's screen, and the pending asks."""

    TITLE = "ptyrpc ps"
    CSS_PATH = "viewer.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#sessions"
    BINDINGS: ClassVar[list[BindingType]] = [
        _ATTACH,
        ("t", "attach(True)", "Take control"),
        ("l", "toggle_lines", "Lines"),
        # A priority binding moves the focus before the next key is routed. Otherwise a "k" in a
        # pasted search pattern could trigger Kill.
        Binding("slash", "search", "Search", priority=True),
        ("k", "kill", "Kill"),
        ("a", "answer", "Answer ask"),
        ("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("escape", "end_search", show=False),
    ]

    def __init__(
        self, client: AsyncClient, owner: str | None, attach: Callable[[Session, bool], int]
    ) -> None:
        """With no `owner`, every owner's sessions are shown.

        `attach` gives the terminal to a session, and returns an exit status once it is back. Its
        second argument says whether to take control.
        """
        # A session's colours are passed on as they are, so that the terminal's palette applies.
        super().__init__(ansi_color=True)
        self._client = client
        self._clients = Clients(client)
        self._owner = owner
        self._run_attach = attach
        self._sessions: dict[str, Session] = {}
        self._waiting: dict[str, str] = {}
        self._questions: list[list[Ask]] = []
        self._stale = asyncio.Event()

    def compose(self) -> ComposeResult:
        self._table = _SessionTable(id="sessions", cursor_type="row")
        self._output = OutputPane()
        self._ask_list, self._problem = Static(id="asks"), Static(id="problem")
        self._search = Input(placeholder=_SEARCH_HINT, select_on_focus=False)
        yield from (self._table, self._output, self._ask_list, self._search, self._problem)
        yield Footer()

    def on_mount(self) -> None:
        for column in COLUMNS:
            self._table.add_column(column, key=column)
        self._poll_server()
        self._probe_for_input()

    async def on_unmount(self) -> None:
        self.workers.cancel_all()
        await self._clients.aclose()

    def on_data_table_row_highlighted(self) -> None:
        self._stale.set()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._output.pattern = event.value
        self._search.display = bool(event.value)
        self._table.focus()
        self._stale.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_typing = self.screen.is_modal or self.focused is self._search
        return not (is_typing and action == "search")

    def action_search(self) -> None:
        self._search.display = True
        self.screen.set_focus(self._search)

    def action_end_search(self) -> None:
        self._search.value = ""
        self.on_input_submitted(Input.Submitted(self._search, ""))

    def action_toggle_lines(self) -> None:
        self._output.prefers_lines = not self._output.prefers_lines
        self._stale.set()

    async def action_attach(self, take_control: bool = False) -> None:
        if not (session := self._selected()):
            return
        if session.HasField("exit") or session.mode == Mode.MODE_PIPES:
            why = "has ended" if session.HasField("exit") else "has no terminal"
            self.notify(f"{session.id} {why}, so you cannot attach to it.", markup=False)
            return
        with self.suspend():
            status = self._run_attach(session, take_control)
        self._stale.set()
        with suppress(PtyrpcError):  # The next refresh reports what is wrong with the server.
            # The status is the session's own if that has ended.
            if status and not (await self._clients.of(session).get(session.id)).HasField("exit"):
                self.notify("Attaching failed. Quit to see the cause.", severity="error")

    @work
    async def action_kill(self) -> None:
        if not (session := self._selected()):
            return
        if await self.push_screen_wait(ConfirmKill(session)):
            try:
                await self._clients.of(session).kill(session.id)
            except PtyrpcError as error:
                self._show_error(error)
            self._stale.set()

    @work
    async def action_answer(self) -> None:
        if not self._questions:
            self.notify("No ask is pending.")
            return
        question = self._questions[0]
        if answer := await self.push_screen_wait(AnswerAsk(question)):
            try:
                await answer_question(self._client, question, answer[0], message=answer[1])
            except PtyrpcError as error:
                self._show_error(error)
            self._stale.set()

    def _show_error(self, error: PtyrpcError) -> None:
        self.notify(visible(str(error)), severity="error", markup=False)

    def _selected(self) -> Session | None:
        rows = self._table.ordered_rows
        return self._sessions[rows[self._table.cursor_row].key.value or ""] if rows else None

    @work
    async def _poll_server(self) -> None:
        while True:
            self._stale.clear()
            problem = ""
            try:
                await self._fetch()
            except PtyrpcError as error:
                problem = visible(str(error))
                if not self._sessions:
                    self._output.show_message("The sessions cannot be listed.")
            self._problem.update(Text(problem))
            self._problem.display = bool(problem)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _REFRESH_SECONDS)

    @work
    async def _probe_for_input(self) -> None:
        """Keep finding out which sessions wait for input. Only the rows in view are probed."""
        while True:
            await asyncio.sleep(_PROBE_SECONDS if self._sessions else _REFRESH_SECONDS)
            top = int(self._table.scroll_y)
            rows = self._table.ordered_rows[top : top + self._table.size.height]
            in_view = [self._sessions[row.key.value or ""] for row in rows]
            self._waiting = await self._clients.waiting(in_view)

    async def _fetch(self) -> None:
        """Fetch and draw what the caller's roles allow: the asks, the sessions, or both."""
        info = await self._client.server_info()
        if "approver" in info.roles:
            self._draw_questions(questions_of(await self._client.list_asks()))
        self._draw_sessions(await sessions_shown(self._client, info, self._owner), info.node)
        if session := self._selected():
            await self._output.show(self._clients.of(session), session)
        else:
            self._output.show_message(why_empty(info, self._owner))

    def _draw_sessions(self, sessions: list[Session], node: str) -> None:
        table, selected = self._table, self._selected()
        before, self._sessions = self._sessions, {session.id: session for session in sessions}
        for session_id in before.keys() - self._sessions.keys():
            table.remove_row(session_id)
        for session in sessions:
            if session.id not in before:
                table.add_row(*self._cells_of(session), key=session.id)
            elif not before[session.id].HasField("exit"):
                for column, cell in zip(COLUMNS, self._cells_of(session), strict=True):
                    table.update_cell(session.id, column, cell, update_width=True)
        if selected and selected.id in self._sessions:
            table.move_cursor(row=table.get_row_index(selected.id), scroll=False)
        running = sum(not session.HasField("exit") for session in sessions)
        title = f"{counted(len(sessions), 'session')}, {running} running"
        table.border_title = Text(f"{title}, on node {quoted(node)} only" if node else title)

    def _cells_of(self, session: Session) -> list[Text]:
        return [
            Text(visible(text), style, justify="right" if column in _NUMBER_COLUMNS else None)
            for column, (text, style) in zip(COLUMNS, row_of(session, self._waiting), strict=True)
        ]

    def _draw_questions(self, questions: list[list[Ask]]) -> None:
        self._questions = questions
        self._ask_list.display = bool(questions)
        self._ask_list.border_title = counted(len(questions), "pending ask")
        self._ask_list.update(Text("\n".join(map(_summary, questions))))


def _summary(asks: list[Ask]) -> str:
    wanted = "; ".join(f"{ask.action}  {'  '.join(ask.resources)}" for ask in asks)
    return visible(f"{asks[0].principal}  {asks[0].owner}  {wanted[:_ASK_CHARACTERS]}")
