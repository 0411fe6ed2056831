"""A config, and ways to use the network from inside a sandbox."""

import os
import socket
import sys
from pathlib import Path

from tests.harness import Server, eventually, need

# A sandbox has a temporary directory of its own, which may hide a virtualenv.
PYTHON = os.path.realpath(sys.executable)
# Add a port to this command. It prints nothing.
WEB_SERVER = f"{PYTHON} -S -m http.server -b 127.0.0.1 2>/dev/null >&2"

CONFIG = """
[limits]
sessions_per_owner = 20

[permissions]
rules = [
  { action = "spawn", resource = "*", effect = "allow" },
  { action = "input", resource = "*", effect = "allow" },
  { action = "network", resource = "*.test:*", effect = "allow" },
  { action = "network", resource = "127.*", effect = "allow" },
  { action = "network", resource = "origin.test:*", effect = "allow" },
  { action = "network", resource = "two.test:*", effect = "allow" },
  { action = "network", resource = "rebinding.test:*", effect = "allow" },
  { action = "network", resource = "asked.test:*", effect = "ask" },
  { action = "network", resource = "denied.test:*", effect = "deny" },
]
"""
# This config lets a session reach whatever listens on the server's loopback.
LOOPBACK_CONFIG = CONFIG.replace('"127.*"', '"127.0.0.1:*"')

# This sends its argument to the proxy, and prints the answer. `{N}` stands for N letters.
_RAW_CLIENT = r"""
import os, re, socket, sys
request = re.sub(r"\{(\d+)\}", lambda count: "x" * int(count[1]), sys.argv[1])
proxy = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]))
proxy.sendall(request.encode())
proxy.shutdown(socket.SHUT_WR)
sys.stdout.buffer.write(proxy.makefile("rb").read())
"""


class StubbedServer(Server):
    """A server that has the stub resolver, and none of this machine's proxy settings."""

    def __init__(self, config=CONFIG, env=(), **options):
        super().__init__(config, **options)
        self.env = {k: v for k, v in self.env.items() if not k.lower().endswith("_proxy")}
        self.env |= {"PYTHONPATH": str(Path(__file__).with_name("stub_resolver")), **dict(env)}

    def resolver_log(self):
        log = self.home / "resolver.log"
        return log.read_text().splitlines() if log.exists() else []

    def decisions(self, session_id):
        """The audit log's entries on a session's connections."""
        return [
            (entry["resources"][0], entry["decision"], entry["by"])
            for entry in self.audit()
            if entry.get("action") == "network" and entry.get("session") == session_id
        ]


def start(api, script, sandbox="workspace", **fields):
    need("curl")
    return api.sh(script, sandbox=sandbox, mode="MODE_PIPES", **fields)


def run(api, script, sandbox="workspace", **fields):
    """Run a script in a sandbox, with one call. Return the result of the wait for its end."""
    need("curl")
    result = api.Spawn(
        command="sh",
        args=["-c", script],
        description="a test",
        sandbox=sandbox,
        mode="MODE_PIPES",
        wait={"timeout": {"seconds": 90}},
        **fields,
    ).result
    assert result.session.HasField("exit"), result
    return result


def send_raw(api, request):
    session_id = api.spawn(
        PYTHON, "-S", "-c", _RAW_CLIENT, request, sandbox="workspace", mode="MODE_PIPES"
    )
    return api.output(session_id)[0].decode()


def the_ask(api):
    (ask,) = eventually(lambda: [ask for ask in api.ListAsks().asks if ask.owner == api.owner])
    return ask


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
