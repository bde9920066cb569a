"""Operators that make a tensor from a shape or a range."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx

from splitv_onnx.converters._mindir.builder import (
    BOOL,
    Builder,
    Index,
    Number,
    Tensor,
    known,
)
from splitv_onnx.converters._mindir.rules import layout
from splitv_onnx.converters._mindir.rules.arithmetic import calculate, compare, select
from splitv_onnx.converters._mindir.rules.table import rule


@rule("FillV2 FillScalar FillTensor")
def _fill(g: Builder, shape: Tensor | Sequence[Index], value: Number, *_: object) -> Tensor:
    return layout.broadcast(g, g.cast(value, g.result_dtype), shape)


@rule("Range Arange")
def _range(g: Builder, start: Number, stop: Number, step: Number, *_: object) -> Tensor:
    # In double, since the bounds of an integer range may be fractions.
    bounds = [g.cast(bound, onnx.TensorProto.DOUBLE) for bound in (start, stop, step)]
    if start == 0 and step == 1 and isinstance(stop, Tensor):
        return g.op("Range", *bounds, shape=g.dims([stop]))
    return g.op("Range", *bounds)


@rule("LinSpace LinSpaceExt")
def _evenly_spaced(g: Builder, start: Number, stop: Number, count: Index, *_: object) -> Tensor:
    shares = g.constant(np.linspace(0, 1, known(count, "a number of steps")), g.result_dtype)
    return calculate("Add", g, start, calculate("Mul", g, shares, calculate("Sub", g, stop, start)))


@rule("Eye")
def _identity_matrix(g: Builder, rows: Index, columns: Index, *_: object) -> Tensor:
    return g.op("Equal", layout.unsqueeze(g, _range(g, 0, rows, 1), 1), _range(g, 0, columns, 1))


@rule("Meshgrid")
def _grid(g: Builder, lines: Sequence[Tensor], is_cartesian: int) -> tuple[Tensor, ...]:
    axes = list(range(len(lines)))
    if is_cartesian:
        axes[:2] = axes[1::-1]
    lengths = [g.length(lines[axis], 0) for axis in axes]
    return tuple(
        layout.broadcast(g, layout.reshape(g, line, [-1] + [1] * (len(lines) - 1 - axis)), lengths)
        for line, axis in zip(lines, axes, strict=True)
    )


@rule("OneHot OneHotExt")
def _one_hot(g: Builder, ids: Tensor, depth: Index, on: Tensor, off: Tensor, axis: int) -> Tensor:
    # ONNX's OneHot counts a negative id from the end, where MindSpore gives it no class.
    classes = g.constant(np.arange(known(depth, "a number of classes")), ids.dtype)
    classes = layout.reshape(g, classes, [-1] + [1] * (ids.rank - axis % (ids.rank + 1)))
    return select(g, g.op("Equal", layout.unsqueeze(g, ids, axis), classes), on, off)


def _triangle(comparison: str, g: Builder, x: Tensor, diagonal: int = 0) -> Tensor:
    rows, columns = (_range(g, 0, g.length(x, axis), 1) for axis in (-2, -1))
    offsets = g.op("Sub", columns, layout.unsqueeze(g, rows, 1))
    keep = compare(comparison, g, offsets, diagonal)
    return g.op("And", keep, x) if x.dtype == BOOL else select(g, keep, x, 0)


rule("Tril TrilExt")(functools.partial(_triangle, "LessOrEqual"))
rule("Triu")(functools.partial(_triangle, "GreaterOrEqual"))
rule("Ones")(lambda g, shape, *_: _fill(g, shape, 1))
rule("Zeros")(lambda g, shape, *_: _fill(g, shape, 0))
rule("OnesLike OnesLikeExt")(lambda g, x, *_: _fill(g, g.lengths(x), 1))
rule("ZerosLike ZerosLikeExt")(lambda g, x, *_: _fill(g, g.lengths(x), 0))
rule("FullLike")(lambda g, x, value, *_: _fill(g, g.lengths(x), value))
rule("NewOnes")(lambda g, x, shape, *_: _fill(g, shape, 1))
rule("NewZeros")(lambda g, x, shape, *_: _fill(g, shape, 0))
