"""The rows of the sessions page: what each one says, and the elements that show them."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

from nicegui import ui

from ptyrpc.client import Session
from ptyrpc.client.descriptions import state_of
from ptyrpc.client.questions import Question, question_id
from ptyrpc.console.overview import Need, has_failed
from ptyrpc.console.prompts import Prompt
from ptyrpc.console.widgets import Tone, age_of, box, pill, session_path, set_tone, text
from ptyrpc.text import visible

# A command line can be very long, and a row has room for only its start.
_DETAIL_CHARACTERS = 200
_PROMPT_STATES: dict[Prompt | None, tuple[str, Tone]] = {
    Prompt.PASSWORD: ("needs a password", "warning"),
    Prompt.INPUT: ("waiting for input", "warning"),
    Prompt.SHELL: ("idle", "neutral"),
}


@dataclass(frozen=True)
class Row:
    """A session, or an ask whose session does not exist yet."""

    key: str
    path: str
    title: str
    detail: str
    state: str
    tone: Tone
    age: str
    note: str = ""
    need: Need | None = None
    answer_path: str = "/asks"


def scope_of(principal: str, owner: str) -> str:
    return f"{principal} / {owner}"


def session_row(session: Session, prompt: Prompt | None, need: Need | None) -> Row:
    ended = session.HasField("exit")
    tone: Tone = "bad" if has_failed(session) else "neutral" if ended else "good"
    state, tone = _PROMPT_STATES.get(prompt, (state_of(session), tone))
    command = shlex.join([session.command, *session.args])[:_DETAIL_CHARACTERS]
    notes = [
        f"{session.controller} has control" if session.controller else "",
        scope_of(session.principal, session.owner) if need else "",
    ]
    row = Row(
        key=session.id,
        path=session_path(session.id),
        title=session.title or session.id,
        detail=session.workdir if command == session.title else command,
        state=state,
        tone=tone,
        age=age_of(session.end_time if ended else session.create_time),
        note=" · ".join(filter(None, notes)),
        need=need,
    )
    return replace(row, state="needs approval", tone="accent") if need is Need.ASK else row


def question_row(question: Question) -> Row:
    ask = question[0]
    path = f"/asks#{quote(question_id(ask))}"
    return Row(
        key=question_id(ask),
        path=path,
        answer_path=path,
        title=ask.command[:_DETAIL_CHARACTERS],
        detail=ask.description or ask.workdir,
        state="needs approval",
        tone="accent",
        age=age_of(ask.create_time),
        note=scope_of(ask.principal, ask.owner),
        need=Need.ASK,
    )


class RowView(ui.element):
    def __init__(self, row: Row, dismiss: Callable[[str], None]) -> None:
        super().__init__("li")
        self._row: Row | None = None
        with self.classes("session-row"):
            self._state = pill("")
            with box("what"):
                self._link = ui.link(target=row.path).classes("title")
                self._link.props["data-focus-key"] = row.key
                self._detail = text(classes="detail mono muted")
            self._note = text(classes="note muted")
            self._age = text(classes="age muted")
            self._action = box("action")
        self._dismiss = lambda: dismiss(row.key)

    def show(self, row: Row) -> None:
        if row == self._row:
            return
        set_tone(self._state, row.state, row.tone)
        self._link.text, self._detail.text = visible(row.title), visible(row.detail)
        self._note.text, self._age.text = visible(row.note), row.age
        if row.need != (self._row and self._row.need):
            with self._action.clear():
                if row.need is Need.ASK:
                    ui.link("Answer", row.answer_path)
                elif row.need in (Need.INPUT, Need.FAILURE):
                    ui.button("Dismiss", on_click=self._dismiss, color=None).props("flat dense")
        self._row = row


class RowGroup(ui.element):
    """A panel of rows. It changes only what differs, so an update sends the browser little."""

    def __init__(self, heading: str, dismiss: Callable[[str], None]) -> None:
        super().__init__("section")
        self.classes("panel row-group").props["aria-label"] = visible(heading)
        self._dismiss = dismiss
        self._views: dict[str, RowView] = {}
        with self:
            with box("group-head") as self.head:
                text(heading, "h2")
                self.summary = text(classes="muted")
            self._list = box(tag="ul")

    def show(self, rows: list[Row]) -> None:
        for key in self._views.keys() - {row.key for row in rows}:
            self._views.pop(key).delete()
        for row in rows:
            if row.key not in self._views:
                with self._list:
                    self._views[row.key] = RowView(row, self._dismiss)
            self._views[row.key].show(row)
        put_in_order(self._list, [self._views[row.key] for row in rows])


def put_in_order(parent: ui.element, children: list[ui.element]) -> None:
    for index, child in enumerate(children):
        if parent.default_slot.children[index] is not child:
            child.move(target_index=index)
