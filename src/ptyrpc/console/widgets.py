"""Small parts that the pages share. Their classes are styled in `static/console.css`.

Text from sessions and asks goes only into elements that show it as text, never into markup or into
a `props` string.
"""

from typing import Literal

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


def empty_state(heading: str, explanation: str) -> ui.element:
    """Add a panel that says why there is nothing to show."""
    with box("panel empty-state") as panel:
        text(heading, "h2")
        text(explanation, "p", "muted")
    return panel


def show_error(error: PtyrpcError) -> None:
    ui.notify(visible(str(error)), type="negative", multi_line=True, close_button=True)
