"""The panel with a shell session's commands, newest first."""

from nicegui import ui

from ptyrpc.client import ShellCommand
from ptyrpc.client.descriptions import escape_controls, time_between
from ptyrpc.console.session.details import local_time
from ptyrpc.text import visible

_PAGE_COMMANDS = 50


class Commands:
    def __init__(self) -> None:
        self._commands: list[ShellCommand] = []
        self._has_ended = False
        self._most = _PAGE_COMMANDS
        self._rows: dict[int, tuple[str, ui.element]] = {}
        self._empty = ui.label("No command has run yet.").classes("muted")
        self._list = ui.element("ol").classes("commands").props("aria-label=Commands")
        self._more = ui.button("Show earlier commands", on_click=self._show_more)
        self._more.props("flat").visible = False

    @property
    def is_running(self) -> bool:
        return any(outcome == "running" for outcome, _ in self._rows.values())

    def show(self, commands: list[ShellCommand], has_ended: bool) -> None:
        self._commands, self._has_ended = commands, has_ended
        self._empty.visible, self._more.visible = not commands, len(commands) > self._most
        newest = commands[::-1][: self._most]
        outcomes = {command.number: self._outcome(command) for command in newest}
        for number, (outcome, row) in list(self._rows.items()):
            if outcomes.get(number) != outcome:
                row.delete()
                del self._rows[number]
        for index, command in enumerate(newest):
            if command.number not in self._rows:
                with self._list:
                    row = _row(command, outcomes[command.number])
                row.move(target_index=index)
                self._rows[command.number] = outcomes[command.number], row

    def _outcome(self, command: ShellCommand) -> str:
        if command.HasField("exit_code"):
            return f"exit {command.exit_code}"
        return "unfinished" if self._has_ended else "running"

    def _show_more(self) -> None:
        self._most += _PAGE_COMMANDS
        self.show(self._commands, self._has_ended)


def _row(command: ShellCommand, outcome: str) -> ui.element:
    facts = [f"#{command.number}", local_time(command.start_time)]
    colour = "muted"
    if command.HasField("exit_code"):
        facts.append(time_between(command.start_time, command.end_time))
        colour = "failed" if command.exit_code else "succeeded"
    with ui.element("li") as row:
        ui.label(escape_controls(command.script)).classes("mono script")
        ui.label(outcome).classes(f"outcome {colour}")
        ui.label(" · ".join([*facts, visible(command.workdir)])).classes("muted about")
    return row
