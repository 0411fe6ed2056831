"""The setup for the benchmarks: a server that uses every interceptor, a client, and the floors."""

import asyncio
import itertools
import random
import subprocess
import sys
import tempfile
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import grpc

from benchmarks.figures import Trial
from ptyrpc.access.principals import hash_token
from ptyrpc.v1 import pty_service_pb2 as pb
from ptyrpc.v1.pty_service_pb2_grpc import PtyServiceStub
from tests.harness import Server

MIB = 1 << 20
FLOORS = [sys.executable, "-P", str(Path(__file__).with_name("floors.py"))]
SCRATCH = tempfile.TemporaryDirectory(prefix="ptyrpc-bench-")

CONFIG = f"""
[limits]
running_sessions = 1100
running_per_principal = 1100
streams_per_principal = 1100

[permissions]
rules = [
  {{ action = "*", resource = "*", effect = "allow" }},
  {{ action = "spawn", resource = "sudo *", effect = "deny" }},
  {{ action = "input", resource = "rm *", effect = "deny" }},
]

[metrics]
listen = "127.0.0.1:0"

[[principals]]
name = "bench"
token_sha256 = "{hash_token("bench")}"
"""

_WORDS = (
    *("compiling", "linking", "checking", "module", "package", "target", "cache", "fresh", "done"),
    *("warning", "test", "resolved", "fetching", "request", "handler", "queue", "worker", "value"),
    *("index", "error:", "0", "just", "size"),
)
_request_ids = map(str, itertools.count())


@cache
def coloured_log() -> tuple[str, int]:
    """Write 64 MiB of build log. Return its path, and its checksum with a terminal's line ends."""
    rng, lines, size = random.Random(1), [], 0
    while size < 64 * MIB:
        level = rng.choice(["\x1b[32mINFO", "\x1b[32mINFO", "\x1b[36mDEBUG", "\x1b[1;33mWARN"])
        clock = f"{len(lines) // 60_000:02}:{len(lines) // 1000 % 60:02}.{len(lines) % 1000:03}"
        lines.append(f"\x1b[2m{clock}\x1b[0m {level}\x1b[0m {' '.join(rng.choices(_WORDS, k=8))}\n")
        size += len(lines[-1])
    data = "".join(lines).encode()
    (path := Path(SCRATCH.name, "build.log")).write_bytes(data)
    return str(path), zlib.crc32(data.replace(b"\n", b"\r\n"))


class Rig:
    """A server under test, with a client that calls it through the generated stubs."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.connect()

    def connect(self) -> None:
        self.channel = grpc.aio.insecure_channel(
            self.server.address, [("grpc.use_local_subchannel_pool", 1)]
        )
        self._stub = PtyServiceStub(self.channel)

    def call(self, method: str, owner: str = "bench", **fields: Any) -> Any:
        metadata = (("authorization", "Bearer bench"), ("ptyrpc-owner", owner))
        request = getattr(pb, f"{method}Request")(**fields)
        return getattr(self._stub, method)(request, metadata=metadata)

    async def spawn(self, command: str, *args: str, owner: str = "bench") -> str:
        fields = {"description": "a benchmark", "request_id": next(_request_ids)}
        return (await self.call("Spawn", owner, command=command, args=args, **fields)).session.id

    async def stream(self, *argv: str, keep: bool = True) -> tuple[str, float, int]:
        """Watch a command to its exit. Return the session id, seconds and output checksum."""
        began, pieces, checksum, position = perf_counter(), [], 0, 0
        session_id = await self.spawn(*argv)
        async for event in self.call("Watch", id=session_id):
            if event.HasField("exit"):
                seconds = perf_counter() - began
                assert position == event.exit.session.total_bytes, "output is missing"
            elif keep:
                pieces.append(data := event.output.data)
                position += len(data)
            else:
                checksum = zlib.crc32(data := event.output.data, checksum)
                position += len(data)
        return session_id, seconds, zlib.crc32(b"".join(pieces), checksum)

    async def spawn_to_exit(self) -> float:
        return (await self.stream("true"))[1]

    async def echoing(self) -> Trial:
        """A trial that times one keystroke, from Write to its echo on Watch."""
        session_id = await self.spawn("sh", "-c", "exec cat >/dev/null", owner="echo")
        watch, keys = self.call("Watch", "echo", id=session_id), itertools.cycle("x" * 60 + "\n")

        async def echo() -> float:
            key, began = next(keys), perf_counter()
            write = self.call(
                "Write", "echo", id=session_id, text=key, request_id=next(_request_ids)
            )
            while (event := await watch.read()).HasField("heartbeat"):
                pass
            seconds = perf_counter() - began
            assert event.output.data == key.replace("\n", "\r\n").encode(), "the echo differs"
            await write
            return seconds

        return echo

    def own_processes(self) -> list[int]:
        ours = (pid for pid, name in self.server.processes().items() if name.startswith("ptyrpc-"))
        return [self.server.process.pid, *ours]


@asynccontextmanager
async def rigged() -> AsyncIterator[Rig]:
    server = Server(CONFIG)
    try:
        rig = Rig(server.start())
        yield rig
        await rig.channel.close()
    finally:
        server.close()


async def floor(*args: str) -> list[float]:
    output = await asyncio.to_thread(subprocess.check_output, [*FLOORS, *args])
    return [float(word) for word in output.split()]


@contextmanager
def helper_server(*args: str) -> Iterator[tuple[int, str]]:
    """Run one of the servers in floors.py. Yield its pid and the line that it prints when ready."""
    with subprocess.Popen([*FLOORS, *args], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()


@asynccontextmanager
async def empty_calls() -> AsyncIterator[Trial]:
    address = f"unix:{SCRATCH.name}/empty.sock"
    with helper_server("serve_empty_calls", address):
        async with grpc.aio.insecure_channel(
            address, [("grpc.use_local_subchannel_pool", 1)]
        ) as channel:
            call = channel.unary_unary("/Floor/Empty")

            async def empty() -> float:
                began = perf_counter()
                await call(b"")
                return perf_counter() - began

            yield empty


def kilobytes(pid: int, file: str, field: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def pss_megabytes(pids: list[int], field: str = "Pss") -> float:
    return sum(kilobytes(pid, "smaps_rollup", field) for pid in pids) * 1024 / 1e6
