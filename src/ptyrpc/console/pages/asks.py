"""The asks page, where an approver answers the calls that rules hold.

A new question is added at the bottom, and one that has ended stays where it is. So an update never
brings another question's button under the pointer.
"""

import time

from nicegui import ui

from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.pages.ask_card import AskCard
from ptyrpc.console.widgets import EmptyState, box, text
from ptyrpc.text import quoted

_MOST_CARDS = 50
# The page clears itself once every card on it has been ended for this long.
_CLEAR_AFTER_SECONDS = 60


def why_not_permitted(backend: Backend, what: str) -> tuple[str, str]:
    principal = quoted(backend.info.principal)
    return "Not permitted", f"The principal {principal} needs the role approver to see {what}."


class AsksPage:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._cards: list[AskCard] = []
        with box("page-head one-line"):
            text("Asks", "h1")
            self._summary = text(classes="summary muted")
            self._clear = ui.button("Clear finished", on_click=self._clear_ended).props("flat")
        self._list = box("stack")
        self._empty = EmptyState()
        self._overflow = text(tag="p", classes="muted")

    def start(self) -> None:
        self._refresh()
        # The frame fetches the asks. This timer only shows them, so it can run more often.
        ui.timer(REFRESH_SECONDS / 4, self._refresh)

    def _refresh(self) -> None:
        questions = self._backend.questions
        pending_ids = {ask.id for question in questions for ask in question}
        for card in self._cards:
            card.note_pending(pending_ids)
        long_ago = time.monotonic() - _CLEAR_AFTER_SECONDS
        if all(card.end_time and card.end_time < long_ago for card in self._cards):
            self._remove_ended()
        shown_ids = {ask.id for card in self._cards for ask in card.question}
        unshown = ([ask for ask in question if ask.id not in shown_ids] for question in questions)
        new, room = list(filter(None, unshown)), _MOST_CARDS - len(self._cards)
        with self._list:
            self._cards += [AskCard(self._backend, asks, self._draw_head) for asks in new[:room]]
        self._overflow.text = (
            f"{len(new) - room} more are waiting. Answer these and clear them to see the rest."
            if len(new) > room
            else ""
        )
        self._draw_head()
        self._empty.say(*(() if self._cards else self._why_empty()))

    def _draw_head(self) -> None:
        pending = sum(not card.end_time for card in self._cards)
        self._summary.text = f"{pending} pending" if self._cards else ""
        self._clear.visible = pending < len(self._cards)

    def _why_empty(self) -> tuple[str, str]:
        if not self._backend.may_approve:
            return why_not_permitted(self._backend, "asks")
        if not self._backend.reachable:
            return "The asks cannot be listed", self._backend.problem
        return "Nothing is waiting", "A call appears here when a rule holds it for your approval."

    def _remove_ended(self) -> None:
        for card in [card for card in self._cards if card.end_time]:
            self._cards.remove(card)
            card.delete()

    async def _clear_ended(self) -> None:
        await self._backend.refresh(max_age=0)  # An older list may still hold the answered asks.
        self._remove_ended()
        self._refresh()
