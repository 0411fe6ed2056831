"""The bar above the terminal: who has control, what the program wants, and what went wrong."""

from time import monotonic

from nicegui import ui

from ptyrpc.client import Mode
from ptyrpc.console.backend import REFRESH_SECONDS
from ptyrpc.console.session.control import Control
from ptyrpc.console.session.state import State
from ptyrpc.console.session.terminal import Terminal
from ptyrpc.console.widgets import box, pill, text
from ptyrpc.text import visible

# The keys that a phone's keyboard lacks, by their names in terminal.js.
_KEYS = {
    **{name: name for name in ("Ctrl-C", "Ctrl-D", "Esc", "Tab")},
    "Left": "←",
    "Up": "↑",
    "Down": "↓",
    "Right": "→",
}
_BRIEF_SECONDS = 3 * REFRESH_SECONDS


class ControlBar:
    def __init__(self) -> None:
        self._control: Control | None = None
        self._was_given_back = False
        self._report_expires = float("inf")
        with box("control-bar") as self._bar:
            with box("control-status").props("role=status"):
                self._status = text()
                self._password = pill("A password is wanted", "warning")
                self._hint = text(classes="muted hint")
            self._take = ui.button("Take control", icon="keyboard")
            self._give_back = ui.button("Give back control").props("outline")
        with box("problem") as self._problem:
            self._message = text().props("role=alert")
            dismiss = ui.button(icon="close", color=None, on_click=lambda: self.report(""))
            dismiss.props("flat dense round size=sm aria-label=Dismiss")
        self._problem.visible = False

    def connect(self, control: Control, terminal: Terminal) -> None:
        """Wire up the buttons, and add the row of keys. Call this after adding the terminal."""
        self._control = control
        self._take.on_click(control.take)
        self._give_back.on_click(self._on_give_back)
        terminal.on("leave", js_handler=f"() => getHtmlElement({self._give_back.id}).focus()")
        with box("keys").props("role=group aria-label=Keys") as self._keys:
            for name, label in _KEYS.items():
                key = text(label, "button").props(f"type=button aria-label={name}")
                key.on("click", js_handler=f"() => getElement({terminal.id}).press('{name}')")
                # The focus stays in the terminal, so that a phone's own keyboard stays open.
                key.on("mousedown", js_handler="(event) => event.preventDefault()")

    def show(self, state: State, *, may_change: bool, is_replaying: bool) -> None:
        session = state.session
        is_held = bool(self._control and self._control.is_held)
        takes_input = session.mode != Mode.MODE_PIPES or session.stdin
        is_free = not (state.has_ended or is_held or session.controller)
        self._take.visible = is_free and may_change and takes_input
        self._give_back.visible = self._keys.visible = is_held
        self._password.visible = state.wants_password
        self._bar.classes(replace="control-bar held" if is_held else "control-bar")
        if is_held:
            echo = "Pipes do not show what you type. " * (session.mode == Mode.MODE_PIPES)
            words = "You have control", f"{echo}Ctrl+] leaves the terminal."
        elif is_replaying:
            words = "Replay", ""
        elif state.has_ended:
            words = "Ended", "This is how the session's output ended."
        elif session.controller:
            words = f"{visible(session.controller)} has control", "You are watching."
        elif not may_change:
            words = "Read-only", "You may watch this session, but not type in it or kill it."
        else:
            words = "Read-only", "" if takes_input else "This session takes no input."
        self._status.text, self._hint.text = words
        # If control was lost the focus stays, or keys that are still coming would take it again.
        if self._was_given_back and not is_held:
            self._was_given_back = False
            self._take.client.run_javascript(f"getHtmlElement({self._take.id}).focus()")
        if monotonic() > self._report_expires:
            self.report("")

    def _on_give_back(self) -> None:
        assert self._control
        self._was_given_back = True
        self._control.give_back()

    def report(self, problem: str) -> None:
        """Show a problem until it is dismissed or replaced. "" removes it."""
        self._report_expires = float("inf")
        if not self._problem.is_deleted:
            self._message.text, self._problem.visible = visible(problem), bool(problem)

    def report_briefly(self, problem: str) -> None:
        """Show a problem for as long as it keeps being reported."""
        self.report(problem)
        self._report_expires = monotonic() + _BRIEF_SECONDS
