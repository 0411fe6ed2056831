"""What surrounds every page: the header, the navigation, the theme and the connection banner."""

import json

from nicegui import app, ui

from ptyrpc.console.backend import REFRESH_SECONDS, Backend
from ptyrpc.console.guard_pages import PREFIX_KEY
from ptyrpc.console.widgets import box, text
from ptyrpc.text import visible

_SECTIONS = {"Sessions": "/", "Asks": "/asks", "Approvals": "/approvals"}
# The choice is kept in a cookie, because the console's port, and so its local storage, may change.
_THEME_COOKIE = "ptyrpc-theme"
_THEMES = {"system": None, "light": False, "dark": True}
_THEME_ICONS = {"system": "brightness_medium", "light": "light_mode", "dark": "dark_mode"}


def set_up_frame(prefix: str) -> None:
    """Set the look of all pages. `prefix` is the secret path that they are under."""
    app.colors(primary="#2f5fd0", negative="#c62f35", positive="#1a7f45", warning="#9a6200")
    ui.button.default_props("no-caps unelevated")
    ui.input.default_props("outlined dense")
    ui.textarea.default_props("outlined dense")
    ui.add_head_html(
        f'<link rel="stylesheet" href="{prefix}/static/console.css">'
        f'<link rel="stylesheet" href="{prefix}/static/pages.css">'
        f'<script defer src="{prefix}/static/keep_focus.js"></script>'
        f"<script>localStorage.setItem({json.dumps(PREFIX_KEY)}, {json.dumps(prefix)})</script>",
        shared=True,
    )


async def frame(backend: Backend, title: str) -> ui.element:
    """Build the frame, and return the element that the page's own content goes into."""
    await backend.refresh()
    ui.page_title(f"{title} · ptyrpc")
    with box("top-bar", "header"):
        ui.link("ptyrpc", "/").classes("brand")
        with box(tag="nav").props('aria-label="Main"'):
            links = {name: ui.link(name, path) for name, path in _SECTIONS.items()}
            if title in links:
                links[title].props("aria-current=page")
            with links["Asks"]:
                ask_count = text(classes="count")
        identity = text(classes="identity muted")
        _theme_button()
    banner = text(tag="div", classes="banner").props("role=alert")

    def draw() -> None:
        ask_count.text = str(len(backend.questions) or "")
        node = f" on {backend.info.node}" if backend.info.node else ""
        identity.text = visible(f"{backend.info.principal}{node} · {', '.join(backend.info.roles)}")
        banner.text = backend.problem and (
            f"Disconnected from the server, and trying again: {backend.problem}"
        )

    async def refresh() -> None:
        await backend.refresh()
        draw()

    draw()
    ui.timer(REFRESH_SECONDS, refresh)
    return box("page")


def _theme_button() -> None:
    """Add a button that goes through the themes: the system's, then light, then dark."""
    names = list(_THEMES)
    saved = ui.context.client.request.cookies.get(_THEME_COOKIE, "")
    theme = saved if saved in _THEMES else "system"
    dark_mode = ui.dark_mode(_THEMES[theme])

    def draw() -> None:
        dark_mode.value = _THEMES[theme]
        label = f"Theme: {theme}"
        button.props(f'icon={_THEME_ICONS[theme]} aria-label="{label}" title="{label}"')

    def choose_next() -> None:
        nonlocal theme
        theme = names[(names.index(theme) + 1) % len(names)]
        cookie = f"{_THEME_COOKIE}={theme}; path=/; max-age=31536000; samesite=strict"
        ui.run_javascript(f"document.cookie = {json.dumps(cookie)}")
        draw()

    button = ui.button(on_click=choose_next, color=None).props("flat round dense")
    draw()
