"""The ASGI middleware that every request passes first, including static files and the WebSocket."""

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ptyrpc.console import guard_pages
from ptyrpc.console.credentials import Credentials
from ptyrpc.console.listener import Listener

COOKIE = "ptyrpc-console"

_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{1,5})?")
_POLICY = (
    "default-src 'self'",
    # NiceGUI starts a page with inline scripts, and Vue compiles templates in the browser.
    "script-src 'self' 'unsafe-inline' 'unsafe-eval'",
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "object-src 'none'",
    "frame-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Exchanges a one-time token for the cookie, and lets only signed-in requests reach `app`."""

    def __init__(self, app: ASGIApp, listener: Listener, credentials: Credentials) -> None:
        self.app = app
        self._listener = listener
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if scope["type"] == "lifespan" or not (answer := self._intercept(HTTPConnection(scope))):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)  # The handshake gets a 403.
        else:
            await answer(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return the guard's own answer to a request, or None if the request may go on."""
        if not self._has_known_host(request):
            return guard_pages.unknown_host()
        if not _is_from_own_page(request):
            return guard_pages.foreign_origin()
        path, method = request.scope["path"], request.scope.get("method")
        if (method, path) == ("GET", "/") and "token" in request.query_params:
            return self._sign_in(request)
        if not (self._credentials.is_under_prefix(path) and self._has_cookie(request)):
            return guard_pages.not_signed_in()
        return None

    def _has_known_host(self, request: HTTPConnection) -> bool:
        host = _HOST_HEADER.fullmatch(request.headers.get("host", "").lower())
        return host is not None and self._listener.answers_to(host["ipv6"] or host["name"])

    def _has_cookie(self, request: HTTPConnection) -> bool:
        # A server on another port can set a cookie of the same name, so every one is tried.
        cookies = ";".join(request.headers.getlist("cookie")).split(";")
        pairs = (cookie.strip().partition("=") for cookie in cookies)
        return any(name == COOKIE and self._credentials.is_cookie(text) for name, _, text in pairs)

    def _sign_in(self, request: HTTPConnection) -> Response:
        if not self._credentials.redeem(request.query_params["token"]):
            return guard_pages.bad_token()
        home = f"{self._credentials.prefix}/"
        # A browser withholds a SameSite=Strict cookie all along a redirect that began on another
        # site, or in a file. It does send the cookie if a page of ours makes the next request.
        if request.headers.get("sec-fetch-site") == "cross-site":
            response = guard_pages.forward_to(home)
        else:
            response = RedirectResponse(home, status_code=303)
        response.set_cookie(
            COOKIE, self._credentials.cookie, path=home, httponly=True, samesite="strict"
        )
        return response


def _is_from_own_page(request: HTTPConnection) -> bool:
    """Return whether a request comes from the console's own origin, or only opens a page."""
    headers = request.headers
    if (origin := headers.get("origin")) is not None:
        host = headers["host"].lower()
        return origin.lower() in (f"http://{host}", f"https://{host}")
    # A browser always names the origin of a WebSocket or a POST, but not of an image or a script.
    if request.scope.get("method") not in ("GET", "HEAD"):
        return False
    is_foreign = headers.get("sec-fetch-site") in ("same-site", "cross-site")
    return not is_foreign or headers.get("sec-fetch-dest") == "document"
