"""The server's memory while one principal is at the limit of every default quota at once."""

import asyncio
import sys
from contextlib import AsyncExitStack
from itertools import cycle, islice
from typing import Any

import grpc

from benchmarks.figures import Figure
from benchmarks.rig import MIB, Rig, coloured_log, kilobytes
from ptyrpc.access.principals import hash_token
from ptyrpc.v1 import pty_service_pb2 as pb
from ptyrpc.v1.pty_service_pb2_grpc import PtyServiceStub
from ptyrpc.v1.wait_pb2 import REASON_INPUT_WANTED, REASON_WAIT_EXPIRED
from tests.harness import Server

_CONFIG = f'[[principals]]\nname = "bench"\ntoken_sha256 = "{hash_token("bench")}"'
_MOST_MIB = 300
# The share of the principal's streams that goes to watchers. Waits get the rest.
_MIXES = {"watchers": 1.0, "watchers and waits": 0.5, "waits": 0.0}
_LOAD_SECONDS = 10
_CONNECTIONS = 16
# Screens and pages have no quota, so this many of each are requested at a time.
_CALLS_AT_ONCE = 32

# An unfinished line that starts with CR may still be overwritten, so none of it is final.
_LONG_LINE = "import sys; print('\\r' + sys.argv[1] * int(sys.argv[2]), end=''); input()"
_COLOURED_SCREEN = "print('\\033[31mx\\033[32my' * 499_999, end=''); input()"


async def quotas(rounds: int, with_peers: bool) -> list[Figure]:
    figures = []
    for mix, share in _MIXES.items():
        for size, output in ((1, ""), (10, ", ten times the output")):
            idle, peak = await _idle_and_peak(share, size)
            work = f"Every quota at its limit, with {mix}{output}: memory over idle"
            detail = f"{peak:.0f} MiB; idle {idle:.0f} MiB"
            figures.append(Figure(work, "ptyrpc", [peak - idle], "MiB", _MOST_MIB, detail))
    return figures


async def _idle_and_peak(watchers_share: float, size: int) -> tuple[float, float]:
    """Return a new server's resident MiB when it is idle, and the most that it has under load."""
    async with AsyncExitStack() as stack:
        stack.callback((server := Server(_CONFIG)).close)
        rig = Rig(server.start())
        stack.push_async_callback(rig.channel.close)
        await rig.spawn_to_exit()
        idle = kilobytes(server.process.pid, "status", "VmRSS")
        load = _Load(rig, (await rig.call("GetServerInfo")).limits)
        await load.fill_sessions(size)
        await load.stall_watchers(stack, int(load.limits.streams_per_principal * watchers_share))
        await load.run()
        return idle / 1024, kilobytes(server.process.pid, "status", "VmHWM") / 1024


class _Load:
    """Sessions with the costliest kinds of output, and the calls that read them."""

    def __init__(self, rig: Rig, limits: pb.Limits) -> None:
        self._rig, self.limits = rig, limits
        self._owners: dict[str, str] = {}
        self._watches: list[Any] = []

    async def fill_sessions(self, size: int) -> None:
        """Start as many sessions as may run, and wait until each has printed everything."""
        script = f"for n in $(seq {size}); do cat {coloured_log()[0]}; done; read x"
        self._log = await self._start("sh", "-c", script)
        self._screens = [
            await self._start(sys.executable, "-c", _COLOURED_SCREEN, rows=1000, columns=1000)
            for _ in range(4)
        ]
        room = self.limits.running_per_principal - len(self._owners)
        self._lines = [
            await self._start(sys.executable, "-c", _LONG_LINE, letter, str(size * 10**6 // width))
            for letter, width in islice(cycle([("a", 1), ("漢", 3), ("🙂", 4)]), room)
        ]

    async def stall_watchers(self, stack: AsyncExitStack, count: int) -> None:
        """Open watches of the log that are never read."""
        # Without probing, gRPC keeps its window small, and the output backs up in the server.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        channels = [
            await stack.enter_async_context(
                grpc.aio.insecure_channel(self._rig.server.address, options)
            )
            for _ in range(_CONNECTIONS)
        ]
        metadata = (("authorization", "Bearer bench"), ("ptyrpc-owner", self._owners[self._log]))
        for channel in islice(cycle(channels), count):
            watch = PtyServiceStub(channel).Watch(pb.WatchRequest(id=self._log), metadata=metadata)
            await watch.initial_metadata()
            self._watches.append(watch)

    async def run(self) -> None:
        """Fill the other streams with waits, and search, page and draw until those expire."""
        count = self.limits.streams_per_principal - len(self._watches)
        waits = [
            self._wait_in_vain(session_id, number)
            for number, session_id in enumerate(islice(cycle([self._log, *self._lines]), count))
        ]
        readers = []
        for number, line, screen in zip(
            range(_CALLS_AT_ONCE), cycle(self._lines), cycle(self._screens), strict=False
        ):
            readers += [
                self._repeat(
                    "Read", (self._log, line)[number % 2], pattern=rf"[^a]\d{{9}}{number}"
                ),
                self._repeat("Read", self._log, limit=2000, tail=True),
                self._repeat("GetScreen", screen),
            ]
        tasks = [asyncio.create_task(reader) for reader in readers]
        try:
            await asyncio.gather(asyncio.sleep(_LOAD_SECONDS), *waits)
            for task in filter(asyncio.Task.done, tasks):
                task.result()
            assert not any(watch.done() for watch in self._watches), "a watcher was cut off"
        finally:
            for task in tasks:
                task.cancel()

    async def _start(self, command: str, *args: str, **size: int) -> str:
        owner = f"owner{len(self._owners)}"
        wait = {"input_wanted": True, "timeout": {"seconds": 300}, "max_text_bytes": 1}
        started = await self._rig.call(
            "Spawn", owner, command=command, args=args, description="load", size=size, wait=wait
        )
        assert started.result.reason == REASON_INPUT_WANTED
        self._owners[started.session.id] = owner
        return started.session.id

    async def _wait_in_vain(self, session_id: str, number: int) -> None:
        # Each pattern is different, so that no two waits can share their work.
        wait = {
            "pattern": rf"[^a]\d{{9}}{number}",
            "timeout": {"seconds": _LOAD_SECONDS},
            "max_text_bytes": MIB,
            "rendered": number % 2 == 0,
        }
        reply = await self._rig.call("Wait", self._owners[session_id], id=session_id, wait=wait)
        assert reply.result.reason == REASON_WAIT_EXPIRED

    async def _repeat(self, method: str, session_id: str, **fields: Any) -> None:
        while True:
            await self._rig.call(method, self._owners[session_id], id=session_id, **fields)
