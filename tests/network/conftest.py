from contextlib import ExitStack

import pytest

from tests.network.origin import serving
from tests.network.support import StubbedServer


@pytest.fixture(scope="session")
def server():
    """This takes the place of the shared server, so `api` is a client of it."""
    shared = StubbedServer()
    try:
        yield shared.start()
        assert not [line for line in shared.resolver_log() if line.startswith("stopped")]
    finally:
        shared.close()


@pytest.fixture
def serve():
    """Starts servers with the stub resolver, for this test alone."""
    with ExitStack() as stack:

        def start(*args, **options):
            made = StubbedServer(*args, **options)
            stack.callback(made.close)
            return made.start()

        yield start


@pytest.fixture
def origin(tmp_path):
    with serving(tmp_path) as started:
        yield started
