"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.reader import Recorded
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    FLOAT,
    INT64,
    Number,
    Tensor,
    UnsupportedError,
)

_SAME_NAME = "Acosh Asin Asinh Atan Atanh Cos Cosh Erf Neg Reciprocal Sin Sinh Sqrt Tan"
_OPERATORS = {
    **{name: name for name in f"Abs Add Sub {_SAME_NAME}".split()},
    **{f"{name}Ext": name for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan")},
    "ACos": "Acos",
    "Mul Muls InplaceMul InplaceMuls": "Mul",
    "Div Divs RealDiv InplaceDiv InplaceDivs": "Div",
    "Pow PowTensorScalar PowScalarTensor": "Pow",
    "Maximum": "Max",
    "Minimum": "Min",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "LogicalNot": "Not",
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
    return onnx.TensorProto.DataType.Value(meaning("dtype", dtype, _ELEMENT_TYPES))


def calculate(op_type: str, g: Builder, *operands: Number) -> Tensor:
    """Apply an ONNX operator in the type of MindSpore's result."""
    return g.op(op_type, *(g.cast(operand, g.result_dtype) for operand in operands))


def _common_type(a: Number, b: Number) -> int:
    """A float beats any integer, and a tensor beats a Python number of its own kind."""
    tensors = [x for x in (a, b) if isinstance(x, Tensor)]
    floats = [x for x in tensors if x.kind == "f"]
    if not floats and (isinstance(a, float) or isinstance(b, float)):
        return FLOAT
    if not floats and len(tensors) < 2:
        return INT64
    common = np.result_type(*(_numpy_type(x.dtype) for x in floats or tensors))
    return int(onnx.helper.np_dtype_to_tensor_dtype(common))


def compare(op_type: str, g: Builder, a: Number, b: Number) -> Tensor:
    dtype = _common_type(a, b)
    pair = g.cast(a, dtype), g.cast(b, dtype)
    if op_type.endswith("OrEqual"):  # Spelt out, so that the model can go down to opset 11.
        return g.op("Or", g.op(op_type.removesuffix("OrEqual"), *pair), g.op("Equal", *pair))
    return g.op(op_type, *pair)


def where(g: Builder, condition: Tensor, a: Number, b: Number) -> Tensor:
    """Choose in the type of the first tensor."""
    dtype = next((x.dtype for x in (a, b) if isinstance(x, Tensor)), g.result_dtype)
    return g.op("Where", condition, g.cast(a, dtype), g.cast(b, dtype))


def _scaled(op_type: str, g: Builder, a: Number, b: Number, alpha: Number = 1) -> Tensor:
    return calculate(op_type, g, a, b if alpha == 1 else calculate("Mul", g, b, alpha))


def _of_floats(op_type: str, g: Builder, x: Tensor) -> Tensor:
    return g.op(op_type, x) if x.kind == "f" else x


for _names, _op_type in _OPERATORS.items():
    rule(_names)(functools.partial(calculate, _op_type))
for _names, _op_type in _COMPARISONS.items():
    rule(_names)(functools.partial(compare, _op_type))
rule("AddExt AddScalar InplaceAddExt InplaceAddsExt")(functools.partial(_scaled, "Add"))
rule("SubExt SubScalar InplaceSubExt InplaceSubScalar")(functools.partial(_scaled, "Sub"))
rule("Exp", base=[-1], scale=[1], shift=[0])(functools.partial(calculate, "Exp"))
rule("Ceil")(functools.partial(_of_floats, "Ceil"))
rule("Floor")(functools.partial(_of_floats, "Floor"))
rule("Sign")(lambda g, x: g.op("Sign", x))
rule("NotEqual")(lambda g, a, b: g.op("Not", compare("Equal", g, a, b)))
rule("Square")(lambda g, x: calculate("Mul", g, x, x))
rule("SquaredDifference")(lambda g, a, b: g.math("Pow", calculate("Sub", g, a, b), 2))
rule("Rsqrt")(lambda g, x: g.op("Reciprocal", calculate("Sqrt", g, x)))
rule("Log2")(lambda g, x: g.math("Div", calculate("Log", g, x), math.log(2)))
rule("Log10")(lambda g, x: g.math("Div", calculate("Log", g, x), math.log(10)))
rule("Erfc")(lambda g, x: g.math("Sub", 1, calculate("Erf", g, x)))
rule("IsNan")(lambda g, x: g.op("Not", g.op("Equal", x, x)))
rule("IsInf")(lambda g, x: compare("Equal", g, g.op("Abs", x), math.inf))
rule("IsFinite")(lambda g, x: compare("Less", g, g.op("Abs", x), math.inf))
rule("Identity Clone Contiguous TensorMove")(lambda g, x: g.op("Identity", x))


@rule("AddN", ignoring="n")
def _total(g: Builder, terms: Sequence[Tensor]) -> Tensor:
    return functools.reduce(functools.partial(calculate, "Add", g), terms)


@rule("Cast", ignoring="DstT SrcT dst_type is_backed_cast")
def _cast(g: Builder, x: Number, dtype: object = None) -> Tensor:
    return g.cast(x, g.result_dtype)


@rule("Log", base=[-1], scale=[1], shift=[0])
def _log(g: Builder, x: Tensor) -> Tensor:
    if logits := x.made_from("Sigmoid"):  # onnxruntime's Sigmoid is 0 below -18.
        return log_sigmoid(g, logits)
    return calculate("Log", g, x)


@rule("LogSigmoid")
def log_sigmoid(g: Builder, x: Tensor) -> Tensor:
    return g.op("Neg", g.op("Softplus", calculate("Neg", g, x)))


@rule("Log1p")
def _log_of_one_plus(g: Builder, x: Tensor) -> Tensor:
    """The sum rounds a small x away, so add back what it lost."""
    x = g.cast(x, g.result_dtype)
    total = g.math("Add", x, 1)
    lost = g.op("Div", g.op("Sub", x, g.math("Sub", total, 1)), total)
    return g.op("Add", g.op("Log", total), where(g, g.math("Less", g.op("Abs", x), 1), lost, 0))


@rule("Expm1")
def _exp_minus_one(g: Builder, x: Tensor) -> Tensor:
    """This product is the difference, and stays exact near 0."""
    half = g.op("Tanh", calculate("Div", g, x, 2))
    return g.op("Mul", half, g.math("Add", calculate("Exp", g, x), 1))


@rule("Atan2 Atan2Ext")
def _angle(g: Builder, y: Tensor, x: Tensor) -> Tensor:
    y, x = g.cast(y, g.result_dtype), g.cast(x, g.result_dtype)
    # The reciprocal tells -0 from 0.
    is_below, is_left = (g.math("Less", g.op("Add", v, g.op("Reciprocal", v)), 0) for v in (y, x))
    slope = where(g, g.math("Equal", y, 0), 0, g.op("Div", y, x))
    turn = where(g, is_left, where(g, is_below, -math.pi, math.pi), 0)
    return g.op("Add", g.op("Atan", slope), turn)


@rule("Round")
def _round(g: Builder, x: Tensor, decimals: int = 0) -> Tensor:
    if decimals:
        raise UnsupportedError("rounding to decimals")
    return _of_floats("Round", g, x)


@rule("ClampScalar ClampTensor InplaceClampScalar Hardtanh")
def clamp(g: Builder, x: Tensor, low: Number | None, high: Number | None) -> Tensor:
    bounds = [None if bound is None else g.cast(bound, g.result_dtype) for bound in (low, high)]
    if not any(bound and bound.rank for bound in bounds):
        return g.op("Clip", g.cast(x, g.result_dtype), *bounds)
    x = x if low is None else calculate("Max", g, x, low)
    return x if high is None else calculate("Min", g, x, high)


@rule("Select SelectV2")
def select(g: Builder, condition: Tensor, a: Number, b: Number) -> Tensor:
    return where(g, condition, g.cast(a, g.result_dtype), b)


@rule("MaskedFill MaskedFillScalar InplaceMaskedFillScalar InplaceMaskedFillTensor")
def _fill_where(g: Builder, x: Tensor, mask: Tensor, value: Number) -> Tensor:
    return select(g, mask, value, x)


@rule("Lerp LerpScalar")
def _blend(g: Builder, start: Tensor, end: Tensor, weight: Number) -> Tensor:
    return calculate("Add", g, start, g.math("Mul", calculate("Sub", g, end, start), weight))


@rule("NanToNum")
def _finite(
    g: Builder, x: Tensor, nan: float | None, posinf: float | None, neginf: float | None
) -> Tensor:
    if x.kind != "f":
        return x
    largest = float(np.finfo(np.float16 if x.dtype == onnx.TensorProto.FLOAT16 else np.float32).max)
    y = where(g, g.op("Equal", x, x), x, nan or 0)
    y = where(g, g.math("Equal", x, math.inf), largest if posinf is None else posinf, y)
    return where(g, g.math("Equal", x, -math.inf), -largest if neginf is None else neginf, y)
