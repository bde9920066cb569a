"""Time ranking models on one user and many candidates, before and after `optimize`. Prints Markdown.

Build the models first: `python -m models ranking`.
"""

import argparse
import statistics
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import splitv_onnx as sv
from benchmarks.optimizer import subjects
from models.fields import Feeds
from models.ranking_requests import PER_REQUEST
from splitv_onnx.checking.compare.outputs import difference
from splitv_onnx.runtime import running
from splitv_onnx.timing import stopwatch

_TOLERANCE = 1e-3
_FEWEST_ROUNDS = 7


class Way(NamedTuple):
    target: str
    is_per_request: bool


WAYS = {
    "Same inputs": Way("standard", False),
    "`--per-request`": Way("standard", True),
    "With the library too": Way("custom", True),
}
SUMMARIES = {"Geometric mean": statistics.geometric_mean, "Median": statistics.median, "Worst": min}
Speeds = dict[str, list[float]]
"""For each way, the speed over the original at each number of candidates."""


def speeds(path: Path, feeds: Feeds, per_request: Sequence[str], seconds: float) -> list[float]:
    """Give each way's speed over the original, which gets the user's first row in every row."""
    user = {name: feeds[name] for name in feeds if any(map(Path(name).match, per_request))}
    short = feeds | {name: rows[:1] for name, rows in user.items()}
    full = feeds | {name: rows[:1].repeat(len(rows), 0) for name, rows in user.items()}
    shapes = {name: array.shape for name, array in full.items()}
    sessions, requests = [stopwatch.timed_session(path, threads=1)], [full]
    for target, is_per_request in WAYS.values():
        model = sv.optimize(path, target, shapes=shapes, per_request=user if is_per_request else ())
        sessions.append(stopwatch.timed_session(model, threads=1, with_library=target == "custom"))
        requests.append(short if is_per_request else full)
    expected, *answers = (
        list(running.run(*p).values()) for p in zip(sessions, requests, strict=True)
    )
    for way, answer in zip(WAYS, answers, strict=True):
        if wrong := difference(expected, answer, _TOLERANCE):
            raise SystemExit(f"{path.stem}, {way}: {wrong}")
    original, *others = stopwatch.interleave(
        sessions, requests, seconds, clock=stopwatch.ONE_THREAD_CLOCK, fewest_rounds=_FEWEST_ROUNDS
    )
    return [float(np.median(original / times)) for times in others]


def table(results: dict[str, Speeds], candidates: Sequence[int]) -> str:
    rows = dict(results)
    for label, summary in SUMMARIES.items():
        rows[f"**{label}**"] = {
            way: list(map(summary, zip(*(each[way] for each in results.values()), strict=True)))
            for way in WAYS
        }
    lines = [
        [f"{' / '.join(f'{n:,}' for n in candidates)} candidates", *WAYS],
        ["---"] * (len(WAYS) + 1),
    ]
    for name, row in rows.items():
        lines.append([name, *(" / ".join(f"{speed:.2f}" for speed in row[way]) for way in WAYS)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranking", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["ranking"],
        metavar="NAME",
        help="a model of models/, or an .onnx file with its inputs in an .npz beside it",
    )
    parser.add_argument("--per-request", nargs="+", default=[PER_REQUEST], metavar="GLOB")
    parser.add_argument("--candidates", nargs="+", type=int, default=[64, 1024], metavar="N")
    parser.add_argument("--seconds", type=float, default=2.0, help="of timing for each case")
    options = parser.parse_args()
    try:
        sv.get_library_path()  # Without it, the fallback would be timed in its name.
        chosen = [s for name in options.names for s in subjects.named(name, options.candidates)]
    except (ValueError, sv.UnavailableError) as error:
        parser.error(str(error))
    warnings.simplefilter("ignore", sv.SplitVWarning)
    results = {}
    for subject in chosen:
        print(subject.name, file=sys.stderr)
        by_case = [
            speeds(subject.path, feeds(), options.per_request, options.seconds)
            for feeds in subject.cases.values()
        ]
        by_way = map(list, zip(*by_case, strict=True))
        results[subject.name.removeprefix("ranking_")] = dict(zip(WAYS, by_way, strict=True))
    print(table(results, options.candidates))


if __name__ == "__main__":
    main()
