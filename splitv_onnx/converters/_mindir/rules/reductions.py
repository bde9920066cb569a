"""Operators that reduce, rank or accumulate along axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    Index,
    Tensor,
    known,
)

Axes: TypeAlias = Tensor | Sequence[int] | int | None


def axes_of(g: Builder, x: Tensor, axis: Axes) -> list[int]:
    """No axis means every axis."""
    return [known(k, "an axis") for k in g.items(() if axis is None else axis)] or [*range(x.rank)]


def reduce(
    op_type: str, g: Builder, x: Tensor, axis: Axes = None, keep_dims: bool = False
) -> Tensor:
    if x.rank == 0:
        return reduce(op_type, g, layout.unsqueeze(g, x, 0))
    if op_type == "ReduceSum":
        return g.op(op_type, x, g.vector(axes_of(g, x, axis)), keepdims=int(keep_dims))
    return g.op(op_type, x, axes=axes_of(g, x, axis), keepdims=int(keep_dims))


def _in_result_type(
    op_type: str,
    g: Builder,
    x: Tensor,
    axis: Axes = None,
    keep_dims: bool = False,
    dtype: object = None,
) -> Tensor:
    return reduce(op_type, g, g.cast(x, g.result_dtype), axis, keep_dims)


def _logical(op_type: str, g: Builder, x: Tensor, axis: Axes, keep_dims: bool) -> Tensor:
    return reduce(op_type, g, g.cast(g.cast(x, BOOL), INT32), axis, keep_dims)


@rule("ReduceSum")
def _sum(g: Builder, x: Tensor, axis: Axes, keep_dims: bool, skip_mode: bool = False) -> Tensor:
    if skip_mode and axis is not None and not g.items(axis):
        return x
    return reduce("ReduceSum", g, x, axis, keep_dims)


def _position(
    extreme: str, g: Builder, x: Tensor, axis: int | None, keep_dims: bool = False
) -> Tensor:
    if axis is not None and x.rank:
        return g.op(f"Arg{extreme}", x, axis=axis, keepdims=int(keep_dims))
    position = _position(extreme, g, layout.flatten(g, x), 0)
    return layout.reshape(g, position, [1] * x.rank * keep_dims)


def _enter_extreme(extreme: str) -> None:
    """Enter the primitives of `Max` or of `Min`."""
    position = functools.partial(_position, extreme)
    value = functools.partial(reduce, f"Reduce{extreme}")

    @rule(f"Arg{extreme}WithValue", ignoring="dimension")
    def both(g: Builder, x: Tensor, axis: int, keep_dims: bool) -> tuple[Tensor, Tensor]:
        return position(g, x, axis, keep_dims), value(g, x, axis, keep_dims)

    rule(f"{extreme} Reduce{extreme}")(value)
    rule(f"Arg{extreme}Ext")(position)
    rule(f"Arg{extreme.lower()}")(lambda g, x, axis, output_type=None: position(g, x, axis))
    rule(f"{extreme}Dim")(lambda g, x, axis, keep_dims: both(g, x, axis, keep_dims)[::-1])


@rule("TopK TopkExt")
def _top(
    g: Builder, x: Tensor, k: Index, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    """Where no order is asked for, any will do."""
    count = g.items(k)
    shapes = [x.shape_with(axis, *g.dims(count))] * 2
    return g.op_with_outputs(
        "TopK", x, g.vector(count), axis=axis, largest=int(largest), shapes=shapes
    )


@rule("Sort SortExt")
def _sort(
    g: Builder, x: Tensor, axis: int, descending: bool, stable: bool = True
) -> tuple[Tensor, ...]:
    return _top(g, x, g.length(x, axis), axis, descending)


@rule("CumSum")
def _running_sum(
    g: Builder, x: Tensor, axis: Index, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    x = g.cast(x, g.result_dtype)
    operands = g.cast(x, FLOAT) if x.kind == "f" and x.dtype != DOUBLE else x, g.cast(axis, INT64)
    return g.op("CumSum", *operands, exclusive=int(exclusive), reverse=int(reverse))


_enter_extreme("Max")
_enter_extreme("Min")
rule("ArgSort")(lambda g, x, axis, descending, stable: _sort(g, x, axis, descending)[1])
rule("CumsumExt")(lambda g, x, axis, dtype: _running_sum(g, x, axis))
rule("CountNonZero")(lambda g, x, axis: _in_result_type("ReduceSum", g, g.cast(x, BOOL), axis))
rule("SumExt")(functools.partial(_in_result_type, "ReduceSum"))
rule("ReduceMean MeanExt")(functools.partial(_in_result_type, "ReduceMean"))
rule("ReduceProd ProdExt")(functools.partial(_in_result_type, "ReduceProd"))
rule("LogSumExp")(functools.partial(_in_result_type, "ReduceLogSumExp"))
rule("ReduceAll")(functools.partial(_logical, "ReduceMin"))
rule("ReduceAny")(functools.partial(_logical, "ReduceMax"))
