from contextlib import ExitStack

import pytest

from tests.clients.driving import Driver
from tests.clients.lossy_proxy import LossyProxy
from tests.harness import eventually


class Fixtures:
    @pytest.fixture
    def cleanups(self, make_server):
        """An ExitStack. It depends on `make_server`, so that it closes before the servers do."""
        with ExitStack() as stack:
            yield stack

    @pytest.fixture
    def connect(self, driver, cleanups):
        def connect(address="", env=None, **options):
            client = Driver(driver, {"address": address, **options}, env or {})
            cleanups.callback(client.close)
            return client

        return connect

    @pytest.fixture
    def proxy_to(self, cleanups):
        def proxy_to(servers):
            proxy = LossyProxy(servers)
            cleanups.callback(proxy.close)
            return proxy

        return proxy_to

    @pytest.fixture
    def sdk(self, server, api, connect):
        """A client of the shared server, under the same owner as `api`."""
        return connect(server.address, owner=api.owner)


def output_until(watch, ending):
    data = b""
    while not data.endswith(ending):
        data += next(watch).output.data
    return data


def await_streams(api, count):
    """Return once the server has this many watches and waits open."""
    eventually(lambda: api.GetServerInfo().usage.streams == count)
