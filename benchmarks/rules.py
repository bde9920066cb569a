"""Where each rule that can lose does win. Its thresholds are read from these tables.

Run `python -m benchmarks.rules`. Each figure is the time with the rule over the time without.
"""

import argparse
import itertools
from collections.abc import Sequence

import numpy as np
import onnx

import splitv_onnx as sv
from benchmarks import batch_rates
from splitv_onnx import files
from splitv_onnx.passes.rewrite.context import ALWAYS, Variant
from splitv_onnx.passes.rewrite.report import OptimizeReport
from splitv_onnx.passes.rewrite.sweep import Recipe, sweep
from splitv_onnx.passes.rules import RULES
from splitv_onnx.shapes.inference import infer
from splitv_onnx.timing import stopwatch

RANDOM = np.random.default_rng(0)
STYLES = ("rows", "columns")


def build(
    body: str, shape: Sequence[int], outputs: Sequence[str], **constants: Sequence[int]
) -> onnx.ModelProto:
    """Constants named w... are weights, and are given by their shape."""
    declared = ", ".join(f"float[{', '.join('?' * len(shape))}] {name}" for name in outputs)
    header = f'<ir_version: 8, opset_import: ["" : 18]> g (float{list(shape)} x) => ({declared})'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    for name, numbers in constants.items():
        is_weight = name.startswith("w")
        array = RANDOM.standard_normal(numbers, np.float32) if is_weight else np.array(numbers)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def ratios(source: onnx.ModelProto, rule: str, choices: Sequence[Variant], seconds: float) -> str:
    variants = [source]
    for choice in choices:
        model = files.load(source)
        infer(model)
        sweep(
            model,
            Recipe(tuple(r for r in RULES if r.name == rule), {}, None, {rule: choice}),
            OptimizeReport(),
        )
        variants.append(sv.convert(files.to_proto(sv.passes.RepairPass()(model).model)))
    shape = [dim.dim_value for dim in source.graph.input[0].type.tensor_type.shape.dim]
    sessions = [stopwatch.timed_session(variant, threads=1) for variant in variants]
    samples = stopwatch.interleave(
        sessions, {"x": RANDOM.standard_normal(shape, np.float32)}, seconds
    )
    return " ".join(f"{ratio:6.2f}" for ratio in np.median(samples[1:] / samples[0], axis=1))


def grouping(seconds: float) -> None:
    print(f"{'group-matmuls, by style':34}", *(f"{style[:6]:>6}" for style in STYLES))
    for (most, out), rows in itertools.product([(4, 4), (16, 8), (32, 16)], [1, 8, 64, 1024]):
        fields = range(128)
        depths = [1 + k % most for k in fields]
        body = f"{', '.join(f'p{k}' for k in fields)} = Split <axis = 1> (x, s) "
        body += "".join(f"h{k} = Gemm(p{k}, w{k}, wb) r{k} = Relu(h{k}) " for k in fields)
        body += f"y = Concat <axis = 1> ({', '.join(f'r{k}' for k in fields)})"
        weights = {f"w{k}": (depths[k], out) for k in fields}
        model = build(body, (rows, sum(depths)), ["y"], s=depths, wb=(out,), **weights)
        figures = ratios(model, "group-matmuls", STYLES, seconds)
        print(f"{f'  up to {most} by {out}, {rows} rows':34}", figures, flush=True)


def pushed_up(
    layer: str, shape: Sequence[int], weights: Sequence[int], sizes: list[int], seconds: float
) -> str:
    names = [f"y{k}" for k in range(len(sizes))]
    body = f"h = {layer}(x, w) r = Relu(h) {', '.join(names)} = Split <axis = 1> (r, s)"
    model = build(body, shape, names, w=weights, s=sizes)
    return ratios(model, "push-up", [ALWAYS], seconds)


def pushing_up(seconds: float) -> None:
    counts = (2, 3, 4, 8)
    print(f"{'push-up, by piece count':34}", *(f"{count:6}" for count in counts))
    for kernel, (inputs, side), size in itertools.product(
        [1, 3], [(32, 80), (256, 20)], [8, 16, 32, 58, 64]
    ):
        shape = (1, inputs, side, side)
        row = [
            pushed_up("Conv", shape, (n * size, inputs, kernel, kernel), [size] * n, seconds)
            for n in counts
        ]
        print(
            f"{f'  Conv {kernel}x{kernel}, {inputs}x{side}x{side} to {size}':34}", *row, flush=True
        )
    for rows, inputs, size in itertools.product([1, 16, 512], [64, 768], [16, 128, 768]):
        row = [
            pushed_up("MatMul", (rows, inputs), (inputs, n * size), [size] * n, seconds)
            for n in counts
        ]
        print(f"{f'  MatMul {rows}x{inputs} to {size}':34}", *row, flush=True)


def cutting(seconds: float) -> None:
    widths = (1, 2, 4, 16, 64, 1024)
    print(f"{'unused-pieces, by piece width':34}", *(f"{width:6}" for width in widths))
    for used, unused in [(1, 0.25), (1, 1), (1, 8), (2, 2), (4, 4), (4, 32)]:
        row = []
        for width in widths:
            names, sizes = (
                [f"y{k}" for k in range(used)],
                [width] * used + [max(1, int(width * unused))],
            )
            body = f"{', '.join(names)}, rest = Split <axis = 1> (x, s)"
            model = build(body, (2**19 // sum(sizes), sum(sizes)), names, s=sizes)
            row.append(ratios(model, "unused-pieces", [ALWAYS], seconds))
        print(f"{f'  {used} used, {unused} unused':34}", *row, flush=True)


def main() -> None:
    tables = {
        "batch": batch_rates.report,
        "group-matmuls": grouping,
        "push-up": pushing_up,
        "unused-pieces": cutting,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each measurement")
    options = parser.parse_args()
    for rule in options.rules:
        tables[rule](options.seconds)


if __name__ == "__main__":
    main()
