"""Run as `python -m benchmarks.kernel`, from the repository's root."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
from pathlib import Path

from tqdm import tqdm

import splitv_onnx as sv

from .cases import SUITES
from .measure import OPTIONAL_PEERS, Result, best_isa, kernels, measure
from .plot import plot
from .table import tables


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.kernel", description="Time the CPU kernel against its peers."
    )
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, os.cpu_count() or 1}))
    parser.add_argument("--rounds", type=int, default=7, help="samples of each contestant")
    parser.add_argument("--only", default="", help="time the cases whose name holds this text")
    parser.add_argument(
        "--against", nargs="+", default=[], metavar="LIBRARY", help="other builds of the kernel"
    )
    parser.add_argument("--out", type=Path, default=Path("benchmarks/out"), help="for the results")
    arguments = parser.parse_args()
    if arguments.rounds < 2 or min(arguments.threads) < 1:
        parser.error("it takes at least two rounds and one thread")
    return arguments


def as_json(results: list[Result], library: str) -> str:
    """One result a line, so that two runs compare with diff."""
    packages = ["onnxruntime", *filter(importlib.util.find_spec, OPTIONAL_PEERS)]
    versions = {name: importlib.import_module(name).__version__ for name in packages}
    setup = {"isa": best_isa(library), "cores": os.cpu_count(), "versions": versions}
    lines = ",\n".join(json.dumps(result) for result in results)
    return f'{{"setup": {json.dumps(setup)}, "results": [\n{lines}\n]}}\n'


def main() -> None:
    arguments = parse()
    library = sv.get_library_path()
    ours = kernels(library, arguments.against)
    work = [
        (suite, case, threads)
        for suite in arguments.suites
        for threads in arguments.threads
        for case in SUITES[suite]()
        if arguments.only in case.name
    ]
    results = [
        measure(suite, case, ours, threads, arguments.rounds)
        for suite, case, threads in tqdm(work, disable=None, leave=False)
    ]
    text = tables(results)
    print(text)
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "kernel.md").write_text(text, encoding="utf-8")
    (arguments.out / "kernel.json").write_text(as_json(results, library))
    plot(results, arguments.out / "kernel.png")


if __name__ == "__main__":
    main()
