"""Variances and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import scalars
from splitv_onnx.converters._mindir.rules.reductions import Axes, axes_of, reduce
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    DOUBLE,
    FLOAT,
    Number,
    Tensor,
)


def widened(g: Builder, x: Tensor) -> Tensor:
    """Squares overflow 16 bits, so MindSpore too takes statistics in 32."""
    return x if x.dtype == DOUBLE else g.cast(x, FLOAT)


@rule("VarMean")
def _variance_and_mean(
    g: Builder, x: Tensor, axis: Axes, correction: int, keep_dims: bool
) -> tuple[Tensor, Tensor]:
    x = widened(g, x)
    centred = g.op("Sub", x, reduce("ReduceMean", g, x, axis, keep_dims=True))
    squares = reduce("ReduceSum", g, g.op("Mul", centred, centred), axis, keep_dims)
    count = scalars.product(g, [g.length(x, k) for k in axes_of(g, x, axis)])
    freedom = scalars.larger(g, scalars.subtract(g, count, correction), 0)
    return g.math("Div", squares, freedom), reduce("ReduceMean", g, x, axis, keep_dims)


@rule("ReduceStd StdMean")
def _deviation_and_mean(
    g: Builder, x: Tensor, axis: Axes, unbiased: int, keep_dims: bool
) -> tuple[Tensor, Tensor]:
    variance, mean = _variance_and_mean(g, x, axis, int(unbiased), keep_dims)
    return g.op("Sqrt", variance), mean


@rule("LinalgVectorNorm Norm")
def _norm(
    g: Builder, x: Tensor, order: float, axis: Axes, keep_dims: bool, dtype: object = None
) -> Tensor:
    x = widened(g, g.cast(x, g.result_dtype))
    if order in (1, 2):
        return reduce(f"ReduceL{order:.0f}", g, x, axis, keep_dims)
    if order == 0:
        return reduce("ReduceSum", g, g.cast(g.cast(x, BOOL), x.dtype), axis, keep_dims)
    if math.isinf(order):
        return reduce("ReduceMax" if order > 0 else "ReduceMin", g, g.op("Abs", x), axis, keep_dims)
    total = reduce("ReduceSum", g, g.math("Pow", g.op("Abs", x), order), axis, keep_dims)
    return g.math("Pow", total, 1 / order)


@rule("LpNorm LpNormV2")
def _norm_at_least(
    g: Builder, x: Tensor, p: float, axis: Axes, keep_dims: bool, epsilon: float
) -> Tensor:
    return g.math("Max", _norm(g, x, p, axis, keep_dims), epsilon)


@rule("ClipByNorm")
def _at_most_as_long(g: Builder, x: Tensor, limit: Number, *, axis: Axes) -> Tensor:
    if len(axes_of(g, x, axis)) < x.rank:
        g.caution(
            "clips each row by its own norm, as MindSpore documents. On a CPU, MindSpore 2.10 "
            "itself gives other values"
        )
    x = widened(g, x)
    length = reduce("ReduceL2", g, x, axis, keep_dims=True)
    return g.op("Div", g.math("Mul", x, limit), g.math("Max", length, limit))


@rule("L2Normalize")
def _unit_length(g: Builder, x: Tensor, *, axis: Sequence[int], epsilon: float) -> Tensor:
    x = widened(g, x)
    squares = reduce("ReduceSum", g, g.op("Mul", x, x), axis, keep_dims=True)
    return g.op("Div", x, g.op("Sqrt", g.math("Max", squares, epsilon)))


rule("Var")(lambda g, *arguments: _variance_and_mean(g, *arguments)[0])
rule("Std")(lambda g, *arguments: _deviation_and_mean(g, *arguments)[0])
