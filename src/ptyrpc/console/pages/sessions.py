"""The sessions page: first those that need a person, and then the rest by principal and owner."""

from collections import Counter, defaultdict

from nicegui import ui

from ptyrpc.client import Session
from ptyrpc.client.descriptions import counted
from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.overview import Need, Overview
from ptyrpc.console.pages.new_shell import NewShellDialog
from ptyrpc.console.pages.session_rows import (
    Row,
    RowGroup,
    put_in_order,
    question_row,
    scope_of,
    session_row,
)
from ptyrpc.console.widgets import EmptyState, box, text
from ptyrpc.text import quoted

# Each part of the page starts with at most this many rows, and "Show more" adds as many again.
_ROWS = 100
# Only the latest failures come first, so that old ones do not push running sessions out of view.
_FAILURES_FIRST = 10


class SessionsPage:
    def __init__(self, backend: Backend, overview: Overview) -> None:
        self._backend, self._overview = backend, overview
        self._most_rows = _ROWS
        self._groups: dict[str, RowGroup] = {}
        with box("page-head"):
            text("Sessions", "h1")
            self._summary = text(classes="summary muted")
            self._filter = ui.input(placeholder="Filter", on_change=self._draw).classes("filter")
            self._filter.props('type=search aria-label="Filter sessions" debounce=150')
            self._new_shell = ui.button("New shell", on_click=NewShellDialog(backend).open)
        self._urgent = RowGroup("Needs you", self._dismiss).classes("urgent")
        with self._urgent.head:
            self._dismiss_all = ui.button("Dismiss failures", color=None).props("flat dense")
            self._dismiss_all.on_click(self._dismiss_failures)
        self._others = box("stack")
        self._empty = EmptyState()
        self._more = ui.button(on_click=self._show_more).props("flat")

    async def start(self) -> None:
        await self._refresh()
        ui.timer(REFRESH_SECONDS, self._refresh, immediate=False)

    async def _refresh(self) -> None:
        await self._overview.refresh()
        self._draw()

    def _draw(self) -> None:
        everything = self._overview.sessions
        running = sum(not session.HasField("exit") for session in everything)
        self._summary.text = _counts(running, len(everything) - running)
        self._filter.visible = self._backend.may_list
        self._new_shell.visible = self._backend.may_spawn

        matching = [session for session in everything if self._matches(_searched_text(session))]
        urgent = self._urgent_rows(matching)
        self._urgent.show(urgent[: self._most_rows])
        self._urgent.visible = bool(urgent)
        self._dismiss_all.visible = sum(row.need is Need.FAILURE for row in urgent) > 1

        shown_first = {row.key for row in urgent}
        others = [session for session in matching if session.id not in shown_first]
        self._draw_groups(others)

        hidden = sum(max(len(rows) - self._most_rows, 0) for rows in (urgent, others))
        self._more.text, self._more.visible = f"Show more ({hidden} not shown)", bool(hidden)
        self._empty.say(*(() if matching else self._why_empty()))

    def _urgent_rows(self, sessions: list[Session]) -> list[Row]:
        needs, overview = self._overview.needs(), self._overview
        listed = {session.id for session in overview.sessions}
        rows = [
            question_row(question)
            for question in self._backend.questions
            if (ask := question[0]).session_id not in listed
            and self._matches(f"{ask.command} {ask.principal} {ask.owner} {ask.workdir}")
        ]
        failed = [s for s in sessions if needs.get(s.id) is Need.FAILURE]
        failed.sort(key=lambda session: session.end_time.ToNanoseconds(), reverse=True)
        waiting = [s for s in sessions if needs.get(s.id) not in (None, Need.FAILURE)]
        waiting.sort(key=lambda session: needs[session.id])
        for session in waiting + failed[:_FAILURES_FIRST]:
            rows.append(session_row(session, overview.prompts.of(session), needs[session.id]))
        return rows

    def _draw_groups(self, sessions: list[Session]) -> None:
        rows: dict[str, list[Row]] = defaultdict(list)
        for session in sorted(sessions, key=lambda s: s.HasField("exit"))[: self._most_rows]:
            row = session_row(session, self._overview.prompts.of(session), None)
            rows[scope_of(session.principal, session.owner)].append(row)
        counts = Counter((scope_of(s.principal, s.owner), s.HasField("exit")) for s in sessions)
        for scope in self._groups.keys() - rows.keys():
            self._groups.pop(scope).delete()
        for scope in rows:
            if scope not in self._groups:
                with self._others:
                    self._groups[scope] = RowGroup(scope, self._dismiss)
            self._groups[scope].show(rows[scope])
            self._groups[scope].summary.text = _counts(counts[scope, False], counts[scope, True])
        active_first = sorted(rows, key=lambda scope: (not counts[scope, False], scope))
        put_in_order(self._others, [self._groups[scope] for scope in active_first])

    def _matches(self, searched: str) -> bool:
        searched = searched.casefold()
        return all(word in searched for word in (self._filter.value or "").casefold().split())

    def _why_empty(self) -> tuple[str, str]:
        backend = self._backend
        principal = f"The principal {quoted(backend.info.principal)}"
        if not backend.may_list:
            return (
                "Not permitted",
                f"{principal} needs the role user, observer or admin to see sessions.",
            )
        if self._overview.sessions:
            return (
                "No session matches",
                f"The filter hides {counted(len(self._overview.sessions), 'session')}.",
            )
        if self._overview.problem:
            return "The sessions cannot be listed", self._overview.problem
        if backend.roles & {"observer", "admin"} or backend.info.principal == "local":
            return "No sessions yet", "A session appears here as soon as it is started."
        return (
            "No sessions yet",
            f"{principal} has none. Only an observer or an admin sees those of others.",
        )

    def _show_more(self) -> None:
        self._most_rows += _ROWS
        self._draw()

    def _dismiss(self, session_id: str) -> None:
        self._overview.dismiss(s for s in self._overview.sessions if s.id == session_id)
        self._draw()

    def _dismiss_failures(self) -> None:
        sessions = (s for s in self._overview.sessions if self._matches(_searched_text(s)))
        self._overview.dismiss(s for s in sessions if s.HasField("exit"))
        self._draw()


def _searched_text(session: Session) -> str:
    names = session.id, session.title, session.principal, session.owner
    return " ".join([*names, session.workdir, session.command, *session.args])


def _counts(running: int, ended: int) -> str:
    counts = {"running": running, "ended": ended}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)
