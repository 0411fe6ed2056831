"""The panel with a session's details, its ports and its sandbox."""

import shlex
from collections.abc import Iterator
from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp
from nicegui import ui

from ptyrpc.client import AsyncClient, Mode, Port, Session
from ptyrpc.client.descriptions import (
    REFUSAL_PATTERN,
    counted,
    escape_controls,
    leftovers_of,
    runtime_of,
)
from ptyrpc.console.session.state import State
from ptyrpc.console.widgets import text
from ptyrpc.text import visible

_SUSPECT_LINES, _SUSPECT_CHARACTERS = 5, 300
_SEARCHED_LINES = 2000


class Details:
    """Changes only what has changed, so that neither a selection nor the focus is lost."""

    def __init__(self, session: Session) -> None:
        self._ports = _Section("Ports")
        with _Section("Session").body:
            self._facts = ui.element("dl").classes("facts")
        self._values: dict[str, ui.label] = {}
        self._sandbox = _Section("Sandbox")
        self._suspects: list[str] = []
        self._searched_bytes = 0
        self.show(State(session))

    def show(self, state: State) -> None:
        session = state.session
        facts = {name: value for name, value in _facts_of(session) if value}
        if list(facts) != list(self._values):
            self._values.clear()
            with self._facts.clear():
                for name in facts:
                    text(name, "dt")
                    with ui.element("dd").classes("mono" if name in _AS_CODE else ""):
                        self._values[name] = ui.label()
        for name, value in facts.items():
            self._values[name].text = value
        if self._ports.renew(state.ports):
            with self._ports.body:
                for port in state.ports:
                    _port_link(port)
        self._ports.visible = bool(state.ports)
        if self._sandbox.renew((list(session.refused_connections), self._suspects)):
            with self._sandbox.body:
                _describe_sandbox(session, self._suspects)

    async def search_for_refusals(self, client: AsyncClient, session: Session) -> None:
        """Look for the program's own messages, since the kernel does not report what it refuses."""
        if not session.sandbox or session.total_bytes == self._searched_bytes:
            return
        page = await client.read(
            session.id,
            offset=max(session.total_lines - _SEARCHED_LINES, 0),
            pattern=REFUSAL_PATTERN,
            ignore_case=True,
            tail=True,
            limit=_SUSPECT_LINES,
        )
        self._suspects = [escape_controls(line.text[:_SUSPECT_CHARACTERS]) for line in page.lines]
        self._searched_bytes = session.total_bytes


class _Section(ui.element):
    def __init__(self, title: str) -> None:
        super().__init__("section")
        self.props["aria-label"] = title
        self._shown: object = None
        with self.classes("panel-section"):
            text(title, "h2")
            self.body = ui.element().classes("panel-list")

    def renew(self, content: object) -> bool:
        """Empty the body and return True, unless it already shows `content`."""
        if content == self._shown:
            return False
        self._shown = content
        self.body.clear()
        return True


_AS_CODE = {"Command", "Directory", "Id", "Labels"}


def _facts_of(session: Session) -> Iterator[tuple[str, str]]:
    yield "Description", escape_controls(session.description)
    yield "Command", escape_controls(shlex.join([session.command, *session.args]))
    yield "Directory", visible(session.workdir)
    yield "Id", session.id
    yield "Principal", visible(session.principal)
    yield "Owner", visible(session.owner)
    labels = sorted(session.labels.items())
    yield "Labels", "\n".join(visible(f"{name}={value}") for name, value in labels)
    size = f"{session.size.columns} columns, {session.size.rows} rows"
    yield "Terminal", "None: it runs on pipes" if session.mode == Mode.MODE_PIPES else size
    yield "Process", str(session.pid or "")
    yield "Started", local_time(session.create_time)
    yield "Ran for" if session.HasField("exit") else "Running for", runtime_of(session)
    yield "Timeout", f"{session.timeout.seconds:,} s" if session.HasField("timeout") else ""
    lines = f"{session.total_lines:,} line{'s' * (session.total_lines != 1)}"
    yield "Output", f"{lines}, {session.total_bytes:,} bytes"
    dropped = counted(session.first_position, "byte")
    yield "No longer kept", f"The first {dropped}" if session.first_position else ""
    yield "Left running", leftovers_of(session)


def local_time(time: Timestamp) -> str:
    return time.ToDatetime(UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def _port_link(port: Port) -> None:
    with ui.element():
        link = ui.link(port.address, f"http://{port.address}/", new_tab=True).classes("mono")
        link.props["rel"] = "noopener noreferrer"
        if not port.address.endswith(f":{port.port}"):
            ui.label(f"Port {port.port} in the sandbox").classes("muted")


def _describe_sandbox(session: Session, suspects: list[str]) -> None:
    if not session.sandbox:
        ui.label("This session is not confined.").classes("muted")
        return
    ui.label(f"Profile: {visible(session.sandbox)}")
    if session.sandbox_gaps:
        gaps = visible(", ".join(session.sandbox_gaps))
        ui.label(f"Not enforced on this machine: {gaps}").classes("failed")
    if not session.refused_connections:
        ui.label("No connection has been refused.").classes("muted")
    for refused in reversed(session.refused_connections):
        with ui.element():
            ui.label(f"Refused {visible(refused.destination)}").classes("mono failed")
            ui.label(f"{visible(refused.cause)} ({local_time(refused.time)})").classes("muted")
    if suspects:
        ui.label("The sandbox may be the cause of these lines:").classes("muted")
    for line in suspects:
        ui.label(line).classes("mono")
