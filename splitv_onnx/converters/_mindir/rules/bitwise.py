"""Operations on bits, in arithmetic: ONNX has them only from opset 18, which few runtimes read."""

from __future__ import annotations

import functools

import onnx

from splitv_onnx import spec
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules.arithmetic import calculate
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    INT64,
    Number,
    Tensor,
)


def _bits(g: Builder, x: Tensor, width: int) -> Tensor:
    """Give the bits of an int64 along a new last axis, the lowest first and the sign last."""
    column, powers = g.op("Unsqueeze", x, g.vector([-1])), [1 << k for k in range(width - 1)]
    is_negative = g.math("Less", column, 0)
    # Moved up into the positive numbers, each keeps its other bits.
    low = g.op("Sub", column, g.math("Mul", g.cast(is_negative, INT64), -(1 << width - 1)))
    digits = g.math("Mod", g.op("Div", low, g.vector(powers)), 2)
    return g.op("Concat", g.cast(digits, BOOL), is_negative, axis=-1)


def _combine(op_type: str, g: Builder, a: Number, b: Number) -> Tensor:
    if g.result_dtype == BOOL:
        return calculate(op_type, g, a, b)
    a, b = (g.cast(g.cast(x, g.result_dtype), INT64) for x in (a, b))
    for x, mask in ((a, b), (b, a)):
        ones = mask.data.item() if mask.data is not None and mask.rank == 0 else -1
        if op_type == "And" and 0 <= ones < spec.INT64_MAX and not ones & (ones + 1):
            return g.math("Mod", x, ones + 1)  # The usual use: keep the lowest bits of a hash.
    element = onnx.helper.tensor_dtype_to_np_dtype(g.result_dtype)
    width = min(8 * element.itemsize + (element.kind == "u"), 64)
    bits = g.op(op_type, _bits(g, a, width), _bits(g, b, width))
    weights = [*(1 << k for k in range(width - 1)), -(1 << width - 1)]
    return g.op("MatMul", g.cast(bits, INT64), g.vector(weights))


@rule("Invert BitwiseNot")
def _invert(g: Builder, x: Tensor) -> Tensor:
    return g.op("Not", x) if x.dtype == BOOL else g.math("Sub", -1, g.cast(x, INT64))


for _op_type in ("And", "Or", "Xor"):
    _name = f"Bitwise{_op_type}"
    rule(f"{_name} {_name}Scalar {_name}Tensor")(functools.partial(_combine, _op_type))
