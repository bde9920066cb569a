"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, windows
from splitv_onnx.converters._mindir.rules.arithmetic import calculate
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import Tensor


@rule(
    "MatMul BatchMatMul MatMulExt BatchMatMulExt Mm",
    ignoring="adj_x1 adj_x2 transpose_x1 transpose_x2",
)
def _product(
    g: Builder, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    a, b = (layout.swap_axes(g, x) if on else x for x, on in ((a, transpose_a), (b, transpose_b)))
    g.equate([a.shape[-1]], [b.shape[-2:][0]])
    return calculate("MatMul", g, a, b)


@rule("Addmm Baddbmm")
def _product_plus(g: Builder, x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    product = g.math("Mul", _product(g, a, b), alpha)
    return g.op("Add", product, g.math("Mul", x, beta)) if beta else product


@rule("Dense", ignoring="has_bias")
def _dense(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _product(g, x, weight, transpose_b=weight.rank > 1)
    return product if bias is None else calculate("Add", g, product, bias)


@rule("BiasAdd")
def _bias_add(g: Builder, x: Tensor, bias: Tensor, format: int | str = 0) -> Tensor:
    windows.check_channels_first(format)
    return calculate("Add", g, x, per_channel(g, bias, x.rank))


def per_channel(g: Builder, values: Tensor, rank: int) -> Tensor:
    """Shape a vector so that it broadcasts along axis 1."""
    return layout.reshape(g, values, [-1] + [1] * (rank - 2))


rule("Outer")(lambda g, a, b: calculate("Mul", g, layout.unsqueeze(g, a, 1), b))


@rule("Einsum")
def _einsum(g: Builder, operands: Sequence[Tensor], *, equation: str) -> Tensor:
    return g.op("Einsum", *operands, equation=equation)
