"""Setting up a confined command's network, in the child that is about to execute it."""

import socket
from collections.abc import Mapping
from typing import NamedTuple

from ptyrpc.linux.network_namespace import bring_loopback_up
from ptyrpc.linux.socket_diag import open_diag
from ptyrpc.sandbox.confinement import Network

# A confined command may not bind a port below 1024, so none of its servers can want this one.
_PROXY_PORT = 1023
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")

# The most sockets that `set_up_network` returns.
NETWORK_SOCKETS = 2


class NetworkSetup(NamedTuple):
    """What the child has made."""

    # The child passes these to its keeper, and the command never has them. One is a sock_diag
    # socket, which stands for the network namespace. The other is the proxy's listener.
    sockets: list[socket.socket]
    # The proxy's port on 127.0.0.1, if there is a proxy.
    proxy_port: int | None
    # These variables go on top of the command's environment.
    env: dict[str, str]


def set_up_network(network: Network, *, own_namespace: bool) -> NetworkSetup:
    """Bring up the loopback of a new network namespace, and make the proxy's listener.

    Call this after `unshare`, while the child still has its capabilities and no Landlock rules.
    Without a namespace of its own, the proxy gets a free port on the machine's loopback.
    """
    sockets = []
    if own_namespace:
        sockets.append(diag := open_diag())
        bring_loopback_up(diag)
    if network != "rules":
        return NetworkSetup(sockets, None, {})
    listener = socket.create_server(
        ("127.0.0.1", _PROXY_PORT if own_namespace else 0), backlog=1024
    )
    port = listener.getsockname()[1]
    # Node ignores the proxy variables unless it is told to use them.
    env = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {"NODE_USE_ENV_PROXY": "1"}
    return NetworkSetup([*sockets, listener], port, env)


def without_proxy_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Drop variables such as ALL_PROXY, no_proxy and npm_config_https_proxy.

    They describe the network outside the sandbox, and may hold a proxy's password. GOPROXY, which
    names a package index, stays.
    """
    return {
        name: value
        for name, value in env.items()
        if not name.lower().endswith(("_proxy", "_noproxy"))
    }
