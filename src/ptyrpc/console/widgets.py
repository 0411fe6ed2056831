"""Small parts that the pages share. Their classes are styled in `static/console.css`.

Text from sessions and asks goes only into elements that show it as text, never into markup or into
a `props` string.
"""

import time
from typing import Literal
from urllib.parse import quote

from google.protobuf.timestamp_pb2 import Timestamp
from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from ptyrpc.client import PtyrpcError
from ptyrpc.text import visible

Tone = Literal["neutral", "good", "warning", "bad", "accent"]


def text(content: str = "", tag: str = "span", classes: str = "") -> TextElement:
    """Add an element that shows one line of text, with control characters made visible."""
    return TextElement(tag=tag, text=visible(content)).classes(classes)


def box(classes: str = "", tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def pill(content: str, tone: Tone = "neutral") -> TextElement:
    """Add a small coloured label, such as a session's state."""
    return text(content, classes=f"pill {tone}")


class EmptyState(ui.element):
    """A panel that says why there is nothing to show. It is hidden while it has no heading."""

    def __init__(self) -> None:
        super().__init__()
        with self.classes("panel empty-state"):
            self._heading = text(tag="h2")
            self._explanation = text(tag="p", classes="muted")
        self.say()

    def say(self, heading: str = "", explanation: str = "") -> None:
        self._heading.text, self._explanation.text = visible(heading), visible(explanation)
        self.visible = bool(heading)


def empty_state(heading: str, explanation: str) -> EmptyState:
    panel = EmptyState()
    panel.say(heading, explanation)
    return panel


def set_tone(label: TextElement, content: str, tone: Tone) -> None:
    """Change the text and the colour of a `pill`."""
    label.text = visible(content)
    label.classes(replace=f"pill {tone}")


def age_of(moment: Timestamp) -> str:
    """Return a rough age, such as "5 min ago". It changes seldom, so it causes few updates."""
    seconds = time.time() - moment.ToSeconds()
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{int(seconds // length)} {unit} ago"
    return "just now"


def session_path(session_id: str) -> str:
    return f"/sessions/{quote(session_id, safe='')}"


def show_error(error: PtyrpcError) -> None:
    ui.notify(
        visible(str(error)), type="negative", multi_line=True, close_button=True, timeout=30_000
    )
