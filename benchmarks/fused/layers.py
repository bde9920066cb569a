"""SplitMatMul against onnxruntime's own MatMul, for each piece and batched."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_matmul
from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.graph.builder import Builder

from ..kernel.buffers import Tensor
from . import sessions
from .report import Clock, Row, Times

_CASES = {  # Each layer's depth and width.
    "300 x (1 to 16, 8)": [(1 + 7 * i % 16, 8) for i in range(300)],
    **{
        f"{count} x ({depth}, {width})": [(depth, width)] * count
        for count, depth, width in [
            (26, 16, 1),
            (26, 16, 16),
            (8, 64, 64),
            (4, 256, 256),
            (2, 1024, 512),
        ]
    },
}


def suite(clock: Clock) -> Iterator[Row]:
    for (label, shapes), batch in itertools.product(_CASES.items(), (1, 64, 1024)):
        noise = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
        starts = [0, *itertools.accumulate(depth for depth, _ in shapes)]
        layers = [
            Layer(start, noise(shape) / shape[0], noise(shape[1]))
            for start, shape in zip(starts, shapes, strict=False)
        ]
        x = noise((batch, starts[-1]))
        pieces = [x[:, e.start :][:, : len(e.matrix)] @ e.matrix + e.bias for e in layers]
        expected = np.maximum(np.hstack(pieces), 0)
        output = Tensor(expected.shape, "float32")
        forms = {"SplitMatMul": _fused, "A MatMul each": _apart, "Batched": _batched}
        runs = {
            name: sessions.bound(
                functools.partial(form, layers=layers), [{"x": x}], output, clock.threads
            )
            for name, form in forms.items()
        }
        sessions.check(runs, expected, output)
        yield clock.row(label + ("" if split_matmul.pays(shapes) else " *"), batch, runs, _ratios)


def _fused(b: Builder, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
    return split_matmul.write(b, x, layers, Activation.RELU)


def _apart(b: Builder, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
    sizes = b.integers([len(layer.matrix) for layer in layers])
    pieces = b.node("Split", [x, sizes], len(layers), axis=1).outputs
    results = [
        b.op("Relu", b.op("Gemm", piece, b.constant(e.matrix), b.constant(np.asarray(e.bias))))
        for piece, e in zip(pieces, layers, strict=True)
    ]
    return b.op("Concat", *results, axis=1)


def _batched(b: Builder, x: ir.Value, layers: Sequence[Layer]) -> ir.Value:
    """Layers of unequal depths have no such form, and are timed apart again."""
    if len({layer.matrix.shape for layer in layers}) > 1:
        return _apart(b, x, layers)
    lanes = b.op("Transpose", b.op("Reshape", x, b.integers([0, len(layers), -1])), perm=[1, 0, 2])
    products = b.op("MatMul", lanes, b.constant(np.stack([layer.matrix for layer in layers])))
    joined = b.op("Flatten", b.op("Transpose", products, perm=[1, 0, 2]))
    bias = np.concatenate([np.asarray(layer.bias) for layer in layers])
    return b.op("Relu", b.op("Add", joined, b.constant(bias)))


def _ratios(times: Times) -> Times:
    return {"Speed-up": min(times["A MatMul each"], times["Batched"]) / times["SplitMatMul"]}
