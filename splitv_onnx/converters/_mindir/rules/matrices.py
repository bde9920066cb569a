"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Tensor,
)
from splitv_onnx.converters._mindir.rules import layout, windows
from splitv_onnx.converters._mindir.rules.arithmetic import calculate
from splitv_onnx.converters._mindir.rules.table import rule


@rule("MatMul BatchMatMul MatMulExt BatchMatMulExt Mm")
def _product(
    g: Builder, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    a, b = (_transposed(g, x) if flip else x for x, flip in ((a, transpose_a), (b, transpose_b)))
    return calculate("MatMul", g, a, b)


def _transposed(g: Builder, x: Tensor) -> Tensor:
    """Store a weight transposed, so that the model holds a plain MatMul."""
    if x.data is None:
        return layout.swap_axes(g, x)
    return g.constant(x.data.swapaxes(-2, -1), name=f"{x.name}.T")


@rule("Dense")
def _dense(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _product(g, x, weight, transpose_b=weight.rank > 1)
    return product if bias is None else calculate("Add", g, product, bias)


@rule("BiasAdd")
def _bias_add(g: Builder, x: Tensor, bias: Tensor, format: int | str = 0) -> Tensor:
    windows.check_channels_first(format)
    return calculate("Add", g, x, per_channel(g, bias, x.rank))


def per_channel(g: Builder, values: Tensor, rank: int) -> Tensor:
    """Shape a vector so that it broadcasts along axis 1."""
    shape = [-1] + [1] * (rank - 2)
    if rank <= 2:
        return values
    if values.data is None:
        return layout.reshape(g, values, shape)
    return g.constant(values.data.reshape(shape), name=values.name)


@rule("Einsum")
def _einsum(g: Builder, operands: Sequence[Tensor], *, equation: str) -> Tensor:
    return g.op("Einsum", *operands, equation=equation)
