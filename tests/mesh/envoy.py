"""A real Envoy on loopback, running the shipped config in front of real servers."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import grpc

from tests.harness import ROOT, Api, Server, eventually, need

DEPLOY = ROOT / "deploy"
NODES = ("ptyrpc-0", "ptyrpc-1", "ptyrpc-2")

# Each test process has its own loopback address, made from its pid. So no other process can take
# the port of a node while that node is stopped.
HOST = socket.inet_ntoa((127 << 24 | 1 << 23 | os.getpid()).to_bytes(4))


def http_get(address, path):
    with closing(HTTPConnection(address, timeout=20)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200, response.reason
        return response.read().decode()


def replace_once(text, old, new):
    assert text.count(old) == 1, f"expected one {old!r}"
    return text.replace(old, new)


def shipped_config(ports):
    """The shipped Envoy config, with only its addresses changed."""
    text = (DEPLOY / "envoy/envoy.yaml").read_text()
    text = replace_once(text, "127.0.0.1, port_value: 9901", f"{HOST}, port_value: 0")
    text = replace_once(text, "0.0.0.0, port_value: 8080", f"{HOST}, port_value: {ports['envoy']}")
    for node in NODES:
        shipped = f"{node}.ptyrpc-nodes, port_value: 7777"
        text = replace_once(text, shipped, f"{HOST}, port_value: {ports[node]}")
    return text


def free_ports(names):
    with ExitStack() as stack:
        held = {name: stack.enter_context(socket.create_server((HOST, 0))) for name in names}
        return {name: listener.getsockname()[1] for name, listener in held.items()}


class Mesh(ExitStack):
    """Envoy and the three nodes that its config lists, none of them started yet."""

    def __init__(self, directory, node_config=""):
        super().__init__()
        self._program = need("envoy")
        self._directory = directory
        ports = free_ports(["envoy", *NODES])
        self.address = f"{HOST}:{ports['envoy']}"
        self.config = shipped_config(ports)
        self.nodes = {}
        for name in NODES:
            args = ["--node", name, "--insecure"]
            self.nodes[name] = Server(node_config, listen=f"{HOST}:{ports[name]}", args=args)
            self.callback(self.nodes[name].close)

    def start(self, *names, env=None):
        for name in names:
            self.nodes[name].start()
        config, admin, log = (self._directory / name for name in ("envoy.yaml", "admin", "log"))
        config.write_text(self.config)
        options = ["--concurrency", "1", "--disable-hot-restart", "--admin-address-path", admin]
        with log.open("w") as output:
            envoy = subprocess.Popen(
                [self._program, "--config-path", config, *options],
                env=env or {},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.callback(envoy.wait)
        self.callback(envoy.kill)
        eventually(lambda: envoy.poll() is not None or "starting workers" in log.read_text())
        assert envoy.poll() is None, log.read_text()
        self._admin = admin.read_text()
        self.until_ready(*names)
        return self

    def until_ready(self, *names):
        """Wait until these nodes, and no others, are the ones that Envoy gives new owners to."""
        eventually(lambda: self._ready() == {self.nodes[name].address for name in names})

    def _ready(self):
        clusters = json.loads(http_get(self._admin, "/clusters?format=json"))["cluster_statuses"]
        (ready,) = (cluster for cluster in clusters if cluster["name"] == "ready")
        return {
            "{address}:{port_value}".format_map(host["address"]["socket_address"])
            for host in ready.get("host_statuses", ())
            if not host["health_status"].get("failed_active_health_check")
        }

    def stat(self, name):
        lines = http_get(self._admin, "/stats").splitlines()
        return int(dict(line.split(": ", 1) for line in lines)[name])

    def channel(self, credentials=None, options=()):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
        if credentials:
            return self.enter_context(grpc.secure_channel(self.address, credentials, options))
        return self.enter_context(grpc.insecure_channel(self.address, options))

    def api(self, owner=None, node=None, token=None):
        metadata = [] if node is None else [("ptyrpc-node", node)]
        return Api(self.channel(), owner, token, metadata)
