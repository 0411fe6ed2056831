import os
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import settings

# Tests start processes while gRPC is loaded, which its fork handlers would upset.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "NONE"
pytest.register_assert_rewrite("tests.harness", "tests.mesh.envoy")

from tests.harness import Server  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """A server with the default config, which tests share under owners of their own."""
    shared = Server(env={"API_KEY": "the server's secret"})
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def api(server):
    client = server.api(owner=f"test-{uuid.uuid4().hex[:8]}")
    yield client
    client.CloseOwner()
    client.channel.close()


@pytest.fixture
def make_server():
    """Makes servers for this test alone, not yet started; see `Server` for the arguments."""
    with ExitStack() as stack:

        def make(*args, **options):
            made = Server(*args, **options)
            stack.callback(made.close)
            return made

        yield make


@pytest.fixture
def serve(make_server):
    return lambda *args, **options: make_server(*args, **options).start()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nCI allows no skipped test", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
