"""Operators that make a tensor from a shape or a range. Its type is the recorded one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, scalars
from splitv_onnx.converters._mindir.rules.arithmetic import compare, select
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    DOUBLE,
    INT64,
    Index,
    Number,
    Tensor,
)


def count(g: Builder, length: Index) -> Tensor:
    """Give the int64 numbers from 0 up to `length`."""
    bounds = [g.cast(bound, INT64) for bound in (0, length, 1)]
    return dataclasses.replace(g.op("Range", *bounds, shape=g.dims([length])), counts_from=0)


@rule("FillV2 FillScalar FillTensor")
def fill(
    g: Builder, shape: Tensor | Sequence[Index], value: Number, dtype: object = None
) -> Tensor:
    return layout.broadcast(g, layout.reshape(g, g.cast(value, g.result_dtype), ()), shape)


@rule("Range Arange", ignoring="maxlen")
def _range(
    g: Builder, start: Number, stop: Number, step: Number, limit_or_dtype: object = None
) -> Tensor:
    first, last, stride = (g.items(bound)[0] for bound in (start, stop, step))
    if (first, stride) == (0, 1) and isinstance(last, Tensor) and last.symbol:
        return count(g, last)
    bounds = first, last, stride
    has_fractions = any(isinstance(x, float) or getattr(x, "kind", "") == "f" for x in bounds)
    return g.op("Range", *(g.cast(x, DOUBLE if has_fractions else INT64) for x in bounds))


@rule("LinSpace LinSpaceExt")
def _evenly_spaced(
    g: Builder, start: Number, stop: Number, steps: Index, dtype: object = None
) -> Tensor:
    (length,) = g.items(steps)
    gaps = scalars.larger(g, scalars.add(g, length, -1), 1)
    shares = g.math("Div", g.cast(count(g, length), DOUBLE), gaps)
    return g.math("Add", g.math("Mul", shares, g.math("Sub", g.cast(stop, DOUBLE), start)), start)


@rule("Eye")
def _identity_matrix(g: Builder, rows: Index, columns: Index, dtype: object = None) -> Tensor:
    return g.op("Equal", layout.unsqueeze(g, count(g, rows), 1), count(g, columns))


@rule("Meshgrid")
def _grid(g: Builder, lines: Sequence[Tensor], indexing: int | str) -> tuple[Tensor, ...]:
    axes = list(range(len(lines)))
    if meaning("indexing", indexing, {0: False, "ij": False, 1: True, "xy": True}):
        axes[:2] = axes[1::-1]
    lengths = [g.length(lines[axis], 0) for axis in axes]
    return tuple(
        layout.broadcast(g, layout.reshape(g, line, [-1] + [1] * (len(lines) - 1 - axis)), lengths)
        for line, axis in zip(lines, axes, strict=True)
    )


@rule("OneHot OneHotExt", ignoring="depth")
def _one_hot(g: Builder, ids: Tensor, classes: Index, on: Tensor, off: Tensor, axis: int) -> Tensor:
    # ONNX's OneHot counts a negative id from the end, where MindSpore gives it no class.
    line = g.cast(count(g, *g.items(classes)), ids.dtype)
    line = layout.reshape(g, line, [-1] + [1] * (ids.rank - axis % (ids.rank + 1)))
    return select(g, g.op("Equal", layout.unsqueeze(g, ids, axis), line), on, off)


def _triangle(comparison: str, g: Builder, x: Tensor, diagonal: int = 0) -> Tensor:
    rows, columns = (count(g, g.length(x, axis)) for axis in (-2, -1))
    offsets = g.op("Sub", columns, layout.unsqueeze(g, rows, 1))
    keep = compare(comparison, g, offsets, diagonal)
    return g.op("And", keep, x) if x.dtype == BOOL else select(g, keep, x, 0)


@rule("FullLike InplaceFillScalar InplaceFillTensor")
def _fill_like(g: Builder, x: Tensor, value: Number, dtype: object = None) -> Tensor:
    return fill(g, g.lengths(x), value)


@rule("InplaceCopy")
def _copy(g: Builder, x: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return layout.broadcast(g, source, g.lengths(x))


rule("Tril TrilExt")(functools.partial(_triangle, "LessOrEqual"))
rule("Triu")(functools.partial(_triangle, "GreaterOrEqual"))
rule("Ones")(lambda g, shape, dtype=None: fill(g, shape, 1))
rule("Zeros")(lambda g, shape, dtype=None: fill(g, shape, 0))
rule("OnesLike OnesLikeExt")(lambda g, x, dtype=None: _fill_like(g, x, 1))
rule("ZerosLike ZerosLikeExt InplaceZero")(lambda g, x, dtype=None: _fill_like(g, x, 0))
rule("NewOnes")(lambda g, x, shape, dtype=None: fill(g, shape, 1))
rule("NewZeros")(lambda g, x, shape, dtype=None: fill(g, shape, 0))
