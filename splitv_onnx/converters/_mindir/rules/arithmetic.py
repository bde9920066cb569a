"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
import math

import numpy as np
import onnx

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Number,
    Tensor,
    UnsupportedError,
)
from splitv_onnx.converters._mindir.reader import Recorded
from splitv_onnx.converters._mindir.rules.table import rule

_SAME_NAME = "Abs Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal"
_UNARY = {
    **{name: name for name in f"{_SAME_NAME} Sign Sin Sinh Sqrt Tan".split()},
    **{f"{name}Ext": name for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan")},
    "ACos": "Acos",
    "LogicalNot": "Not",
}
_BINARY = {
    "Add": "Add",
    "Sub": "Sub",
    "Mul Muls InplaceMul InplaceMuls": "Mul",
    "Div Divs RealDiv InplaceDiv InplaceDivs": "Div",
    "Pow PowTensorScalar PowScalarTensor": "Pow",
    "Maximum": "Max",
    "Minimum": "Min",
    "LogicalAnd BitwiseAnd BitwiseAndTensor": "And",
    "LogicalOr BitwiseOr BitwiseOrTensor": "Or",
    "LogicalXor": "Xor",
}
_COMPARISONS = {
    "Equal EqScalar": "Equal",
    "Less LessScalar": "Less",
    "LessEqual": "LessOrEqual",
    "Greater": "Greater",
    "GreaterEqual GreaterEqualScalar": "GreaterOrEqual",
}
# By MindSpore's number for each.
_ELEMENT_TYPES = {
    30: "BOOL",
    **dict(enumerate(("INT8", "INT16", "INT32", "INT64"), start=32)),
    **dict(enumerate(("UINT8", "UINT16", "UINT32", "UINT64"), start=37)),
    **dict(enumerate(("FLOAT16", "FLOAT", "DOUBLE", "BFLOAT16"), start=42)),
}
_numpy_type = onnx.helper.tensor_dtype_to_np_dtype


def element_type(dtype: int | Recorded) -> int:
    if isinstance(dtype, Recorded):
        return dtype.dtype
    return onnx.TensorProto.DataType.Value(_ELEMENT_TYPES[dtype])


def calculate(op_type: str, g: Builder, *operands: Number) -> Tensor:
    """Apply an ONNX operator in the type of MindSpore's result."""
    return g.op(op_type, *(g.cast(operand, g.result_dtype) for operand in operands))


def _is_integer(dtype: int) -> bool:
    return _numpy_type(dtype).kind in "iu"


def compare(op_type: str, g: Builder, a: Number, b: Number) -> Tensor:
    operands = [_numpy_type(x.dtype) if isinstance(x, Tensor) else x for x in (a, b)]
    dtype = onnx.helper.np_dtype_to_tensor_dtype(np.result_type(*operands))
    pair = g.cast(a, dtype), g.cast(b, dtype)
    if op_type.endswith("OrEqual"):  # Spelt out, so that the model can go down to opset 11.
        return g.op("Or", g.op(op_type.removesuffix("OrEqual"), *pair), g.op("Equal", *pair))
    return g.op(op_type, *pair)


def _scaled(op_type: str, g: Builder, a: Number, b: Number, alpha: Number = 1) -> Tensor:
    return calculate(op_type, g, a, b if alpha == 1 else calculate("Mul", g, b, alpha))


for _names, _op_type in (_UNARY | _BINARY).items():
    rule(_names)(functools.partial(calculate, _op_type))
for _names, _op_type in _COMPARISONS.items():
    rule(_names)(functools.partial(compare, _op_type))
rule("AddExt AddScalar InplaceAddExt InplaceAddsExt")(functools.partial(_scaled, "Add"))
rule("SubExt SubScalar InplaceSubExt InplaceSubScalar")(functools.partial(_scaled, "Sub"))
rule("NotEqual")(lambda g, a, b: g.op("Not", compare("Equal", g, a, b)))
rule("Square")(lambda g, x: calculate("Mul", g, x, x))
rule("Rsqrt")(lambda g, x: g.op("Reciprocal", calculate("Sqrt", g, x)))
rule("Log2")(lambda g, x: calculate("Div", g, calculate("Log", g, x), math.log(2)))
rule("Log10")(lambda g, x: calculate("Div", g, calculate("Log", g, x), math.log(10)))
rule("Log1p")(lambda g, x: g.op("Log", calculate("Add", g, x, 1)))
rule("Expm1")(lambda g, x: calculate("Sub", g, calculate("Exp", g, x), 1))
rule("IsNan")(lambda g, x: g.op("IsNaN", x))
rule("AddN")(lambda g, terms: functools.reduce(functools.partial(calculate, "Add", g), terms))
rule("Cast")(lambda g, x, *_: g.cast(x, g.result_dtype))
rule("Identity Clone Contiguous TensorMove")(lambda g, x: g.op("Identity", x))


@rule("Round")
def _round(g: Builder, x: Tensor, decimals: int = 0) -> Tensor:
    if decimals:
        raise UnsupportedError("rounding to decimals")
    return g.op("Round", x)


@rule("FloorDiv FloorDivScalar")
def floor_divide(g: Builder, a: Number, b: Number) -> Tensor:
    if _is_integer(g.result_dtype):
        # ONNX divides integers towards zero, so take off the remainder first.
        return calculate("Div", g, calculate("Sub", g, a, remainder(g, a, b)), b)
    return g.op("Floor", calculate("Div", g, a, b))


@rule("FloorMod RemainderTensorTensor RemainderTensorScalar")
def remainder(g: Builder, a: Number, b: Number) -> Tensor:
    if _is_integer(g.result_dtype):
        return calculate("Mod", g, a, b)
    return calculate("Sub", g, a, calculate("Mul", g, floor_divide(g, a, b), b))


@rule("TruncateDiv")
def _truncating_divide(g: Builder, a: Number, b: Number) -> Tensor:
    quotient = calculate("Div", g, a, b)
    if _is_integer(g.result_dtype):
        return quotient
    return g.op("Mul", g.op("Sign", quotient), g.op("Floor", g.op("Abs", quotient)))


@rule("DivMod DivMods")
def _divide(g: Builder, a: Number, b: Number, rounding_mode: int | None) -> Tensor:
    if rounding_mode is None:
        return calculate("Div", g, a, b)
    return {1: _truncating_divide, 2: floor_divide}[rounding_mode](g, a, b)


@rule("ClampScalar ClampTensor InplaceClampScalar Hardtanh")
def clamp(g: Builder, x: Tensor, low: Number | None, high: Number | None) -> Tensor:
    bounds = [None if bound is None else g.cast(bound, g.result_dtype) for bound in (low, high)]
    if not any(bound and bound.rank for bound in bounds):
        return g.op("Clip", g.cast(x, g.result_dtype), *bounds)
    x = x if low is None else calculate("Max", g, x, low)
    return x if high is None else calculate("Min", g, x, high)


@rule("Select SelectV2")
def select(g: Builder, condition: Tensor, a: Number, b: Number) -> Tensor:
    return g.op("Where", condition, g.cast(a, g.result_dtype), g.cast(b, g.result_dtype))


rule("MaskedFill MaskedFillScalar InplaceMaskedFillScalar")(
    lambda g, x, mask, value: select(g, mask, value, x)
)
rule("Erfc")(lambda g, x: calculate("Sub", g, 1, calculate("Erf", g, x)))
rule("Trunc")(lambda g, x: _truncating_divide(g, x, 1))
rule("IsInf")(lambda g, x: compare("Equal", g, g.op("Abs", x), math.inf))
rule("IsFinite")(lambda g, x: compare("Less", g, g.op("Abs", x), math.inf))
