"""Operators that reduce, rank or accumulate along axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import onnx

from splitv_onnx.converters._mindir.builder import (
    BOOL,
    INT64,
    Builder,
    Index,
    Tensor,
    UnsupportedError,
    known,
)
from splitv_onnx.converters._mindir.rules.table import rule

Axes = Tensor | Sequence[int] | int | None


def reduce(
    op_type: str, g: Builder, x: Tensor, axis: Axes = None, keep_dims: bool = False
) -> Tensor:
    """No axis means every axis."""
    axes = [known(k, "an axis") for k in g.items(() if axis is None else axis)] or None
    if op_type == "ReduceSum":
        return g.op(op_type, x, g.vector(axes) if axes else None, keepdims=int(keep_dims))
    return g.op(op_type, x, axes=axes, keepdims=int(keep_dims))


def _in_result_type(
    op_type: str, g: Builder, x: Tensor, axis: Axes = None, keep_dims: bool = False, *_: object
) -> Tensor:
    return reduce(op_type, g, g.cast(x, g.result_dtype), axis, keep_dims)


def _logical(op_type: str, g: Builder, x: Tensor, axis: Axes, keep_dims: bool) -> Tensor:
    return reduce(op_type, g, g.cast(g.cast(x, BOOL), onnx.TensorProto.INT32), axis, keep_dims)


@rule("ReduceSum")
def _sum(g: Builder, x: Tensor, axis: Axes, keep_dims: bool, skip_mode: bool = False) -> Tensor:
    return x if skip_mode and axis == () else reduce("ReduceSum", g, x, axis, keep_dims)


@rule("Var")
def _variance(g: Builder, x: Tensor, axis: Axes, correction: int, keep_dims: bool) -> Tensor:
    centred = g.op("Sub", x, reduce("ReduceMean", g, x, axis, keep_dims=True))
    squares = reduce("ReduceSum", g, g.op("Mul", centred, centred), axis, keep_dims)
    count = g.cast(g.op("Div", g.op("Size", x), g.op("Size", squares)), x.dtype)
    return g.op("Div", squares, g.op("Sub", count, g.cast(correction, x.dtype)))


@rule("ReduceStd")
def _deviation_and_mean(
    g: Builder, x: Tensor, axis: Axes, unbiased: bool, keep_dims: bool
) -> tuple[Tensor, Tensor]:
    deviation = g.op("Sqrt", _variance(g, x, axis, unbiased, keep_dims))
    return deviation, reduce("ReduceMean", g, x, axis, keep_dims)


@rule("LinalgVectorNorm")
def _norm(g: Builder, x: Tensor, order: float, axis: Axes, *rest: Any) -> Tensor:
    if order not in (1, 2):
        raise UnsupportedError(f"a norm of order {order}")
    return _in_result_type(f"ReduceL{order:.0f}", g, x, axis, *rest)


def _position(
    extreme: str, g: Builder, x: Tensor, axis: int | None, keep_dims: bool = False
) -> Tensor:
    if axis is None:
        x, axis = g.op("Reshape", x, g.vector([-1])), 0
    return g.op(f"Arg{extreme}", x, axis=axis, keepdims=int(keep_dims))


def _enter_extreme(extreme: str) -> None:
    """Enter the primitives of `Max` or of `Min`."""
    position = functools.partial(_position, extreme)
    value = functools.partial(reduce, f"Reduce{extreme}")
    rule(f"{extreme} Reduce{extreme}")(value)
    rule(f"Arg{extreme}Ext")(position)
    rule(f"Arg{extreme.lower()}")(lambda g, x, axis, *_: position(g, x, axis))
    rule(f"Arg{extreme}WithValue")(lambda g, *args: (position(g, *args), value(g, *args)))
    rule(f"{extreme}Dim")(lambda g, *args: (value(g, *args), position(g, *args)))


@rule("TopK TopkExt")
def _top(
    g: Builder, x: Tensor, k: Index, axis: int = -1, largest: bool = True, *_: object
) -> tuple[Tensor, ...]:
    count = g.items(k)
    shape = list(x.shape)
    (shape[axis],) = g.dims(count)
    return g.op_with_outputs(
        "TopK", x, g.vector(count), axis=axis, largest=int(largest), shapes=[shape] * 2
    )


@rule("Sort SortExt")
def _sort(g: Builder, x: Tensor, axis: int, descending: bool, *_: object) -> tuple[Tensor, ...]:
    return _top(g, x, g.length(x, axis), axis, descending)


@rule("CumSum")
def _running_sum(
    g: Builder, x: Tensor, axis: Index, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    operands = g.cast(x, g.result_dtype), g.cast(axis, INT64)
    return g.op("CumSum", *operands, exclusive=int(exclusive), reverse=int(reverse))


_enter_extreme("Max")
_enter_extreme("Min")
rule("CumsumExt")(lambda g, x, axis, dtype: _running_sum(g, x, axis))
rule("Std")(lambda g, *arguments: g.op("Sqrt", _variance(g, *arguments)))
rule("SumExt")(functools.partial(_in_result_type, "ReduceSum"))
rule("ReduceMean MeanExt")(functools.partial(_in_result_type, "ReduceMean"))
rule("ReduceProd ProdExt")(functools.partial(_in_result_type, "ReduceProd"))
rule("ReduceAll")(functools.partial(_logical, "ReduceMin"))
rule("ReduceAny")(functools.partial(_logical, "ReduceMax"))
