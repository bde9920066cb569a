"""Python numbers and tuples, which are mostly shapes. What is static is computed here."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import onnx

from splitv_onnx.converters._mindir.builder import (
    BOOL,
    FLOAT,
    INT64,
    Builder,
    Number,
    Tensor,
)
from splitv_onnx.converters._mindir.rules import arithmetic
from splitv_onnx.converters._mindir.rules.table import rule

Operation = Callable[[Builder, Any, Any], Any]


def _is_float(value: Number) -> bool:
    if isinstance(value, Tensor):
        return onnx.helper.tensor_dtype_to_np_dtype(value.dtype).kind == "f"
    return isinstance(value, float)


def _binary(
    op_types: str, compute: Callable[[Any, Any], Any], write: Operation, dtype: int = INT64
) -> Operation:
    @rule(op_types)
    def apply(g: Builder, a: Any, b: Any) -> Any:
        if not isinstance(a, Tensor) and not isinstance(b, Tensor):
            return compute(a, b)
        g.result_dtype = FLOAT if _is_float(a) or _is_float(b) else dtype
        return write(g, g.cast(a, g.result_dtype), g.cast(b, g.result_dtype))

    return apply


def _onnx(op_type: str) -> Operation:
    return lambda g, a, b: g.op(op_type, a, b)


add = _binary("ScalarAdd", operator.add, _onnx("Add"))
multiply = _binary("ScalarMul", operator.mul, _onnx("Mul"))
floor_divide = _binary("ScalarFloorDiv", operator.floordiv, arithmetic.floor_divide)
_binary("ScalarSub", operator.sub, _onnx("Sub"))
_binary("ScalarDiv", operator.truediv, _onnx("Div"), FLOAT)
_binary("ScalarMod", operator.mod, arithmetic.remainder)
_binary("ScalarPow", operator.pow, _onnx("Pow"))
_binary("ScalarLt", operator.lt, _onnx("Less"))
_binary("ScalarLe", operator.le, functools.partial(arithmetic.compare, "LessOrEqual"))
_binary("ScalarGt", operator.gt, _onnx("Greater"))
_binary("ScalarGe", operator.ge, functools.partial(arithmetic.compare, "GreaterOrEqual"))
_equal_numbers = _binary("ScalarEq", operator.eq, _onnx("Equal"))


@rule("ScalarEq is_")
def _equal(g: Builder, a: Any, b: Any) -> Any:
    if a is b or a is None or b is None:
        return a is b
    for length, other in ((a, b), (b, a)):
        # MindSpore's own layers look for -1 and -2, its marks for unknown, in shapes.
        if isinstance(length, Tensor) and length.symbol and isinstance(other, int) and other < 0:
            return False
    return _equal_numbers(g, a, b)


@rule("BoolNot")
def _not(g: Builder, a: Any) -> Any:
    return g.op("Not", g.cast(a, BOOL)) if isinstance(a, Tensor) else not a


def _any(g: Builder, conditions: Sequence[Any]) -> Any:
    pending = [condition for condition in conditions if isinstance(condition, Tensor)]
    if any(condition is True for condition in conditions):
        return True
    return functools.reduce(lambda a, b: g.op("Or", a, b), pending) if pending else False


@rule("tuple_equal list_equal")
def _sequences_equal(g: Builder, a: Sequence[Any], b: Sequence[Any]) -> Any:
    if len(a) != len(b):
        return False
    return _not(g, _any(g, [_not(g, _equal(g, *pair)) for pair in zip(a, b, strict=True)]))


@rule("InSequence")
def _contains(g: Builder, wanted: Any, sequence: Sequence[Any]) -> Any:
    return _any(g, [_equal(g, wanted, item) for item in sequence])


@rule("ScalarToTensor ScalarCast")
def _to_tensor(g: Builder, value: Number, dtype: int) -> Number:
    return g.cast(value, arithmetic.element_type(dtype))


@rule("TensorToScalar")
def _to_scalar(g: Builder, x: Tensor) -> Any:
    return g.items(x)[0]


@rule("ScalarBool")
def _to_bool(g: Builder, value: Any) -> Any:
    return _not(g, _not(g, value))


rule("ScalarUsub")(lambda g, value: multiply(g, value, -1))
rule("Shape")(lambda g, x: g.lengths(x))
rule("TensorShape")(lambda g, x: g.vector(g.lengths(x)))
rule("Rank")(lambda g, x: x.rank)
rule("Size")(lambda g, x: functools.reduce(functools.partial(multiply, g), g.lengths(x), 1))
rule("array_len")(lambda g, x: g.length(x, 0))
rule("sequence_len")(lambda g, items: len(items))
rule("SequenceAdd")(lambda g, a, b: (*a, *b))
rule("SequenceSlice")(lambda g, items, start, stop, step: items[start:stop:step])
rule("TupleToList ListToTuple")(lambda g, items: items)
rule("TensorToTuple TensorToList")(lambda g, x: g.items(x))
rule("TupleToTensor ListToTensor")(lambda g, items, dtype=None: g.vector(items, g.result_dtype))
rule("make_range")(lambda g, *bounds: tuple(range(*bounds)))
