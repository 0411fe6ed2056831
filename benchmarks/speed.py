"""Benchmarks of a single session, compared with their floors and with tmux and terminado."""

import subprocess
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from time import perf_counter

from benchmarks.figures import Figure, Trial, in_turn, median_of, ratio
from benchmarks.peers import terminado_server, tmux_server
from benchmarks.rig import coloured_log, empty_calls, floor, pss_megabytes, rigged

# None of these matches the log. They differ in how much of it a search for their literal parts can
# skip, which matters to both grep and ptyrpc.
SEARCHES = [
    "FATAL",
    "cache miss",
    "(panic|fatal error): [a-z]+",
    "[0-9]{4}-[0-9]{2}",
    "[A-Z][a-z]+",
]


async def flood(rounds: int, with_peers: bool) -> list[Figure]:
    path, checksum = coloured_log()

    def whole(run: Callable[[], Awaitable[tuple[float, float]]]) -> Trial:
        async def trial() -> float:
            seconds, received = await run()
            assert received == checksum, f"{run} did not deliver every byte"
            return seconds

        return trial

    async with rigged() as rig, AsyncExitStack() as cleanup:

        async def ours() -> tuple[float, int]:
            session_id, seconds, received = await rig.stream("cat", path)
            await rig.call("Kill", id=session_id, cleanup=True)
            return seconds, received

        async def stored_only() -> float:
            began = perf_counter()
            session_id = await rig.spawn("cat", path)
            await rig.call("Wait", id=session_id)
            seconds = perf_counter() - began
            await rig.call("Kill", id=session_id, cleanup=True)
            return seconds

        peers = {}
        if with_peers:
            tmux = cleanup.enter_context(tmux_server())
            terminado = await cleanup.enter_async_context(terminado_server())
            peers = {
                "tmux, control mode": partial(tmux.flood_by_control_mode, path),
                "tmux, pipe-pane": partial(tmux.flood_by_pipe_pane, path),
                "terminado": partial(terminado.flood, path),
            }
        runs = {"bare terminal": partial(floor, "drain", "cat", path), "ptyrpc": ours, **peers}
        trials = {name: whole(run) for name, run in runs.items()}
        times = await in_turn(rounds, {**trials, "ptyrpc, unwatched": stored_only})
    work = "64 MiB to a client"
    figures = [ratio(work, times, "ptyrpc", "bare terminal", must=1.25)]
    figures.append(ratio("64 MiB to the log alone", times, "ptyrpc, unwatched", "bare terminal"))
    if with_peers:
        figures += [ratio(work, times, peer, "bare terminal") for peer in peers]
        times["fastest peer"] = min((times[peer] for peer in peers), key=sum)
        figures.append(ratio(f"{work}, against peers", times, "ptyrpc", "fastest peer", 1 / 1.5))
    return figures


async def echo(rounds: int, with_peers: bool) -> list[Figure]:
    async with rigged() as rig, empty_calls() as empty, AsyncExitStack() as cleanup:
        trials = {"empty call": empty, "ptyrpc": await rig.echoing()}
        if with_peers:
            tmux = cleanup.enter_context(tmux_server())
            terminado = await cleanup.enter_async_context(terminado_server())
            trials["tmux, control mode"] = cleanup.enter_context(tmux.echoing())
            trials["terminado"] = await terminado.echoing()
        times = await in_turn(rounds, {n: median_of(200, trial) for n, trial in trials.items()})
    return [
        ratio("Write to echo", times, name, "empty call", 2.3 if name == "ptyrpc" else None)
        for name in list(trials)[1:]
    ]


async def spawn(rounds: int, with_peers: bool) -> list[Figure]:
    async def bare() -> float:
        return (await floor("spawn", "40"))[0]

    async with rigged() as rig:
        times = await in_turn(
            rounds, {"ptyprocess": bare, "ptyrpc": median_of(40, rig.spawn_to_exit)}
        )
    return [ratio("Spawn `true` to its exit", times, "ptyrpc", "ptyprocess", must=3.3)]


async def read(rounds: int, with_peers: bool) -> list[Figure]:
    path, _ = coloured_log()

    async def grep(pattern: str) -> float:
        began = perf_counter()
        found = subprocess.run(
            ["grep", "-cE", pattern, path], capture_output=True, env={"LANG": "C.UTF-8"}
        )
        assert found.stdout == b"0\n"
        return perf_counter() - began

    async with rigged() as rig:
        session_id, _, _ = await rig.stream("cat", path)

        async def page(lines: int, **query: object) -> float:
            began, found, more = perf_counter(), 0, True
            while more:
                reply = await rig.call("Read", id=session_id, **query)
                found, query["offset"] = found + len(reply.lines), reply.next_offset
                more = reply.has_more and not lines
            assert found == lines
            return perf_counter() - began

        figures = []
        for pattern in SEARCHES:
            trials = {
                "grep -E": partial(grep, pattern),
                "ptyrpc": partial(page, 0, pattern=pattern),
            }
            work = f"Search 64 MiB for `{pattern}`".replace("|", "\\|")
            figures.append(ratio(work, await in_turn(rounds, trials), "ptyrpc", "grep -E", must=4))
        pages = {
            "first page": median_of(20, partial(page, 500)),
            "ptyrpc": median_of(20, partial(page, 500, offset=600_000)),
        }
        times = await in_turn(rounds, pages)
    return [*figures, ratio("A page at line 600,000", times, "ptyrpc", "first page", must=2)]


async def memory(rounds: int, with_peers: bool) -> list[Figure]:
    count, work, figures = 100, "An idle session", []
    for argv in (["cat"], ["bash", "--norc", "-i"]):
        async with rigged() as rig:
            await rig.spawn_to_exit()
            before = pss_megabytes(rig.own_processes()[:2])
            for owner in map(str, range(count)):
                session_id = await rig.spawn(*argv, owner=owner)
                await rig.call("Wait", owner, id=session_id, wait={"input_wanted": True})
            each = (pss_megabytes(rig.own_processes()) - before) / count
        figures.append(Figure(work, f"ptyrpc, `{argv[0]}`", [each], "MB", must=2.2))
    if with_peers:
        with tmux_server() as tmux:
            figures.append(Figure(work, "tmux", [tmux.megabytes_each(count)], "MB"))
        async with terminado_server() as terminado:
            figures.append(Figure(work, "terminado", [await terminado.megabytes_each(count)], "MB"))
    return figures


async def queries(rounds: int, with_peers: bool) -> list[Figure]:
    """The program itself times the reply to a cursor-position query."""
    path, _ = coloured_log()
    ask = r'a=$EPOCHREALTIME; printf "\033[6n"; read -rd R; printf "\ntook $a $EPOCHREALTIME\n"'
    costly = (
        r"""yes "$(printf '\033[?25l\033[5;5H\033[31msome text\033[?25h')" | head -c 20000000"""
    )
    figures = []
    async with rigged() as rig:
        for work, before, must in (
            ("Reply to a query", ":", 50),
            ("Reply after 64 MiB of log", f"cat {path}", 500),
            ("Reply after 20 MB of drawing", costly, 500),
        ):
            samples = []
            for _ in range(min(rounds, 5)):
                session_id = await rig.spawn("bash", "-c", f"stty -echo; {before}; {ask}")
                await rig.call("Wait", id=session_id)
                (line,) = (await rig.call("Read", id=session_id, tail=True, limit=1)).lines
                _, asked, answered = line.text.split()
                samples.append(1000 * (float(answered) - float(asked)))
            figures.append(Figure(work, "ptyrpc", samples, "ms", must))
    return figures
