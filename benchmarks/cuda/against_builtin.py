"""Check and time each of our ops against the built-in ones that it replaces.

python -m benchmarks.cuda.against_builtin
"""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx

import splitv_onnx as sv
from benchmarks.cuda import subjects, trial
from benchmarks.cuda.cases import load_cases
from models.fields import Feeds

_FRONTS = [
    ("SplitGather", "lookups", subjects.LOOKUPS),
    ("SplitGather", "bags", subjects.FIXED_BAGS),
    ("SplitMatMul", "layers", subjects.LAYERS),
]


class Pair(NamedTuple):
    op: str
    case: str
    builtin: onnx.ModelProto
    ours: onnx.ModelProto
    feeds: Feeds
    expected: list[Any]


def fused_pairs() -> Iterator[Pair]:
    for op, name, part in _FRONTS:
        subject = subjects.front(part)
        ours = subject.optimized("custom", 64)
        if all(node.op_type != op for node in ours.graph.node):
            raise sv.ModelError(f"optimize made no {op} of the {name}")
        for batch in trial.BATCHES:
            feeds = subject.feeds(batch)
            expected = trial.on_the_cpu(subject.model, feeds)
            yield Pair(op, f"{name}, batch {batch}", subject.model, ours, feeds, expected)


def split_pairs(megabytes: int) -> Iterator[Pair]:
    for original in load_cases().values():
        for factor in sorted({1, max(1, (megabytes << 20) // original.bytes)}):
            case = original.grown(factor)
            op = sv.SplitV(case.sizes, case.axis, len(case.sizes))
            builtin, ours = (op.to_model(case.shape, case.dtype, t) for t in ("standard", "custom"))
            bits = np.random.default_rng(0).bytes(case.bytes)
            x = np.frombuffer(bits, case.dtype).reshape(case.shape)
            yield Pair("SplitV", f"{case.name} x{factor}", builtin, ours, {"x": x}, list(op(x)))


def compare(options: argparse.Namespace) -> bool:
    is_well = True
    for pairs, tolerance in [(fused_pairs(), 1e-4), (split_pairs(options.megabytes), 0)]:
        for pair in pairs:
            builtin, ours = (
                trial.attempt(options, model, pair.feeds, pair.expected, tolerance=tolerance)
                for model in (pair.builtin, pair.ours)
            )
            print(pair.op, pair.case, *builtin, *ours, sep="\t", flush=True)
            is_well &= ours.verdict == trial.RIGHT
    return is_well


def main() -> None:
    parser = trial.parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=128, help="the size to grow each split to")
    options = parser.parse_args()
    trial.report("op case builtin_us builtin ours_us ours", lambda: compare(options))


if __name__ == "__main__":
    main()
