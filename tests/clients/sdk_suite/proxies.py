"""Which addresses are reached through the HTTP proxy that the environment names."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.clients.driving import fails
from tests.clients.sdk_suite.fixtures import Fixtures


class Proxies(Fixtures):
    @pytest.fixture
    def http_proxy(self):
        """A proxy that refuses every tunnel. It has their `targets`, and its own `variables`."""

        class Refuser(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                proxy.targets.add(self.path)
                self.send_error(403)

        with HTTPServer(("127.0.0.1", 0), Refuser) as proxy:
            url = f"http://127.0.0.1:{proxy.server_port}"
            lower = {"https_proxy": url, "http_proxy": url, "grpc_proxy": "", "no_proxy": ""}
            proxy.variables = lower | {name.upper(): value for name, value in lower.items()}
            proxy.targets = set()
            threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
            yield proxy
            proxy.shutdown()

    def test_case_38_a_local_server_is_reached_directly(
        self, server, proxy_to, http_proxy, connect
    ):
        port = proxy_to({"": server}).address.rpartition(":")[2]
        hosts = "127.0.0.1", "LocalHost", "[::ffff:127.0.0.1]", "dns:///127.0.0.1"
        for address in (server.address, *(f"{host}:{port}" for host in hosts)):
            sdk = connect(address, http_proxy.variables, retryMs=0)
            assert sdk.GetServerInfo().principal == "local"
        assert http_proxy.targets == set()

    def test_a_remote_server_is_reached_through_the_proxy(self, http_proxy, connect):
        with fails("UNAVAILABLE"):
            connect("localhost.invalid:7777", http_proxy.variables, retryMs=0).GetServerInfo()
        assert http_proxy.targets == {"localhost.invalid:7777"}
