"""Timing one case, and a suite's rows as a Markdown table."""

import dataclasses
import itertools
import math
import timeit
from collections.abc import Callable, Mapping, Sequence

from ..kernel.timing import time_all
from .sessions import Run

_SHORT_SAMPLE_SECONDS = 2e-4

Times = dict[str, float]
"""In microseconds, by contestant."""


@dataclasses.dataclass(frozen=True)
class Row:
    label: str
    batch: int
    times: Times
    ratios: dict[str, float]
    is_disturbed: bool


@dataclasses.dataclass(frozen=True)
class Clock:
    threads: int
    rounds: int
    is_busy: bool
    """Whether other work shares the machine, so that only short samples escape it."""

    def row(
        self, label: str, batch: int, runs: Mapping[str, Run], ratios: Callable[[Times], Times]
    ) -> Row:
        """`ratios` works out the last columns, and may remove times that are not to be shown."""
        if self.is_busy:
            times = _fastest(runs, self.rounds)
            return Row(label, batch, times, ratios(times), is_disturbed=False)
        timings, is_disturbed = time_all(dict(runs), self.rounds, self.threads)
        times = {name: timing["us"] for name, timing in timings.items()}
        return Row(label, batch, times, ratios(times), is_disturbed)


def _fastest(runs: Mapping[str, Run], rounds: int) -> Times:
    best = dict.fromkeys(runs, math.inf)
    for _, (name, run) in itertools.product(range(rounds), runs.items()):
        calls = math.ceil(_SHORT_SAMPLE_SECONDS / min(timeit.repeat(run, number=1, repeat=2)))
        best[name] = min(best[name], min(timeit.repeat(run, number=calls)) / calls * 1e6)
    return best


def markdown(suites: Mapping[int, Sequence[Row]]) -> str:
    """Give all of the first thread count's figures, and the others' first ratio."""
    _, *others = suites
    lines: list[list[str]] = []
    for row, *again in zip(*suites.values(), strict=True):
        if not lines:
            times = (f"{name}, µs" for name in row.times)
            lines.append(["Case", "Batch", *times, *row.ratios, *(f"{n} threads" for n in others)])
            lines.append(["---", *["--:"] * (len(lines[0]) - 1)])
        is_disturbed = any(each.is_disturbed for each in (row, *again))
        times = (f"{time:,.1f}" if time < 100 else f"{time:,.0f}" for time in row.times.values())
        ratios = [*row.ratios.values(), *(next(iter(each.ratios.values())) for each in again)]
        label = row.label + (" (disturbed)" if is_disturbed else "")
        lines.append([label, str(row.batch), *times, *(f"{ratio:.2f}" for ratio in ratios)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
