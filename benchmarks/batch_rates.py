"""Fitting the rates of `batch`'s cost model to this machine.

Each graph of `lane_graphs` is timed as it is, and batched in each style, at several batch sizes.
The rates are the least-squares fit of the relative errors.
"""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx

import splitv_onnx as sv
from benchmarks.lane_graphs import RANDOM, families
from benchmarks.predicting import RATES, work_in
from splitv_onnx import files
from splitv_onnx.passes.batching.cost.rates import NANOSECONDS
from splitv_onnx.passes.rewrite.report import OptimizeReport
from splitv_onnx.passes.rewrite.sweep import Recipe, sweep
from splitv_onnx.passes.rules import batch
from splitv_onnx.passes.rules.cleanup import idle, reshapes
from splitv_onnx.passes.rules.splits import slices, unused_pieces
from splitv_onnx.shapes import workload
from splitv_onnx.targets.emitting import Target
from splitv_onnx.timing import stopwatch

BATCHES = (1, 16, 128, 1024)
_PULL = 0.2
"""How firmly a rate that the timings say little about stays where it is."""
_PULL_OF_PACE = 0.5


def variants(source: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    yield source
    seen = set()
    rules = (idle.RULE, reshapes.RULE, slices.RULE, batch.RULE, unused_pieces.RULE)
    choices = [(Target.STANDARD, style) for style in batch.RULE.variants]
    for target, style in [*choices, (Target.CUSTOM, batch.RULE.variants[0])]:
        model = files.load(source)
        workload.infer_with_hints(model, {})
        sweep(
            model,
            Recipe(rules, {}, target, {batch.RULE.name: style}, frozenset(batch.RULE.switches)),
            OptimizeReport(),
        )
        outline = tuple((n.op_type, n.attributes.get_ints("perm")) for n in model.graph)
        if outline not in seen:
            seen.add(outline)
            yield files.to_proto(sv.passes.RepairPass()(model).model)


def measurements(seconds: float) -> Iterator[tuple[str, Counter[str], float]]:
    for name, source in families():
        models = list(variants(source))
        sessions = [stopwatch.timed_session(model, threads=1) for model in models]
        dims = [dim.dim_value for dim in source.graph.input[0].type.tensor_type.shape.dim[1:]]
        for size in BATCHES:
            feeds = {"x": RANDOM.uniform(0, 99, (size, *dims)).astype(np.float32)}
            samples = stopwatch.interleave(sessions, feeds, seconds, clock=time.thread_time)
            for model, each in zip(models, np.percentile(samples, 25, axis=1), strict=True):
                yield f"{name}, batch {size}", work_in(model, {"x": (size, *dims)}), 1e9 * each


def fit(rows: list[tuple[str, Counter[str], float]]) -> tuple[dict[str, float], np.ndarray]:
    """Give the rates, and each row's predicted time over its measured one."""
    old = RATES
    amounts = np.array([[work[kind] for kind in old] for _, work, _ in rows])
    shares = amounts * list(old.values()) / np.array([[taken] for *_, taken in rows])
    # The machine's pace drifts, but is one for the graphs that took turns.
    names = list(dict.fromkeys(name for name, *_ in rows))
    turns = np.eye(len(names))[[names.index(name) for name, *_ in rows]]
    pulls = np.array([_PULL] * len(old) + [_PULL_OF_PACE] * len(names))
    logs = np.zeros(len(pulls))
    for _ in range(60):  # Gauss-Newton on logarithms, which keeps every rate positive.
        parts = shares * np.exp(logs[: len(old)])
        ratios = parts.sum(axis=1) * np.exp(turns @ logs[len(old) :])
        slopes = np.hstack([parts / parts.sum(axis=1, keepdims=True), turns])
        errors = np.concatenate([np.log(ratios), pulls * logs])
        logs -= 0.3 * np.linalg.lstsq(np.vstack([slopes, np.diag(pulls)]), errors, rcond=None)[0]
    return {kind: old[kind] * np.exp(log) for kind, log in zip(old, logs, strict=False)}, ratios


def report(seconds: float) -> None:
    rows = list(measurements(seconds))
    rates, ratios = fit(rows)
    print("batch: measured microseconds (predicted over measured), as it is and in each style")
    lines: dict[str, str] = {}
    for (name, _, taken), ratio in zip(rows, ratios, strict=True):
        lines[name] = lines.get(name, f"  {name:42}") + f" {taken / 1e3:9.1f} ({ratio:4.2f})"
    print(*lines.values(), sep="\n")
    print(f"median error {np.median(abs(ratios - 1)):.0%}; for passes/batching/cost/rates.py:")
    print(*(f'    "{kind}": {float(f"{rates[kind]:.3g}")},' for kind in NANOSECONDS), sep="\n")
