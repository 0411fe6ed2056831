"""The guard's own pages. Anyone can fetch them, so they repeat nothing from the request."""

import os
from html import escape
from importlib.resources import files
from string import Template

from starlette.responses import HTMLResponse, Response

from ptyrpc.console.credentials import PREFIX_START

# The name under which a signed-in page keeps the secret path prefix in the browser's local storage.
# Unlike a cookie, that storage is private to one port.
PREFIX_KEY = "ptyrpc-console-prefix"

_PAGE = Template(files(__package__).joinpath("guard_page.html").read_text())
_NEW_LINK = (
    "<p>To get a new link, press <kbd>Enter</kbd> in the terminal where <code>ptyrpc console</code>"
    f" runs. If it has no terminal, run <code>kill -USR1 {os.getpid()}</code> on its machine and "
    "read its output.</p>"
)


def not_signed_in() -> Response:
    text = "<p>Open the link that <code>ptyrpc console</code> printed when it started.</p>"
    return _page(401, "You are not signed in", text + _NEW_LINK, resume="automatic")


def bad_token() -> Response:
    text = "<p>Each link signs in one browser, once. This one has been used, or is wrong.</p>"
    return _page(401, "This link does not work", text + _NEW_LINK, resume="offered")


def unknown_host() -> Response:
    text = (
        "<p>Use the address in the link that <code>ptyrpc console</code> printed, or "
        "<code>localhost</code> through an SSH tunnel. To use another name, give that name to "
        "<code>--listen</code>.</p>"
    )
    return _page(403, "The console does not answer to this host name", text)


def foreign_origin() -> Response:
    text = "<p>The console takes requests only from its own pages.</p>"
    return _page(403, "This request came from another site", text)


def forward_to(url: str) -> Response:
    return HTMLResponse(forwarding_html(url))


def forwarding_html(url: str) -> str:
    """Return a page that goes on to `url` at once."""
    return (
        '<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">'
        f'<meta http-equiv="refresh" content="0; url={escape(url)}"><title>ptyrpc</title>'
        f'<link rel="icon" href="data:,"><a href="{escape(url)}">Open the console</a></html>'
    )


def _page(status: int, heading: str, body: str, resume: str = "") -> Response:
    """`resume` says how a browser that has signed in before gets back in from this page."""
    page = _PAGE.substitute(
        heading=heading, body=body, resume=resume, key=PREFIX_KEY, prefix_start=PREFIX_START
    )
    return HTMLResponse(page, status)
