"""Benchmarks of scale: 1,000 sessions, ten times the output, and an echo on a busy server."""

import asyncio
import statistics
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.figures import Figure, in_turn, median_of, ratio
from benchmarks.rig import MIB, Rig, coloured_log, empty_calls, kilobytes, rigged
from benchmarks.speed import SEARCHES
from ptyrpc.v1 import session_pb2

_IDLE_SECONDS = 30  # Long enough for each watcher to get two heartbeats.


async def _populate(rig: Rig, count: int) -> list[Any]:
    watches = []
    for owner in map(str, range(count)):
        watches.append(rig.call("Watch", owner, id=await rig.spawn("cat", owner=owner)))
        await watches[-1].initial_metadata()
    return watches


def _cpu_seconds(pids: list[int]) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


async def thousand(rounds: int, with_peers: bool) -> list[Figure]:
    async with rigged() as few, rigged() as many:
        watches = await _populate(few, 10) + await _populate(many, 1000)
        await many.spawn_to_exit()  # An ended session gives retention some work as well.
        pids = many.own_processes()
        before = _cpu_seconds(pids)
        await asyncio.sleep(_IDLE_SECONDS)
        idle = 100 * (_cpu_seconds(pids) - before) / _IDLE_SECONDS
        figures = [Figure("1,000 watched sessions: idle", "ptyrpc", [idle], "% of a core", must=2)]

        for work, count, with_few, with_many in (
            ("spawn", 40, few.spawn_to_exit, many.spawn_to_exit),
            ("echo", 200, await few.echoing(), await many.echoing()),
        ):
            trials = {"at 10": median_of(count, with_few), "ptyrpc": median_of(count, with_many)}
            times = await in_turn(rounds, trials)
            figures.append(ratio(f"1,000 watched sessions: {work}", times, "ptyrpc", "at 10", 1.5))

        for watch in watches:
            watch.cancel()
        restarts = []
        for _ in range(3):
            await many.channel.close()
            began = perf_counter()
            many.server.restart()
            many.connect()
            running = [session_pb2.STATUS_RUNNING]
            listed = await many.call("List", all_owners=True, statuses=running, page_size=1000)
            assert len(listed.sessions) == 1000
            await asyncio.gather(
                *(many.call("Signal", s.owner, id=s.id, signal="CONT") for s in listed.sessions)
            )
            restarts.append(perf_counter() - began)
    work = "1,000 sessions: crash to each one answering"
    return [*figures, Figure(work, "ptyrpc", restarts, "s", must=5)]


async def tenfold(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()
    figures = []
    for work, script in (
        ("log", f"for n in $(seq $0); do cat {path}; done"),
        ("line", f"head -c $(($0 * {64 * MIB})) /dev/zero | tr '\\0' a"),
    ):
        times: dict[str, list[float]] = {"a tenth, times ten": [], "ptyrpc": []}
        peaks: dict[str, list[float]] = {name: [] for name in times}
        for _ in range(3):
            for name, size in zip(times, (1, 10), strict=True):
                seconds, peak = await _stream_and_read(f"{script}; exec cat", size)
                times[name].append(seconds * 10 / size)
                peaks[name].append(peak)
        work = f"640 MiB as one {work}"
        figures.append(ratio(f"{work}: time", times, "ptyrpc", "a tenth, times ten", must=1))
        small, large = peaks.values()
        detail = f"{statistics.median(large):.0f} MB; a tenth {statistics.median(small):.0f} MB"
        growth = [after / before for before, after in zip(small, large, strict=True)]
        figures.append(Figure(f"{work}: peak memory", "ptyrpc", growth, must=1.1, detail=detail))
    return figures


async def _stream_and_read(script: str, size: int) -> tuple[float, float]:
    """The time to stream and then read a command's output, and our processes' peak megabytes."""
    async with rigged() as rig:
        await rig.spawn_to_exit()
        began, position = perf_counter(), 0
        session_id = await rig.spawn("sh", "-c", script, str(size))
        watch = rig.call("Watch", id=session_id)
        waiting = rig.call(
            "Wait", id=session_id, wait={"input_wanted": True, "timeout": {"seconds": 300}}
        )

        async def receive() -> None:
            nonlocal position
            async for event in watch:
                assert not event.HasField("gap"), "output is missing"
                position += len(event.output.data)

        receiving = asyncio.create_task(receive())
        total = (await waiting).result.session.total_bytes
        await rig.call("Read", id=session_id, tail=True)
        peak = sum(kilobytes(pid, "status", "VmHWM") for pid in rig.own_processes())
        await rig.call("Kill", id=session_id)
        await receiving
        assert position == total >= size * 64 * MIB, "output is missing"
        return perf_counter() - began, peak * 1024 / 1e6


async def busy(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()
    async with rigged() as rig, empty_calls() as empty:
        searched, _, _ = await rig.stream("cat", path)
        echo = await rig.echoing()

        async def search(pattern: str) -> None:
            while True:
                await rig.call("Read", id=searched, pattern=pattern)

        async def watch(session_id: str) -> None:
            async for _ in rig.call("Watch", id=session_id):
                pass

        async def under_load() -> float:
            flooding = await rig.spawn("sh", "-c", f"for n in $(seq 100); do cat {path}; done")
            load = [
                asyncio.create_task(work) for work in (watch(flooding), *map(search, SEARCHES[1:]))
            ]
            times = [await echo() for _ in range(500)]
            assert not any(task.done() for task in load), "the load ended early"
            for task in load:
                task.cancel()
            await rig.call("Kill", id=flooding, cleanup=True)
            return statistics.quantiles(times, n=100)[98]

        times = await in_turn(
            min(rounds, 7), {"empty call": median_of(200, empty), "ptyrpc": under_load}
        )
    work = "Echo beside a flood and 4 searches, 99th percentile"
    return [ratio(work, times, "ptyrpc", "empty call", must=25)]
