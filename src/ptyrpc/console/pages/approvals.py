"""The approvals page, which lists what "Allow always" has stored, and revokes it.

As on the asks page, a row never moves: new ones go at the bottom, and a revoked one stays.
"""

from nicegui import ui

from ptyrpc.client import Approval, PtyrpcError
from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.pages.asks import why_not_permitted
from ptyrpc.console.widgets import EmptyState, age_of, box, pill, show_error, text

_ROWS = 100


class ApprovalsPage:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._rows: dict[str, _ApprovalRow] = {}
        self._most_rows = _ROWS
        with box("page-head one-line"):
            text("Approvals", "h1")
            self._summary = text(classes="summary muted")
        self._list = box("panel approvals", "ul")
        self._empty = EmptyState()
        self._more = ui.button("Show more", on_click=self._show_more).props("flat")
        self._more.visible = False

    async def start(self) -> None:
        await self._refresh()
        ui.timer(REFRESH_SECONDS * 2, self._refresh, immediate=False)

    async def _refresh(self) -> None:
        backend = self._backend
        why_empty = "No stored approvals", 'An approval is stored when an ask gets "Allow always".'
        if not backend.may_approve:
            why_empty = why_not_permitted(backend, "approvals")
        else:
            try:
                self._draw(await backend.client.list_approvals())
            except PtyrpcError as error:
                why_empty = "The approvals cannot be listed", error.message
        self._list.visible = bool(self._rows)
        self._empty.say(*(() if self._rows else why_empty))

    def _draw(self, approvals: list[Approval]) -> None:
        for approval_id in self._rows.keys() - {approval.id for approval in approvals}:
            self._rows[approval_id].show_revoked()
        new = [approval for approval in reversed(approvals) if approval.id not in self._rows]
        room = self._most_rows - len(self._rows)
        with self._list:
            self._rows |= {each.id: _ApprovalRow(self._backend, each) for each in new[:room]}
        self._more.visible = len(new) > room
        self._summary.text = f"{len(approvals)} in force" if self._rows else ""

    async def _show_more(self) -> None:
        self._most_rows += _ROWS
        await self._refresh()


class _ApprovalRow(ui.element):
    def __init__(self, backend: Backend, approval: Approval) -> None:
        super().__init__("li")
        self._backend, self._approval = backend, approval
        facts = [
            "Pattern" if approval.patterns else "Exact text",
            f"for {approval.principal}",
            approval.command and f"typed into {approval.command}",
            approval.project and f"in {approval.project}",
            f"given by {approval.approver} {age_of(approval.create_time)}",
        ]
        with self.classes("approval"):
            pill(approval.action.replace("_", " "))
            with box("resources"):
                for resource in approval.resources:
                    text(resource, "pre")
                text(" · ".join(filter(None, facts)), "p", "muted")
            self._button = ui.button("Revoke", on_click=self._revoke, color="negative")
            self._button.props("outline")

    def show_revoked(self) -> None:
        self.classes("ended")
        self._button.props("aria-disabled=true").set_text("Revoked")

    async def _revoke(self) -> None:
        try:
            await self._backend.client.revoke_approval(self._approval.id)
        except PtyrpcError as error:
            show_error(error)
        else:
            self.show_revoked()
