"""Runs trials alternately, and turns their times into rows of the results table."""

import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

Trial = Callable[[], Awaitable[float]]


@dataclass
class Figure:
    work: str
    subject: str
    samples: list[float]
    unit: str = "x"
    # The target. A median above it counts as a miss.
    must: float | None = None
    detail: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def missed(self) -> bool:
        return self.must is not None and self.median > self.must

    def row(self) -> str:
        spread = ""
        if len(self.samples) > 2:
            low, _, high = statistics.quantiles(self.samples, method="inclusive")
            spread = f"{low:.2f} to {high:.2f}"
        must = "" if self.must is None else f"{self.must:.3g}{', MISSED' if self.missed else ''}"
        cells = (
            self.work,
            self.subject,
            f"{self.median:.2f} {self.unit}",
            spread,
            must,
            self.detail,
        )
        return f"| {' | '.join(cells)} |"


HEADER = "| Work | Of | Median | Middle half | Must not exceed | Medians |\n" + "| --- " * 6 + "|"


async def in_turn(rounds: int, trials: dict[str, Trial]) -> dict[str, list[float]]:
    """Run each trial once in each round, in rotating order, and return the results by name.

    One extra round comes first to warm up, and its results are dropped.
    """
    results: dict[str, list[float]] = {name: [] for name in trials}
    names = list(trials)
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(await trials[name]())
    return {name: seconds[1:] for name, seconds in results.items()}


def ratio(
    work: str, times: dict[str, list[float]], subject: str, floor: str, must: float | None = None
) -> Figure:
    samples = [ours / theirs for ours, theirs in zip(times[subject], times[floor], strict=True)]
    ours, theirs = (statistics.median(times[name]) for name in (subject, floor))
    return Figure(
        work, subject, samples, must=must, detail=f"{_span(ours)}; {floor} {_span(theirs)}"
    )


def _span(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds > 0.999 else f"{1000 * seconds:.3g} ms"


def median_of(count: int, trial: Trial) -> Trial:
    async def repeated() -> float:
        return statistics.median([await trial() for _ in range(count)])

    return repeated
