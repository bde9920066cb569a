"""The gains as one picture: a panel for a small, a middle and a large batch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.optimizer.measuring import CUSTOM, NO_SHAPE, Result
from benchmarks.optimizer.tables import BEST_PEER, speed

_SERIES = {
    BEST_PEER: ("best of onnxslim, onnxsim and onnxscript", "#8a8a8a", "x"),
    NO_SHAPE: ("optimize, no options", "#56b4e9", "o"),
    CUSTOM: ("optimize --target custom --shape", "#0b5cad", "D"),
}
_PANELS = ("batch 1", "middle batch", "large batch")
_EDGE = 40
"""Larger gains stand at the edge, with their figures."""


def draw(results: Sequence[Result], path: Path) -> None:
    results = [result for result in results if len(result.cases) == len(_PANELS)]
    results.sort(key=lambda result: speed(next(iter(result.cases.values())), CUSTOM))
    figure = Figure(figsize=(10, 1.2 + 0.2 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharex=True, sharey=True)
    rows = np.arange(len(results))
    for index, (axes, title) in enumerate(zip(panels, _PANELS, strict=True)):
        for name, (label, colour, marker) in _SERIES.items():
            speeds = [speed(list(result.cases.values())[index], name) for result in results]
            axes.plot(np.minimum(speeds, _EDGE), rows, marker, ms=4.5, color=colour, label=label)
            for row, far in (pair for pair in enumerate(speeds) if pair[1] > _EDGE):
                at = _EDGE / (1.4 if name == CUSTOM else 2.3)
                axes.text(at, row, f"{far:.0f}", color=colour, ha="center", va="center", size=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlabel=f"times as fast, {title}", ylim=(-0.6, len(rows) - 0.4))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xticks([1, 2, 3, 5, 10, 20])
        axes.grid(alpha=0.25)
    panels[0].set_yticks(rows, [result.name for result in results])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=100)
