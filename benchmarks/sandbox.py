"""What a sandbox costs: the same work under the `workspace` profile, and with no sandbox."""

import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from benchmarks.figures import Figure, in_turn, median_of, ratio
from benchmarks.rig import Rig, coloured_log, rigged


class _ConfinedRig(Rig):
    """Another client of the same server, whose sessions all have the `workspace` profile."""

    def call(self, method: str, owner: str = "bench", **fields: object) -> object:
        sandbox = {"sandbox": "workspace"} if method == "Spawn" else {}
        return super().call(method, owner, **fields, **sandbox)


@asynccontextmanager
async def confined_client(plain: Rig) -> AsyncIterator[Rig]:
    # A repository and some credentials give the sandbox its usual work to do.
    project, home = plain.server.project, plain.server.home
    subprocess.run(["git", "init", "--quiet", project], check=True)
    for directory in (project / ".vscode", home / ".ssh", home / ".config/gh"):
        directory.mkdir(parents=True)
    for file in (home / ".netrc", home / ".bash_history"):
        file.touch()
    confined = _ConfinedRig(plain.server)
    yield confined
    await confined.channel.close()


async def sandbox(rounds: int, with_peers: bool) -> list[Figure]:
    log, checksum = coloured_log()

    async def flood(rig: Rig) -> float:
        session_id, seconds, received = await rig.stream("cat", "build.log")
        await rig.call("Kill", id=session_id, cleanup=True)
        assert received == checksum, "the flood did not deliver every byte"
        return seconds

    async with rigged() as plain, confined_client(plain) as confined:
        shutil.copy(log, plain.server.project / "build.log")
        rigs = {"plain": plain, "confined": confined}
        spawns = await in_turn(rounds, {n: median_of(20, r.spawn_to_exit) for n, r in rigs.items()})
        floods = await in_turn(rounds, {name: partial(flood, rig) for name, rig in rigs.items()})
    return [
        ratio("Spawn `true` in a sandbox", spawns, "confined", "plain", must=2),
        ratio("64 MiB flood in a sandbox", floods, "confined", "plain", must=1.05),
    ]
