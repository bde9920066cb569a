"""Division that rounds, and remainders. Both operands have one type by then."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    DOUBLE,
    Number,
    Tensor,
)

_Operation: TypeAlias = Callable[[Builder, Tensor, Tensor], Tensor]


def floor_divide(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    if a.kind != "f":
        # ONNX divides integers towards zero, so take off the remainder first.
        return g.op("Div", a if a.symbol and _is_positive(b) else _whole_part(g, a, b), b)
    # In float32, 1 / 0.1 rounds up to 10. MindSpore divides in float64, and so gets 9.
    return g.cast(g.op("Floor", g.math("Div", g.cast(a, DOUBLE), b)), a.dtype)


def _is_positive(x: Tensor) -> bool:
    return x.data is not None and bool((x.data > 0).all())


def _whole_part(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return g.op("Sub", a, remainder(g, a, b))


def remainder(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """The result has the sign of `b`."""
    if a.kind != "f":
        return g.op("Mod", a, b)
    wide = g.cast(a, DOUBLE), g.cast(b, DOUBLE)
    return g.cast(g.op("Sub", wide[0], g.op("Mul", floor_divide(g, *wide), wide[1])), a.dtype)


def _truncated(g: Builder, x: Tensor) -> Tensor:
    if x.kind != "f":
        return x
    return where(g, g.math("Less", x, 0), g.op("Ceil", x), g.op("Floor", x))


def _truncating_divide(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return _truncated(g, g.op("Div", a, b))


def _truncating_remainder(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """The result has the sign of `a`."""
    return g.op("Sub", a, g.op("Mul", _truncating_divide(g, a, b), b))


def _exact_remainder(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return g.op("Mod", a, b, fmod=1) if a.kind == "f" else _truncating_remainder(g, a, b)


def _wide_remainder(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    if a.kind != "f":
        return _truncating_remainder(g, a, b)
    return g.cast(_truncating_remainder(g, g.cast(a, DOUBLE), g.cast(b, DOUBLE)), a.dtype)


def _divide_or_zero(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    is_zero = g.math("Equal", b, 0)
    return where(g, is_zero, 0, g.op("Div", a, b if b.kind == "f" else where(g, is_zero, 1, b)))


def _in_result_type(operation: _Operation, g: Builder, a: Number, b: Number) -> Tensor:
    return operation(g, g.cast(a, g.result_dtype), g.cast(b, g.result_dtype))


@rule("DivMod DivMods")
def _divide(g: Builder, a: Number, b: Number, rounding_mode: int | None) -> Tensor:
    modes = {None: lambda g, a, b: g.op("Div", a, b), 1: _truncating_divide, 2: floor_divide}
    return _in_result_type(meaning("rounding_mode", rounding_mode, modes), g, a, b)


for _names, _operation in {
    "FloorDiv FloorDivScalar InplaceFloorDivide InplaceFloorDivides": floor_divide,
    "FloorMod RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor": remainder,
    "DivNoNan": _divide_or_zero,
    "TruncateDiv": _truncating_divide,
    # MindSpore's three kernels for one function round in three ways.
    "FmodScalar FmodTensor": _truncating_remainder,
    "TruncateMod": _exact_remainder,
    "Mod": _wide_remainder,
}.items():
    rule(_names)(functools.partial(_in_result_type, _operation))
rule("Trunc")(_truncated)
