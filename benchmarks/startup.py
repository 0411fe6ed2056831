"""How long a command takes from start to end, against Python importing gRPC and nothing else."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from benchmarks.figures import Figure, Trial, in_turn, ratio
from benchmarks.rig import rigged

_FLOOR = "import grpc"
_MOST_FOR_LIST = 2.0
_SESSIONS = 5


async def startup(rounds: int, with_peers: bool) -> list[Figure]:
    ptyrpc = str(Path(sys.executable).with_name("ptyrpc"))
    async with rigged() as rig:
        for _ in range(_SESSIONS):
            await rig.spawn("cat")
        env = os.environ | {
            "PTYRPC_ADDRESS": rig.server.address,
            "PTYRPC_OWNER": "bench",
            "PTYRPC_TOKEN": "bench",
        }

        def timed(*argv: str, lines: int | None = None) -> Trial:
            def run() -> float:
                began = perf_counter()
                output = subprocess.check_output(argv, env=env, stdin=subprocess.DEVNULL)
                seconds = perf_counter() - began
                assert lines in (None, output.count(b"\n")), "the output is wrong"
                return seconds

            return lambda: asyncio.to_thread(run)

        trials = {
            _FLOOR: timed(sys.executable, "-c", _FLOOR),
            "ptyrpc list": timed(ptyrpc, "list", lines=_SESSIONS + 1),
            "ptyrpc run true": timed(ptyrpc, "run", "--owner", "run", "true", lines=0),
            "ptyrpc --help": timed(ptyrpc, "--help"),
        }
        times = await in_turn(rounds, trials)
    work = "A command, from start to end"
    return [
        ratio(work, times, "ptyrpc list", _FLOOR, _MOST_FOR_LIST),
        ratio(work, times, "ptyrpc run true", _FLOOR),
        ratio(work, times, "ptyrpc --help", _FLOOR),
    ]
