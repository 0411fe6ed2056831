"""The viewer's modal dialogs."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

from ptyrpc.client import Ask, Decision, Session
from ptyrpc.client.questions import describe_question
from ptyrpc.text import visible

Answer = tuple[Decision.ValueType, str]


class ConfirmKill(ModalScreen[bool]):
    """Asks the user whether to kill a session."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "dismiss(True)", "Kill it"),
        ("n,escape", "dismiss(False)", "Leave it"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._question = visible(f"Kill {session.id} ({session.title})?")

    def compose(self) -> ComposeResult:
        yield Static(Text(self._question), classes="dialog")
        yield Footer()


class AnswerAsk(ModalScreen[Answer | None]):
    """Shows the asks of one call in full, and takes the user's answer.

    The dialog keeps showing the same call, even if the list of pending asks changes.
    """

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("o", "allow(False)", "Allow once"),
        ("A", "allow(True)", "Always allow"),
        # A priority binding moves the focus before the next key is routed. Otherwise an "o" in the
        # rejection message could allow the ask.
        Binding("r", "reject", "Reject", priority=True),
        ("escape", "dismiss", "Later"),
    ]

    def __init__(self, asks: list[Ask]) -> None:
        super().__init__()
        self._asks = asks

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            with VerticalScroll():
                yield Static(Text("\n".join(describe_question(self._asks))))
            yield Input(placeholder="What to do instead, if anything; Enter rejects")
        yield Footer()

    def action_allow(self, always: bool) -> None:
        self.dismiss((Decision.DECISION_ALWAYS if always else Decision.DECISION_ONCE, ""))

    def action_reject(self) -> None:
        message = self.query_one(Input)
        message.display = True
        self.set_focus(message)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss((Decision.DECISION_REJECT, event.value.strip()))
