"""Python numbers and tuples, which are mostly shapes. What is static is computed here."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.dims import Dim
from splitv_onnx.converters._mindir.reader import Recorded
from splitv_onnx.converters._mindir.rules import arithmetic, division
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    FLOAT,
    INT64,
    Index,
    Number,
    Tensor,
    known,
)

Operation: TypeAlias = Callable[[Builder, Any, Any], Any]


def _is_float(value: Number) -> bool:
    return value.kind == "f" if isinstance(value, Tensor) else isinstance(value, float)


def _binary(
    compute: Callable[[Any, Any], Any], write: str | Operation, dtype: int = INT64
) -> Operation:
    def apply(g: Builder, a: Any, b: Any) -> Any:
        if not isinstance(a, Tensor) and not isinstance(b, Tensor):
            return compute(a, b)
        pair = [g.cast(x, FLOAT if _is_float(a) or _is_float(b) else dtype) for x in (a, b)]
        return g.op(write, *pair) if isinstance(write, str) else write(g, *pair)

    return apply


def _dim(value: Any) -> Dim | None:
    """Give the dimension of which a number is the length, if it is known to be a length."""
    if isinstance(value, Tensor):
        return value.symbol if value.kind == "i" else None
    return value if type(value) is int and value >= 0 else None


def _is(value: Any, number: int) -> bool:
    return type(value) is int and value == number


def add(g: Builder, a: Any, b: Any) -> Any:
    if isinstance(a, Tensor) and a.dtype == INT64 and _is(b, 0):
        return a
    total = _binary(operator.add, "Add")(g, a, b)
    if isinstance(total, Tensor) and (first := _dim(a)) is not None and (second := _dim(b)):
        total.symbol = str(g.algebra.sum(first, second))
    return total


def multiply(g: Builder, a: Any, b: Any) -> Any:
    for x, other in ((a, b), (b, a)):
        if _dim(x) and _is(other, 1):
            return x
    product = _binary(operator.mul, "Mul")(g, a, b)
    if isinstance(product, Tensor) and (first := _dim(a)) and (second := _dim(b)):
        product.symbol = str(g.algebra.product([first, second]))
    return product


def floor_divide(g: Builder, a: Any, b: Any) -> Any:
    first, second = _dim(a), _dim(b)
    exact = g.algebra.quotient([first], [second]) if first and second else None
    if isinstance(exact, int):
        return exact
    quotient = _binary(operator.floordiv, division.floor_divide)(g, a, b)
    if isinstance(quotient, Tensor) and first is not None and second:
        quotient.symbol = exact or g.algebra.derived("//", first, second)
    return quotient


def modulo(g: Builder, a: Any, b: Any) -> Any:
    if (first := _dim(a)) and (second := _dim(b)) and g.algebra.quotient([first], [second]):
        return 0
    return _binary(operator.mod, division.remainder)(g, a, b)


def product(g: Builder, lengths: Iterable[Index]) -> Any:
    return functools.reduce(functools.partial(multiply, g), lengths, 1)


subtract = _binary(operator.sub, "Sub")
smaller, larger = _binary(min, "Min"), _binary(max, "Max")


def _ordering(compute: Callable[[Any, Any], bool], op_type: str) -> Operation:
    def apply(g: Builder, a: Any, b: Any) -> Any:
        # MindSpore's own layers look for -1 and -2, its marks for unknown, in shapes.
        if isinstance(a, Tensor) and a.symbol and type(b) is int:
            if b < 0 or (b == 0 and compute(0, 0) == compute(1, 0)):
                return compute(0, b)
        elif isinstance(b, Tensor) and b.symbol and type(a) is int and a < 0:
            return compute(a, 0)
        if isinstance(a, Tensor) and _dim(a) and _dim(a) == _dim(b):
            return compute(0, 0)
        return _binary(compute, functools.partial(arithmetic.compare, op_type))(g, a, b)

    return apply


@rule("ScalarEq scalar_eq is_")
def _equal(g: Builder, a: Any, b: Any) -> Any:
    if a is None or b is None:
        return a is b
    result = _ordering(operator.eq, "Equal")(g, a, b)
    if isinstance(result, Tensor):
        result.tests_emptiness = {_dim(a), _dim(b)} & {0, None} == {0}
    return result


@rule("BoolNot bool_not")
def _not(g: Builder, a: Any) -> Any:
    return g.op("Not", g.cast(a, BOOL)) if isinstance(a, Tensor) else not a


def _any(g: Builder, conditions: Sequence[Any]) -> Any:
    pending = [condition for condition in conditions if isinstance(condition, Tensor)]
    if not pending or any(condition is True for condition in conditions):
        return any(condition is True for condition in conditions)
    result = functools.reduce(lambda a, b: g.op("Or", a, b), pending)
    return dataclasses.replace(result, tests_emptiness=all(x.tests_emptiness for x in pending))


@rule("tuple_equal list_equal")
def _sequences_equal(g: Builder, a: Sequence[Any], b: Sequence[Any]) -> Any:
    if len(a) != len(b):
        return False
    return _not(g, _any(g, [_not(g, _equal(g, *pair)) for pair in zip(a, b, strict=True)]))


@rule("InSequence")
def _contains(g: Builder, wanted: Any, sequence: Sequence[Any]) -> Any:
    return _any(g, [_equal(g, wanted, item) for item in sequence])


@rule("ScalarToTensor")
def _to_tensor(g: Builder, value: Number, dtype: object = None) -> Tensor:
    return g.cast(value, g.result_dtype)


@rule("ScalarCast")
def _cast(g: Builder, value: Number, dtype: int | Recorded) -> Any:
    return _to_scalar(g, g.cast(value, arithmetic.element_type(dtype)))


@rule("TensorToScalar")
def _to_scalar(g: Builder, x: Tensor) -> Any:
    (only,) = g.items(x)
    return only


@rule("make_range")
def _range(g: Builder, *bounds: Index) -> Tensor | tuple[int, ...]:
    """A sequence of unknown length is a vector."""
    numbers = [g.items(bound)[0] for bound in bounds]
    if all(isinstance(number, int) for number in numbers):
        return tuple(range(*numbers))
    start, stop, step = (*numbers, 1)[:3] if len(numbers) > 1 else (0, *numbers, 1)
    return g.op("Range", *(g.cast(number, INT64) for number in (start, stop, step)))


@rule("SequenceSlice")
def _part(g: Builder, items: Sequence[Any], *bounds: Index) -> Sequence[Any]:
    return items[slice(*(known(bound, "a slice of a list") for bound in bounds))]


for _names, _operation in {
    "ScalarAdd": add,
    "ScalarSub": subtract,
    "ScalarMul": multiply,
    "ScalarDiv": _binary(operator.truediv, "Div", FLOAT),
    "ScalarFloorDiv ScalarFloordiv": floor_divide,
    "ScalarMod": modulo,
    "ScalarPow": _binary(operator.pow, "Pow"),
    "ScalarLt scalar_lt": _ordering(operator.lt, "Less"),
    "ScalarLe scalar_le": _ordering(operator.le, "LessOrEqual"),
    "ScalarGt scalar_gt": _ordering(operator.gt, "Greater"),
    "ScalarGe scalar_ge": _ordering(operator.ge, "GreaterOrEqual"),
}.items():
    rule(_names)(_operation)
rule("ScalarBool")(lambda g, x: g.cast(x, BOOL) if isinstance(x, Tensor) else bool(x))
rule("ScalarUsub")(lambda g, value: multiply(g, value, -1))
rule("Shape")(lambda g, x: g.lengths(x))
rule("TensorShape")(lambda g, x: g.vector(g.lengths(x)))
rule("Rank")(lambda g, x: x.rank)
rule("Size")(lambda g, x: product(g, g.lengths(x)))
rule("shape_mul")(product)
rule("array_len")(lambda g, x: g.length(x, 0))
rule("sequence_len")(lambda g, xs: g.length(xs, 0) if isinstance(xs, Tensor) else len(xs))
rule("SequenceAdd")(lambda g, a, b: (*a, *b))
rule("SequenceMul")(lambda g, items, count: items * known(count, "the length of a list"))
rule("SequenceMax")(lambda g, items: functools.reduce(functools.partial(larger, g), items))
rule("SequenceMin")(lambda g, items: functools.reduce(functools.partial(smaller, g), items))
rule("TupleToList ListToTuple")(lambda g, items: tuple(items))
rule("TensorToTuple TensorToList")(lambda g, x: g.items(x))
rule("TupleToTensor ListToTensor")(lambda g, items, dtype=None: g.vector(items, g.result_dtype))
