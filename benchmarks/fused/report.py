"""Timing one case, and a suite's rows as a Markdown table."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from ..kernel.timing import time_all
from .sessions import Run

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

    def row(
        self, label: str, batch: int, runs: Mapping[str, Run], ratios: Callable[[Times], Times]
    ) -> Row:
        """`ratios` works out the last columns, and may remove times that are not to be shown."""
        timings, is_disturbed = time_all(dict(runs), self.rounds, self.threads)
        times = {name: timing["us"] for name, timing in timings.items()}
        return Row(label, batch, times, ratios(times), is_disturbed)


def markdown(rows: Iterable[Row]) -> str:
    lines: list[list[str]] = []
    for row in rows:
        if not lines:
            lines.append(["Case", "Batch", *(f"{name}, µs" for name in row.times), *row.ratios])
            lines.append(["---", *["--:"] * (len(lines[0]) - 1)])
        label = row.label + (" (disturbed)" if row.is_disturbed else "")
        times = (f"{time:,.1f}" if time < 100 else f"{time:,.0f}" for time in row.times.values())
        lines.append([label, str(row.batch), *times, *(f"{r:.2f}" for r in row.ratios.values())])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
