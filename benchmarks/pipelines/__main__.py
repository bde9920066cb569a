"""Build feature pipelines, and time them after onnxslim and after `optimize`. Prints Markdown.

Needs scikit-learn, skl2onnx, pandas and onnxslim, and for Keras tensorflow and tf2onnx.
"""

import argparse
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxslim

import splitv_onnx as sv
from benchmarks.pipelines.data import Subject
from benchmarks.pipelines.measuring import markdown, seconds_of

BATCHES = (1, 64, 1024)
CONTENDERS = ("onnxslim", "No options", "`--shape`", "`--shape`, `custom`")
_PACKAGES = {"sklearn": "scikit", "keras": "keras_lookups"}


def subjects(name: str) -> Iterator[tuple[str, Subject]]:
    if name in _PACKAGES:
        builders = importlib.import_module(f"benchmarks.pipelines.{_PACKAGES[name]}").BUILDERS
        yield from ((label, build()) for label, build in builders.items())
        return
    paths = sorted(Path(name).glob("*.onnx"))
    if not paths or not all(path.with_suffix(".npz").is_file() for path in paths):
        raise SystemExit(f"{name} is no folder of .onnx files, each with an .npz beside it")
    for path in paths:
        yield path.stem, Subject(onnx.load(path), dict(np.load(path.with_suffix(".npz"))))


def slimmed(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        result = onnxslim.slim(onnx.load_from_string(model.SerializeToString()))
        sv.session(result)
    except (TypeError, sv.SplitVError) as error:  # It cannot write strings, and breaks some bins.
        print(f"onnxslim fails on the next, and gets the original's time: {error}", file=sys.stderr)
        return model
    return result


def speeds(subject: Subject, seconds: float) -> np.ndarray:
    """Give a row for each contender, and a column for each batch."""
    source, columns = subject.model, []
    for_any = [source, slimmed(source), sv.optimize(source)]
    for feeds in map(subject.rows, BATCHES):
        shapes = {name: array.shape for name, array in feeds.items()}
        tuned = [sv.optimize(source, target, shapes=shapes) for target in ("standard", "custom")]
        times = seconds_of([*for_any, *tuned], feeds, seconds)
        columns.append(np.median(times[0] / times[1:], axis=1))
    return np.transpose(columns)


def _row(title: str, figures: np.ndarray) -> list[str]:
    return [title, *(" / ".join(f"{speed:.2f}" for speed in each) for each in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipelines", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=list(_PACKAGES),
        metavar="NAME",
        help="sklearn, keras, or a folder of .onnx files, each with its inputs in an .npz beside it",
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing for each case")
    options = parser.parse_args()
    rows, results = [], []
    for label, subject in (each for name in options.names for each in subjects(name)):
        results.append(speeds(subject, options.seconds))
        rows.append(_row(f"`{label}`", results[-1]))
        print(*rows[-1], sep="; ", file=sys.stderr)
    rows.append(_row("Geometric mean", np.exp(np.log(results).mean(axis=0))))
    rows.append(_row("Median", np.median(results, axis=0)))
    rows.append(_row("Worst", np.min(results, axis=0)))
    print(markdown([f"Batch {' / '.join(map(str, BATCHES))}", *CONTENDERS], rows))


if __name__ == "__main__":
    main()
