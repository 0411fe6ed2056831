"""Runs the real `ptyrpc console`, and the browser that looks at it."""

import http.client
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.harness import PTYRPC, need


class Console:
    """`ptyrpc console` for a `Server`. `token` is a principal's bearer token."""

    def __init__(self, server, *args, token=None, env=None, open_browser=False):
        self.server = server
        self.directory = server.root / f"console-{os.urandom(4).hex()}"
        self.directory.mkdir()
        self._log_file = self.directory.with_suffix(".log")
        # NiceGUI behaves differently where it finds pytest's variables.
        ours = ("PTYRPC_", "PYTEST_", "SSH_")
        variables = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        variables |= {"PTYRPC_ADDRESS": server.address, **(env or {})}
        variables |= {"PTYRPC_TOKEN": token} if token else {}
        with self._log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*PTYRPC, "console", *([] if open_browser else ["--no-open"]), *args],
                cwd=self.directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.first_link = self._read_link()
        self.origin = self.first_link.partition("/?")[0]
        self.home = None  # The address of the first page, once a browser has signed in.

    def new_link(self):
        self.process.send_signal(signal.SIGUSR1)
        return self._read_link()

    def _read_link(self):
        for line in self.process.stdout:
            if link := re.search(r"http://\S+", line):
                return link[0]
        raise AssertionError(f"the console printed no link: {self.log()}")

    def sign_in(self, page):
        """Sign a page's browser in, without loading a page."""
        response = page.request.get(self.new_link(), max_redirects=0)
        self.home = self.origin + response.headers["location"]

    def url(self, path="/"):
        """The full address of a path such as "/asks", which is under the secret prefix."""
        return self.home + path.removeprefix("/")

    def visit(self, page, path="/"):
        """Open a path, and wait until the page is connected and so reacts to clicks."""
        page.goto(self.url(path))
        wait_until_live(page)
        return page

    def log(self):
        """All that the console has written to stderr."""
        return self._log_file.read_text()

    def stop(self, signum=signal.SIGTERM):
        self.process.send_signal(signum)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def close(self):
        assert self.stop() == 0, self.log()
        assert "Traceback" not in self.log(), self.log()
        assert list(self.directory.iterdir()) == []


def fetch(url, headers=None, method="GET"):
    """Send a request with exactly these headers, which a browser would not let a test choose."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
    try:
        connection.request(method, url.removeprefix(f"http://{parts.netloc}"), None, headers or {})
        response = connection.getresponse()
        response.text = "" if response.status == 101 else response.read().decode()
        return response
    finally:
        connection.close()


def wait_until_live(page):
    page.wait_for_function("window.did_handshake === true")


@contextmanager
def chromium():
    """The system's Chromium. Playwright's own browsers are never downloaded."""
    program = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


def watch_for_faults(context):
    """Return a list that collects a browser context's script errors and requests to other hosts."""
    faults = []

    def check_request(request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and url.hostname not in (
            "127.0.0.1",
            "localhost",
            "::1",
        ):
            faults.append(f"a request to {request.url}")

    def check_message(message):
        # The policy stops a request to another host before it is made, and reports it like this.
        if "Content Security Policy" in message.text and "frame-ancestors" not in message.text:
            faults.append(message.text)

    context.on("weberror", lambda error: faults.append(f"{error.error}\n{error.error.stack}"))
    context.on("request", check_request)
    context.on("console", check_message)
    return faults
