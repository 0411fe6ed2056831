"""The snapshot of public names, in names.txt. `python -m tests.release.names` adds the new ones.

Every line is a promise, and stays for good. The exception is a line that ends in `required`. It
states a demand on the caller, which a later release may drop but may not add.
"""

import asyncio
import os
import re
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

# This starts processes while gRPC is loaded, which its fork handlers would upset.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import eventually
from tests.release.cache import cached
from tests.release.mcp_host import mcp_client
from tests.release.servers import serving
from tests.release.versions import PROGRAMS, TODAY, released_commit

SNAPSHOT = Path(__file__).with_name("names.txt")
UPDATE_COMMAND = ".venv/bin/python -m tests.release.names"


def read_lines(path):
    return set(path.read_text().splitlines())


def as_text(lines):
    return "".join(f"{line}\n" for line in sorted(lines))


def promises(lines):
    return {line for line in lines if not line.endswith(" required")}


def new_demands(old, new):
    """What `new` requires, and `old` did not, of a command, config table or tool in `old`."""
    added = new - promises(new) - old
    parents = {line: re.sub(r"[ .][^ .]+ required$", "", line) for line in added}
    return {line for line, parent in parents.items() if parent in {*old, "config"}}


def collect(version):
    """Every public name of this version, from its own code and from running servers."""
    lines = set(version.run_program("declared_names.py").splitlines())
    with serving(version, '[metrics]\nlisten = "127.0.0.1:0"') as server:
        lines.update(f"feature {name}" for name in server.api().GetServerInfo().features)
        lines.update(_metric_lines(server))
        lines.update(_tool_lines(asyncio.run(_list_tools(version, server))))
    return lines


def collect_released(release):
    """As `collect`, but kept between test runs, since a release does not change."""
    directory = cached(
        "release/names",
        [released_commit(), Path(__file__), PROGRAMS / "declared_names.py"],
        lambda directory: (directory / "names.txt").write_text(as_text(collect(release))),
    )
    return read_lines(directory / "names.txt")


def _metric_lines(server):
    address = server.logged("serving metrics")[0]["address"]

    def scrape():
        with closing(HTTPConnection(address, timeout=20)) as connection:
            connection.request("GET", "/metrics")
            families = list(
                text_string_to_metric_families(connection.getresponse().read().decode())
            )
        # A metric with labels has no sample until the server has counted its first call.
        return all(family.samples for family in families) and families

    for family in eventually(scrape):
        for sample in family.samples:
            # The Prometheus library adds these by itself, unless a variable turns them off.
            if not sample.name.endswith("_created"):
                yield f"metric {sample.name} {family.type}"
                yield from (f"metric {sample.name} {{{label}}}" for label in sample.labels)


async def _list_tools(version, server):
    async with mcp_client(version, server) as host:
        return (await host.list_tools()).tools


def _tool_lines(tools):
    for tool in tools:
        schema = tool.input_schema
        yield f"mcp {tool.name}"
        yield from (f"mcp {tool.name} {name}" for name in schema.get("properties", ()))
        yield from (f"mcp {tool.name} {name} required" for name in schema.get("required", ()))


if __name__ == "__main__":
    before = read_lines(SNAPSHOT)
    after = promises(before) | collect(TODAY)
    SNAPSHOT.write_text(as_text(after))
    print(as_text(after - before) or "There is no new name.\n", end="")
