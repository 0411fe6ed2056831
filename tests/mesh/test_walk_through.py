"""The two-node walk-through in docs/deployment.md, run with the commands that the page gives."""

import os
import re
import subprocess
from pathlib import Path

from tests.harness import PTYRPC, ROOT, eventually, need
from tests.mesh.envoy import HOST, free_ports, replace_once

SETTINGS = "host=127.0.0.1 proxy_port=8080 port0=7770 port1=7771"


def walk_through():
    """The page's commands, with only the first line changed, to use ports that are free."""
    page = (ROOT / "docs/deployment.md").read_text()
    section = page.partition("\n## Two nodes on one machine\n")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    settings = {"host": HOST, **free_ports(["proxy_port", "port0", "port1"])}
    ours = " ".join(f"{name}={value}" for name, value in settings.items())
    return replace_once(script, SETTINGS, ours)


def test_two_nodes_behind_envoy(make_server):
    # This server is never started. It lends its home, by which the harness finds stray processes.
    machine = make_server()
    tools = [Path(PTYRPC[0]).parent, Path(need("envoy")).parent]
    env = {
        "HOME": str(machine.home),
        "TMPDIR": str(machine.project),
        "PATH": ":".join([*map(str, tools), os.environ["PATH"]]),
    }
    output = subprocess.check_output(
        ["bash", "-ec", walk_through()],
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        text=True,
        timeout=100,
    )

    ids, *greetings = output.splitlines()
    assert re.fullmatch(r"pty_\w+\.ptyrpc-0 pty_\w+\.ptyrpc-1", ids)
    assert greetings == [
        "hello from the first node",
        "hello from the second node",
        "hello from either node",
    ]
    eventually(lambda: not machine.processes())
    assert list(machine.project.iterdir()) == []
