"""Time real models as exported, after each peer optimizer, and after ours. Prints Markdown.

Build the models first: `python -m models`. The peers' results are kept in models/cache/peers.
"""

import argparse
import dataclasses
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.optimizer import measuring, peers, subjects, tables
from models.catalogue import GROUPS
from splitv_onnx import SplitVWarning

CONTENDERS = (*measuring.OURS, *peers.NAMES)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.optimizer", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["fields", "lanes", "criteo", "ours", "general"],
        metavar="NAME",
        help=f"a group ({', '.join(GROUPS)}) or a model of models/, or an .onnx file with its "
        "inputs in an .npz beside it, or a folder of those",
    )
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--batches", nargs="+", type=int, metavar="N")
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing for each case")
    parser.add_argument("--skip", metavar="RULE", action="append", default=[], help="for optimize")
    parser.add_argument("--json", type=Path, help="also write every figure here")
    parser.add_argument(
        "--chart", type=Path, help="draw the groups fields and lanes here; needs matplotlib"
    )
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        chosen = [each for name in options.names for each in subjects.named(name, options.batches)]
    except ValueError as error:
        parser.error(str(error))
    if options.chart and not {measuring.NO_SHAPE, measuring.CUSTOM} <= set(options.contenders):
        parser.error("--chart needs the contenders no-shape and custom")
    warnings.simplefilter("ignore", SplitVWarning)
    skipped = [f"--skip={rule}" for rule in options.skip]
    results = []
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for subject in chosen:
            result = measuring.measure(subject, options.contenders, options.seconds, skipped, pool)
            results.append(result)
            so_far = (f"{name} {tables.speeds(result, name)}" for name in options.contenders)
            print(f"{subject.name}: {'; '.join(so_far)}", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps([dataclasses.asdict(r) for r in results]))
    for group in dict.fromkeys(result.group for result in results):
        members = [result for result in results if result.group == group]
        cases = dict.fromkeys(" / ".join(member.cases) for member in members)
        print(f"### {group}: {'; '.join(cases)}", tables.table(members), "", sep="\n\n", end="")
    print("### Predicted times", tables.predictions(results), "", sep="\n\n", end="")
    if options.chart:
        from benchmarks.optimizer import chart

        chart.draw([each for each in results if each.group in ("fields", "lanes")], options.chart)
    losses = [line for result in results for line in tables.losses(result)]
    wrong = [pair for result in results for pair in tables.wrong_outputs(result)]
    for line in losses or ["No variant of ours is behind its best rival by more than noise"]:
        print(f"- {line}.")
    for line in [line for _, line in wrong] or ["All outputs agree with the original's"]:
        print(f"- {line}.")
    return int(any(name in measuring.OURS for name, _ in wrong))


if __name__ == "__main__":
    sys.exit(main())
