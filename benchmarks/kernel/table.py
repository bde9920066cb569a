"""Results as Markdown tables."""

from __future__ import annotations

import itertools
import statistics

from .measure import Result

HEADINGS = {
    "splitv": "SplitV",
    "avx2": "SplitV, AVX2",
    "split": "Split",
    "openvino": "OpenVINO",
    "torch": "PyTorch",
    "overhead": "Empty run",
}


def yardstick(result: Result) -> str:
    return "memcpy" if "memcpy" in result["times"] else "split"


def ratio(result: Result, name: str, base: str) -> float:
    return result["times"][name]["us"] / result["times"][base]["us"]


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _table(results: list[Result]) -> list[str]:
    """Times are multiples of the yardstick's. The speed-up is ours over the built-in Split."""
    base = yardstick(results[0])
    names = [name for name in results[0]["times"] if name != base]

    def figures(group: list[Result]) -> list[str]:
        pairs = [*((name, base) for name in names), ("split", "splitv")]
        means = (statistics.geometric_mean(ratio(r, *pair) for r in group) for pair in pairs)
        return [f"{mean:.2f}" if mean < 10 else f"{mean:.0f}" for mean in means]

    headings = [HEADINGS.get(name, name) for name in [base, *names]]
    lines = [
        _line(["Case", f"{headings[0]}, µs", *headings[1:], "Speed-up"]),
        _line(["---", *["--:"] * (len(names) + 2)]),
    ]
    for series, members in itertools.groupby(results, lambda result: result["series"]):
        group = list(members)
        for result in group:
            label = result["name"] + (" (disturbed)" if result["disturbed"] else "")
            lines.append(_line([label, f"{result['times'][base]['us']:.1f}", *figures([result])]))
        if len(group) > 1 and not group[0]["swept"]:
            lines.append(_line([f"**{series}, geometric mean**", "", *figures(group)]))
    return lines


def tables(results: list[Result]) -> str:
    lines = []
    for (suite, threads), group in itertools.groupby(results, lambda r: (r["suite"], r["threads"])):
        lines += [f"### {suite}, threads: {threads}", "", *_table(list(group)), ""]
    return "\n".join(lines)
