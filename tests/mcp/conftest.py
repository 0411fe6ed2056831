from contextlib import ExitStack

import pytest

from tests.harness import Server
from tests.mcp.host import Host


@pytest.fixture(scope="session")
def server():
    """These tests share a server of their own, because their host keeps streams open on it."""
    shared = Server()
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture(scope="session")
def host(server, tmp_path_factory):
    """One `ptyrpc mcp` on the shared server. Each test has a conversation of its own in it."""
    shared = Host("--address", server.address, cwd=tmp_path_factory.mktemp("project"))
    yield shared
    assert shared.close() == ""


@pytest.fixture
def agent(host):
    agent = host.agent()
    yield agent
    agent.ask("close_conversation")


@pytest.fixture
def make_host(make_server):
    """Makes hosts for this test alone. They are closed before its servers are."""
    with ExitStack() as stack:

        def make(*args, **options):
            made = Host(*args, **options)
            stack.callback(made.close)
            return made

        yield make
