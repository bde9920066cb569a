"""Results as one picture: a row of panels for each thread count."""

from __future__ import annotations

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from .measure import Result
from .table import HEADINGS, ratio

COLOURS = {
    "splitv": "#0b5cad",
    "avx2": "#56b4e9",
    "split": "#d55e00",
    "openvino": "#8a8a8a",
    "torch": "#cc79a7",
}
AXES = {"width": "bytes in a piece's row", "count": "outputs", "size": "bytes in the tensor"}


def _draw(axes: Axes, results: list[Result]) -> None:
    """A sweep shows its first series, as lines; the shapes show as dots."""
    suite = results[0]["suite"]
    swept = suite in AXES
    if swept:
        results = [result for result in results if result["series"] == results[0]["series"]]
        axes.set_xscale("log", base=2)
        axes.set_xlabel(f"{AXES[suite]} ({results[0]['series']})")
    else:
        axes.tick_params("x", labelrotation=90)
    xs = [result["swept"] for result in results] if swept else [r["name"] for r in results]
    for name in reversed([name for name in COLOURS if name in results[0]["times"]]):
        ys = [ratio(result, name, "memcpy") for result in results]
        axes.plot(xs, ys, "o-" if swept else "o", ms=4, color=COLOURS[name], label=HEADINGS[name])
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def plot(results: list[Result], path: Path) -> None:
    results = [result for result in results if "memcpy" in result["times"]]
    suites = list(dict.fromkeys(result["suite"] for result in results))
    thread_counts = sorted({result["threads"] for result in results})
    if not suites:
        return
    figure = Figure(figsize=(3.6 * len(suites) + 1, 3.8 * len(thread_counts)), layout="constrained")
    grid = figure.subplots(len(thread_counts), len(suites), sharey=True, squeeze=False)
    for row, threads in zip(grid, thread_counts, strict=True):
        row[0].set_ylabel(f"time / memcpy, threads: {threads}")
        for axes, suite in zip(row, suites, strict=True):
            _draw(axes, [r for r in results if (r["suite"], r["threads"]) == (suite, threads)])
    handles, labels = grid[0][0].get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside upper center", ncols=len(labels))
    figure.savefig(path, dpi=100)
