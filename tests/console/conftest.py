"""Fixtures for the console's tests, which use Playwright's blocking API.

Most tests need only `api`, `console` and `page`, which share one server, console and browser:

    console.visit(page, f"/sessions/{api.sh('echo hello')}")

A test that needs a config or a restart uses `start_console(serve(config))` and `new_page(console)`.
"""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.console.running import Console, chromium, watch_for_faults

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


# Playwright's blocking API keeps an event loop running in this thread, and no async test can run
# until it stops. So the browser lasts only while a worker runs tests of this package.
@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def shared_console(server):
    running = Console(server)
    yield running
    running.close()


@pytest.fixture
def console(shared_console):
    """The console of the shared server, as the principal `local`."""
    before = len(shared_console.log())
    yield shared_console
    assert shared_console.log()[before:] == ""


@pytest.fixture
def start_console(make_server):
    """Starts a console for this test alone; see `Console` for the arguments.

    It depends on `make_server` so that consoles stop before their servers are removed.
    """
    with ExitStack() as stack:

        def start(*args, **options):
            started = Console(*args, **options)
            stack.callback(started.close)
            return started

        yield start


@pytest.fixture
def new_page(browser, start_console):
    """Opens a blank page in a new browser profile, which is signed in to `console` if one is given.

    `options` are those of Playwright's `new_context`, such as `viewport` and `color_scheme`.
    """
    opened = []

    def open_page(console=None, **options):
        context = browser.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        opened.append((context, watch_for_faults(context)))
        page = context.new_page()
        if console:
            console.sign_in(page)
        return page

    yield open_page
    for context, _ in opened:
        context.close()
    assert [fault for _, faults in opened for fault in faults] == []


@pytest.fixture
def page(console, new_page):
    """A blank page that is signed in to the shared console."""
    return new_page(console)
