"""How much processor time each process spends on a flood, an echo and a spawn."""

import os
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.rig import Rig, coloured_log, rigged
from benchmarks.sandbox import confined_client

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


async def processor(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()
    async with rigged() as rig, confined_client(rig) as confined:

        async def flood() -> None:
            # `Rig.stream` would add the time of its checksum to the client's share.
            session_id = await rig.spawn("cat", path)
            async for _ in rig.call("Watch", id=session_id):
                pass
            await rig.call("Kill", id=session_id, cleanup=True)

        return [
            *await _shares("a flood", rig, flood, rounds),
            *await _shares("an echo", rig, await rig.echoing(), 200 * rounds),
            *await _shares("a spawn", rig, rig.spawn_to_exit, 40 * rounds),
            *await _shares("a spawn in a sandbox", rig, confined.spawn_to_exit, 20 * rounds),
        ]


async def _shares(
    work: str, rig: Rig, trial: Callable[[], Awaitable[object]], count: int
) -> list[Figure]:
    await trial()
    before = _ticks_by_part(rig)
    for _ in range(count):
        await trial()
    return [
        Figure(f"Processor time for {work}", part, [1000 * ticks / _TICKS_PER_SECOND / count], "ms")
        for part, ticks in (_ticks_by_part(rig) - before).items()
    ]


def _ticks_by_part(rig: Rig) -> Counter[str]:
    """A keeper that has ended, and its command, are counted in the launcher's `reaped` time."""
    ticks = Counter(client=_ticks(os.getpid())[0], server=_ticks(rig.server.process.pid)[0])
    for pid, name in rig.server.processes().items():
        if name.startswith("ptyrpc-"):
            own, reaped = _ticks(pid)
            ticks["launcher" if name == "ptyrpc-launcher" else "keeper and command"] += own
            ticks["keeper and command"] += reaped
    return ticks


def _ticks(pid: int) -> tuple[int, int]:
    """Return a process's own time, and that of the children which it has reaped."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0, 0
    user, system, childrens_user, childrens_system = map(int, fields[11:15])
    return user + system, childrens_user + childrens_system
