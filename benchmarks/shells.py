"""Benchmarks of commands in a shell session, compared with spawning the same commands."""

import itertools
import shutil
from functools import partial
from time import perf_counter

from benchmarks.figures import Figure, in_turn, median_of, ratio
from benchmarks.rig import Rig, coloured_log, rigged
from ptyrpc.v1 import wait_pb2
from tests.harness import ROOT

_SHELLS = ("bash", "zsh")
_request_ids = (f"run-{number}" for number in itertools.count())


async def shells(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()
    async with rigged() as rig:
        sessions = {f"Run in {name}": await _open(rig, name) for name in _SHELLS}
        quick = {name: partial(_run, rig, shell, "true") for name, shell in sessions.items()}
        quick["spawned"] = rig.spawn_to_exit
        short = await in_turn(rounds, {name: median_of(40, run) for name, run in quick.items()})
        floods = {
            name: partial(_run, rig, shell, f"cat {path}") for name, shell in sessions.items()
        }
        long = await in_turn(rounds, floods | {"spawned": partial(_spawn, rig, "cat", path)})
    return [
        *(ratio("`true` to its exit code", short, name, "spawned", must=1) for name in sessions),
        *(ratio("64 MiB to a rendered wait", long, name, "spawned", must=1.1) for name in sessions),
    ]


async def _open(rig: Rig, name: str) -> str:
    command = shutil.which(name, path=ROOT / ".tools/bin") or name
    reply = await rig.call(
        "Spawn", "shells", command=command, shell=True, description="a benchmark"
    )
    return reply.session.id


async def _run(rig: Rig, session_id: str, script: str) -> float:
    began = perf_counter()
    reply = await rig.call(
        "Run", "shells", id=session_id, script=script, request_id=next(_request_ids)
    )
    seconds = perf_counter() - began
    assert (reply.result.reason, reply.result.command.exit_code) == (
        wait_pb2.REASON_COMMAND_DONE,
        0,
    )
    return seconds


async def _spawn(rig: Rig, command: str, *args: str) -> float:
    began = perf_counter()
    reply = await rig.call(
        "Spawn", command=command, args=args, description="a benchmark", wait={"rendered": True}
    )
    seconds = perf_counter() - began
    assert (reply.result.reason, reply.result.session.exit.code) == (wait_pb2.REASON_EXIT, 0)
    await rig.call("Kill", id=reply.session.id, cleanup=True)
    return seconds
