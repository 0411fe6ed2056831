"""Run the benchmarks, and print a table. The exit status is 1 if a target is missed."""

import argparse
import os
import sys
from pathlib import Path

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "NONE"

import uvloop

from benchmarks import chart, network, quotas, rendering, sandbox, scale, shells, speed, startup
from benchmarks.agent import agent
from benchmarks.figures import HEADER, Figure
from benchmarks.processor import processor

BENCHMARKS = {
    run.__name__: run
    for run in (
        *(speed.flood, speed.echo, speed.spawn, speed.read, speed.memory, speed.queries),
        rendering.rendered,
        startup.startup,
        *(shells.shells, sandbox.sandbox, network.download),
        *(scale.thousand, scale.tenfold, scale.busy),
        processor,
        quotas.quotas,
        agent,
    )
}


async def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-peers", action="store_true", help="leave out tmux and terminado")
    parser.add_argument("--chart", type=Path, help="also draw the figures into this SVG file")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")

    print(HEADER, flush=True)
    figures: list[Figure] = []
    for name in options.names or BENCHMARKS:
        for figure in await BENCHMARKS[name](options.rounds, not options.no_peers):
            print(figure.row(), flush=True)
            figures.append(figure)
    if options.chart:
        options.chart.write_text(chart.draw(figures))
    return any(figure.missed for figure in figures)


sys.exit(uvloop.run(main()))
