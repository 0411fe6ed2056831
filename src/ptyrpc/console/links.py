"""Handing out sign-in links: on standard output, and to the user's browser."""

import asyncio
import os
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ptyrpc.console.credentials import Credentials
from ptyrpc.console.guard_pages import forwarding_html
from ptyrpc.console.listener import Listener

_BROWSER_START_SECONDS = 120


class Links:
    def __init__(self, listener: Listener, credentials: Credentials) -> None:
        self._listener = listener
        self._credentials = credentials

    def announce(self) -> None:
        """Print the first link, and from now on another for each Enter or SIGUSR1."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, self._print_link)
        self._print_link()
        if os.isatty(0):
            _in_thread(lambda: _on_enter(lambda: loop.call_soon_threadsafe(self._print_link)))
            print("A link works once. Press Enter for another, or Ctrl-C to stop.", flush=True)
        else:
            print(f"A link works once. For another, run: kill -USR1 {os.getpid()}", flush=True)
        if "SSH_CONNECTION" in os.environ and self._listener.is_loopback:
            port, host = self._listener.port, self._listener.link_host
            tunnel = f"ssh -L {host}:{port}:{host}:{port} HOST"
            print(f"To open it on your own machine, first run there: {tunnel}", flush=True)

    async def open_in_browser(self) -> None:
        """Sign the default browser in with a token of its own, if this machine has a desktop.

        Every user can read a process's arguments. So the browser is given the path of a private
        file, and the link is in that file.
        """
        desktop = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
        if sys.platform == "linux" and not any(map(os.environ.get, desktop)):
            return  # `webbrowser` would start a text browser, which cannot show the console.
        token = self._credentials.new_token()
        try:
            with tempfile.TemporaryDirectory(prefix="ptyrpc-console-") as directory:
                page = Path(directory, "open.html")
                page.write_text(forwarding_html(self._link(token)))
                _in_thread(lambda: webbrowser.open(page.as_uri()))
                await asyncio.sleep(_BROWSER_START_SECONDS)
        finally:
            self._credentials.redeem(token)

    def _link(self, token: str) -> str:
        return f"{self._listener.origin}/?token={token}"

    def _print_link(self) -> None:
        with suppress(BrokenPipeError):
            print(f"Open the console at {self._link(self._credentials.new_token())}", flush=True)


def _in_thread(work: Callable[[], object]) -> None:
    """Run work that may block for ever, without letting it hold up the exit."""
    threading.Thread(target=work, daemon=True).start()


def _on_enter(callback: Callable[[], object]) -> None:
    # A background job that reads its terminal is stopped by SIGTTIN. With that signal blocked, the
    # read fails instead, and it works again once the job is in the foreground.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    while True:
        try:
            if not os.read(0, 1024):
                return
            callback()
        except OSError:
            time.sleep(1)
