"""What `rendered` adds to a wait: almost nothing on plain output, and a bounded time otherwise."""

import sys
from functools import partial
from time import perf_counter
from typing import Any

from benchmarks.figures import Figure, in_turn, median_of, ratio
from benchmarks.rig import Rig, coloured_log, rigged
from ptyrpc.v1.wait_pb2 import REASON_EXIT, REASON_MATCH

_DISPLAY = r"'\x1b[3A'.join(f'a {n:40}\nb {n:40}\nc {n:40}\n' for n in range(%d))"
# Each of these Python expressions is printed, and then the line "done".
COSTLY = {
    "200 frames of a display": _DISPLAY % 200,
    "60 MB of lines, then a display": rf"('x' * 58 + '\n') * 1_000_000 + {_DISPLAY % 200}",
    "60 MB of redraws": _DISPLAY % 440_000,
    "20,000 repeats of 65,535 characters": r"'a' + '\x1b[65535b' * 20_000 + '\n'",
}


async def rendered(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()
    figures = []
    async with rigged() as rig:
        shell = await rig.spawn("bash", "--norc", "-i", owner="shell")
        await rig.call("Wait", "shell", id=shell, wait={"input_wanted": True})
        ended = await rig.spawn("cat", path)
        await rig.call("Wait", id=ended)

        async def exchange(rendered: bool) -> float:
            wait = {"pattern": "^42$", "rendered": rendered}
            began = perf_counter()
            reply = await rig.call("Write", "shell", id=shell, text="echo $((6*7))\r", wait=wait)
            seconds = perf_counter() - began
            assert reply.result.reason == REASON_MATCH
            assert reply.result.text.endswith("\n42\n")
            await rig.call("Wait", "shell", id=shell, wait={"input_wanted": True})
            return seconds

        async def stored(rendered: bool) -> float:
            return (await _time_to_exit(rig, ended, rendered))[0]

        async def live(rendered: bool) -> float:
            session_id = await rig.spawn("cat", path)
            seconds, _ = await _time_to_exit(rig, session_id, rendered)
            await rig.call("Kill", id=session_id, cleanup=True)
            return seconds

        for work, trial, count in (
            ("Write a command to bash, and wait", exchange, 100),
            ("Wait on 64 MiB as it is printed", live, 1),
            ("Wait on 64 MiB that is stored", stored, 50),
        ):
            trials = {
                "clean text": median_of(count, partial(trial, False)),
                "rendered": median_of(count, partial(trial, True)),
            }
            figures.append(
                ratio(work, await in_turn(rounds, trials), "rendered", "clean text", 1.2)
            )

        for work, expression in COSTLY.items():
            session_id = await rig.spawn(sys.executable, "-c", f"print({expression} + 'done')")
            await rig.call("Wait", id=session_id, wait={"max_text_bytes": 1})
            samples = []
            for _ in range(min(rounds, 5)):
                seconds, result = await _time_to_exit(rig, session_id, True)
                assert result.text.endswith("done\n")
                samples.append(1000 * seconds)
            await rig.call("Kill", id=session_id, cleanup=True)
            figures.append(Figure(f"Render {work}", "ptyrpc", samples, "ms"))
    return figures


async def _time_to_exit(rig: Rig, session_id: str, rendered: bool) -> tuple[float, Any]:
    began = perf_counter()
    reply = await rig.call("Wait", id=session_id, wait={"rendered": rendered})
    assert reply.result.reason == REASON_EXIT
    return perf_counter() - began, reply.result
