"""One question on the asks page: what a call wants to do, and the three ways to answer it."""

import time
from collections.abc import Callable
from functools import partial

from nicegui import ui

from ptyrpc.client import Ask, Decision, ErrorReason, PtyrpcError
from ptyrpc.client.questions import Question, answer_question, question_id
from ptyrpc.console.backend import Backend
from ptyrpc.console.widgets import Tone, box, pill, session_path, set_tone, show_error, text
from ptyrpc.text import visible

_WISHES = {
    "spawn": "Start a command",
    "input": "Type into a session",
    "env": "Set environment variables",
    "external_directory": "Work outside the project",
    "kill": "Kill a session",
    "script": "Run a script",
    "sandbox": "Use another sandbox profile",
    "network": "Connect to a host",
}
_ABOUT_A_RUNNING_SESSION = ("input", "kill", "network")
_OUTCOMES: dict[Decision.ValueType, tuple[str, Tone]] = {
    Decision.DECISION_ONCE: ("allowed once", "good"),
    Decision.DECISION_ALWAYS: ("always allowed", "good"),
    Decision.DECISION_REJECT: ("rejected", "bad"),
}


class AskCard(ui.element):
    """A card keeps its size once it is built, so that the buttons of those below it never move."""

    def __init__(self, backend: Backend, question: Question, on_end: Callable[[], None]) -> None:
        super().__init__("article")
        self.question = question
        self.end_time: float | None = None
        """When the question stopped being pending, on the monotonic clock."""
        self._backend, self._on_end = backend, on_end
        self._is_answering = False
        self._buttons: list[ui.button] = []
        # `answer_question` stores patterns for this ask.
        self._main = next((ask for ask in question if ask.action == "spawn"), question[-1])
        self._exact = "\n".join(map(visible, self._main.resources))
        with self.classes("panel ask"):
            ui.link_target(question_id(self._main))
            with box("ask-head"):
                text(_WISHES.get(self._main.action, self._main.action), "h2")
                self._state = pill("pending", "accent").props("role=status")
            self._describe()
            if backend.may_answer(self._main):
                self._add_answers()
            else:
                why = "No principal may answer its own asks, so another approver must."
                text(why, "p", "answers muted")

    def note_pending(self, pending_ids: set[str]) -> None:
        """Mark the card as ended if none of its asks is still pending."""
        is_pending = any(ask.id in pending_ids for ask in self.question)
        if not (is_pending or self._is_answering or self.end_time):
            self._end("no longer pending", "neutral")

    def _describe(self) -> None:
        first = self.question[0]
        shows_command = any(a.action == "spawn" and a.command in a.resources for a in self.question)
        labels = ", ".join(f"{name}={value}" for name, value in sorted(first.labels.items()))
        facts = [
            ("command", "" if shows_command else first.command, "mono"),
            ("directory", first.workdir, "mono"),
            ("from", f"{first.principal} / {first.owner}", ""),
            ("purpose", first.description, ""),
            ("labels", labels, "mono"),
            *(("note", note, "") for note in dict.fromkeys(ask.message for ask in self.question)),
        ]
        with box("facts", "dl"):
            for ask in self.question:
                text(ask.action.replace("_", " "), "dt")
                with box("resources", "dd"):
                    for resource in ask.resources:
                        lines = resource.split("\n") if ask.action == "script" else [resource]
                        text(tag="pre").set_text("\n".join(map(visible, lines)))
            for name, value, classes in facts:
                if value:
                    text(name, "dt")
                    text(value, "dd", classes)
            if self._backend.may_list and self._main.action in _ABOUT_A_RUNNING_SESSION:
                text("session", "dt")
                with box(tag="dd"):
                    ui.link(visible(first.session_id), session_path(first.session_id))

    def _add_answers(self) -> None:
        with box("answers"):
            text("Let this one call go on, and ask again next time.", "p", "once muted")
            self._add_button("Allow once", Decision.DECISION_ONCE, "primary")
            if any(ask.secret for ask in self.question):
                self._pattern = None
            else:
                self._pattern = ui.textarea("Pattern", value=self._exact).classes("pattern")
                self._pattern.props("autogrow stack-label spellcheck=false")
                self._add_button("Allow always", Decision.DECISION_ALWAYS, "primary", "outline")
                text(self._pattern_hint(), "p", "hint muted")
            self._feedback = ui.input("Feedback").props("stack-label")
            self._feedback.props('placeholder="Optional: what to do instead"')
            self._add_button("Reject", Decision.DECISION_REJECT, "negative", "outline")
            if self._main.action != "network":
                text("This also rejects the owner's other pending asks.", "p", "hint muted")

    def _pattern_hint(self) -> str:
        hint = (
            "Left unchanged, this allows the exact text. "
            "Once you edit it, * matches any text and ? matches one character."
        )
        if len(self.question) > 1:
            hint += (
                f" It is then stored for {self._main.action} only, and the rest is allowed once."
            )
        return hint

    def _add_button(
        self, label: str, decision: Decision.ValueType, color: str, props: str = ""
    ) -> None:
        button = ui.button(label, on_click=partial(self._answer, decision), color=color)
        self._buttons.append(button.props(props))

    async def _answer(self, decision: Decision.ValueType) -> None:
        if self._is_answering or self.end_time:
            return
        self._is_answering = True
        try:
            await self._send(decision)
        except PtyrpcError as error:
            if error.reason == ErrorReason.ASK_NOT_FOUND:
                self._end("no longer pending", "neutral")
            else:
                show_error(error)
        finally:
            self._is_answering = False
        await self._backend.refresh(max_age=0)

    async def _send(self, decision: Decision.ValueType) -> None:
        # Another approver may have answered some of the asks. Only those on this card are answered.
        pending_ids = {ask.id for ask in await self._backend.client.list_asks()}
        asks: list[Ask] = [ask for ask in self.question if ask.id in pending_ids]
        if not asks:
            self._end("no longer pending", "neutral")
            return
        patterns = self._edited_patterns() if decision == Decision.DECISION_ALWAYS else []
        if patterns and self._main not in asks:  # They must not be stored for another action.
            decision, patterns = Decision.DECISION_ONCE, []
        feedback = self._feedback.value if decision == Decision.DECISION_REJECT else ""
        await answer_question(
            self._backend.client, asks, decision, message=feedback or "", save=patterns
        )
        self._end(*_OUTCOMES[decision])

    def _edited_patterns(self) -> list[str]:
        """Return a pattern for each line, or none if the exact resources are to be stored."""
        edited = (self._pattern and self._pattern.value) or ""
        if edited.strip() == self._exact.strip():
            return []
        return [line.strip() for line in edited.split("\n") if line.strip()]

    def _end(self, state: str, tone: Tone) -> None:
        self.end_time = time.monotonic()
        set_tone(self._state, state, tone)
        self.classes("ended")
        for button in self._buttons:
            # A button that is really disabled would lose the keyboard's focus.
            button.props("aria-disabled=true")
        self._on_end()
