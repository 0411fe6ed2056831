"""Counts the tool calls and the bytes of results that an agent needs for a fixed set of tasks.

The baseline of a task is every byte that its terminals printed in the same run, which is what an
agent would read if it were given the raw output. Nothing here is timed.
"""

import asyncio
import json
import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.agent_tasks import TASKS, Task
from benchmarks.figures import Figure
from benchmarks.rig import SCRATCH, rigged
from tests.harness import Server
from tests.mcp.host import Agent, Host

# The counts hardly vary, so a few rounds are enough.
_MOST_ROUNDS = 3
_ENVIRONMENT = {"PTYRPC_TOKEN": "bench"}


class Cost(NamedTuple):
    calls: int
    result_bytes: int
    printed_bytes: int


class CountingAgent(Agent):
    """An agent that keeps the result of each of its calls."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.results: list[str] = []

    def result(self, request_id: int, fails: bool = False) -> str:
        self.results.append(super().result(request_id, fails))
        return self.results[-1]


async def agent(rounds: int, with_peers: bool) -> list[Figure]:
    async with rigged() as rig:
        return await asyncio.to_thread(_measure, rig.server, min(rounds, _MOST_ROUNDS))


def _measure(server: Server, rounds: int) -> list[Figure]:
    costs = {name: [_cost_of(task, server) for _ in range(rounds)] for name, task in TASKS.items()}
    costs["all of the tasks"] = [
        Cost(*map(sum, zip(*one_round, strict=True)))
        for one_round in zip(*costs.values(), strict=True)
    ]
    return [*(_figure(name, each) for name, each in costs.items()), _tool_list(server)]


def _cost_of(task: Task, server: Server) -> Cost:
    """Do a task in an empty project, through a `ptyrpc mcp` that has given no hints yet."""
    project = Path(tempfile.mkdtemp(prefix="", dir=SCRATCH.name))
    owner = f"agent-{project.name}"
    flags = ("--address", server.address, "--owner", owner)
    api = server.api(owner, token="bench")
    with closing(Host(*flags, env=_ENVIRONMENT, cwd=project)) as host:
        task(counting := CountingAgent(host), project)
        printed = sum(session.total_bytes for session in api.List().sessions)
    api.CloseOwner()
    return Cost(len(counting.results), len("".join(counting.results).encode()), printed)


def _figure(task: str, costs: list[Cost]) -> Figure:
    calls, results, printed = map(statistics.median_low, zip(*costs, strict=True))
    return Figure(
        f"An agent's work: {task}",
        "results, as a share of raw output",
        [100 * cost.result_bytes / cost.printed_bytes for cost in costs],
        unit="%",
        detail=f"{calls} call{'s' * (calls > 1)}, {results:,} bytes; raw output {printed:,} bytes",
    )


def _tool_list(server: Server) -> Figure:
    with closing(Host("--address", server.address, env=_ENVIRONMENT)) as host:
        tools = host.request("tools/list")["tools"]
    size = len(json.dumps(tools, separators=(",", ":")).encode())
    detail = f"{len(tools)} tools, {size:,} bytes of JSON"
    return Figure("The list of tools", "`ptyrpc mcp`", [size / 1000], unit="kB", detail=detail)
