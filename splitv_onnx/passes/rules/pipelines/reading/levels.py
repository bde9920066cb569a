"""Elementwise ops on a column's levels, for those where numpy gives onnxruntime's very bits."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import TEXT, Dtype, Settings

COMPARISONS: dict[str, Callable[..., Array]] = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_EXACT: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Div": np.divide,
    "Equal": np.equal,
    "IsNaN": np.isnan,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Scaler": lambda x, offset, scale: (x - offset) * scale,
    "Sub": np.subtract,
    "Where": np.where,
    "Xor": np.logical_xor,
}
KNOWN = frozenset((*_EXACT, "Binarizer", "Cast", "Imputer"))


def evaluate(
    op_type: str, operands: Sequence[Any], dtype: Dtype, settings: Settings
) -> Array | None:
    """Give None for another op, and where the node would fail or the processor has a say."""
    first, result = operands[0], None
    with np.errstate(all="ignore"):
        if op_type in _EXACT:
            result = _EXACT[op_type](*operands)
        elif op_type == "Cast" and _converts_plainly(first, dtype):
            result = first
        elif op_type == "Binarizer" and not np.isnan(first).any():
            result = first > 0
        elif op_type == "Imputer":
            ((_, mark),) = settings
            result = np.where(
                first != first if math.isnan(mark) else first == mark, *operands[::-1]
            )
        return None if result is None else result.astype(dtype, copy=False)


def _converts_plainly(levels: Array, dtype: Dtype) -> bool:
    if levels.dtype.kind == "f" and dtype.kind == "i":
        return bool((abs(levels) < float(np.iinfo(dtype).max // 2)).all())
    return TEXT not in (levels.dtype, dtype)
