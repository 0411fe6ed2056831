"""Builds the console's web application, and serves it until a signal stops it."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import app, run, ui

from ptyrpc.client import AsyncClient
from ptyrpc.console.backend import Backend
from ptyrpc.console.credentials import Credentials
from ptyrpc.console.frame import frame, set_up_frame
from ptyrpc.console.guard import Guard
from ptyrpc.console.links import Links
from ptyrpc.console.listener import Listener
from ptyrpc.console.overview import Overview
from ptyrpc.console.pages.approvals import ApprovalsPage
from ptyrpc.console.pages.asks import AsksPage
from ptyrpc.console.pages.sessions import SessionsPage
from ptyrpc.console.session import add_routes, session_page
from ptyrpc.console.widgets import empty_state

_STATIC = Path(__file__).with_name("static")
_PAGE_SECONDS = 30
# A page whose browser is silent for about this long is closed, and reloads when it comes back.
_RECONNECT_SECONDS = 10
_SHUTDOWN_SECONDS = 2


async def serve(client: AsyncClient, listener: Listener, *, open_browser: bool) -> None:
    """Serve the console. NiceGUI has one global application, so a process can do this only once."""
    credentials = Credentials()
    links = Links(listener, credentials)
    async with aclosing(Backend(client)) as backend:
        await backend.refresh()
        config = uvicorn.Config(
            Guard(_build(backend, credentials.prefix), listener, credentials),
            log_level="error",  # Below this level, uvicorn logs URLs, which hold secrets.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = _Server(config)
        hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            asyncio.get_running_loop().add_signal_handler(number, server.handle_exit, number, None)
        # The socket is listening already, so a request that comes early waits in its queue.
        links.announce()
        if open_browser:
            app.on_startup(links.open_in_browser)
        await server.serve([listener.socket])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `serve`. uvicorn would raise them again, before the clients close."""
        yield


def _build(backend: Backend, prefix: str) -> FastAPI:
    # NiceGUI makes a process pool, which the console never uses. With any other start method, that
    # starts a helper process which imports modules from the current directory, where agents write.
    run.process_pool_start_method = "fork"
    set_up_frame(prefix)
    app.add_static_files("/static", _STATIC)
    add_routes(app, backend)
    overview = Overview(backend)

    @ui.page("/", response_timeout=_PAGE_SECONDS)
    async def sessions() -> None:
        with await frame(backend, "Sessions"):
            await SessionsPage(backend, overview).start()

    @ui.page("/asks", response_timeout=_PAGE_SECONDS)
    async def asks() -> None:
        with await frame(backend, "Asks"):
            AsksPage(backend).start()

    @ui.page("/approvals", response_timeout=_PAGE_SECONDS)
    async def approvals() -> None:
        with await frame(backend, "Approvals"):
            await ApprovalsPage(backend).start()

    @ui.page("/sessions/{session_id}", response_timeout=_PAGE_SECONDS)
    async def session(session_id: str) -> None:
        with await frame(backend, "Session"):
            await session_page(backend, session_id)

    async def not_found() -> None:
        ui.status_code(404)
        with await frame(backend, "Not found"):
            empty_state(
                "There is no such page", "The links at the top lead to the console's pages."
            )

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        root=not_found,  # NiceGUI shows this for any path that has no route.
        mount_path=prefix,
        title="ptyrpc",
        favicon=_STATIC / "icon.svg",
        language="en-US",
        dark=None,
        reconnect_timeout=_RECONNECT_SECONDS,
        cache_control_directives="private, max-age=31536000, immutable",
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    return outer
