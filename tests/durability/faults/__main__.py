"""Run the fault test, and print what it did and what the checkers found."""

import argparse
import os
import sys
import time
from collections import Counter
from pathlib import Path

# This process starts others while gRPC is loaded, and gRPC's fork handlers can break those starts.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "NONE"

from tests.durability.faults import history as h
from tests.durability.faults.checkers import CHECKERS, violations
from tests.durability.faults.run import run_faults

_MOST_SHOWN = 10


def tally(history):
    def counted(names):
        return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())

    kinds = [fault.kind for fault in h.of_type(history, h.Fault) if fault.kind != "missed"]
    causes = {seen.job: seen.cause for seen in h.of_type(history, h.Seen)}
    writes = {(wrote.job, wrote.word) for wrote in h.of_type(history, h.Wrote)}
    watches = h.of_type(history, h.Watched)
    gaps = sum(piece.checksum is None for watch in watches for piece in watch.pieces)
    notices = {id_ for notified in h.of_type(history, h.Notified) for id_ in notified.ids}
    yield f"{len(kinds)} faults: {counted(kinds)}"
    yield f"{len(causes)} sessions: {counted(causes.values())}"
    yield f"{len(writes)} writes, {len(watches)} watches with {gaps} gaps, {len(notices)} notices"
    slowest = {}
    for ended in h.of_type(history, h.Ended):
        slowest[ended.fault] = max(slowest.get(ended.fault, 0), ended.seconds)
    yield "slowest endings: " + ", ".join(
        f"{kind} {s:.2f} s" for kind, s in sorted(slowest.items())
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.durability.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--history", type=Path, help="save the history here, as lines of JSON")
    options = parser.parse_args()

    began = time.monotonic()
    history = run_faults(options.faults, options.seed)
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s, {len(history)} events")
    print(*tally(history), sep="\n")
    if options.history:
        h.save(history, options.history)
    found = violations(history)
    for name in (checker.__name__ for checker in CHECKERS):
        print(f"{name}: {len(found[name])} violations" if name in found else f"{name}: ok")
        for sentence in found.get(name, [])[:_MOST_SHOWN]:
            print(f"  {sentence}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
