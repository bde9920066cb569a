"""Operators that move elements without changing them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.dims import Dim, is_named
from splitv_onnx.converters._mindir.rules import scalars
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    Index,
    Tensor,
    known,
)


@rule("Reshape")
def reshape(g: Builder, x: Tensor, shape: Tensor | Sequence[Index]) -> Tensor:
    lengths = [item for length in g.items(shape) for item in g.items(length)]
    if 0 in lengths:  # ONNX would read it as "as it was".
        return broadcast(g, g.cast(0, x.dtype), lengths)
    dims = list(g.dims(lengths))
    if -1 in lengths:
        rest = lengths.index(-1)
        dims[rest] = g.algebra.quotient(x.shape, dims[:rest] + dims[rest + 1 :]) or g.new_dim()
    else:
        g.equate(x.shape, dims)
    if [dim for dim in dims if dim != 1] == [dim for dim in x.shape if dim != 1]:
        if len(dims) == x.rank and tuple(dims) == x.shape:
            return x
        if not all(isinstance(dim, int) for dim in dims):
            return _with_ones(g, x, dims)
    # A constant shape needs no nodes to compute it: 0 copies a length, and -1 takes the rest.
    for axis, (old, new) in enumerate(zip(x.shape, dims, strict=False)):
        lengths[axis] = 0 if old == new and isinstance(new, str) else lengths[axis]
    lengths = [dim if isinstance(dim, int) else n for dim, n in zip(dims, lengths, strict=True)]
    free = [axis for axis, dim in enumerate(dims) if isinstance(dim, str)]
    if len(free) == 1 and g.algebra.product(dims) == g.algebra.product(x.shape):
        lengths[free[0]] = -1
    return g.op("Reshape", x, g.vector(lengths), shape=dims)


def _with_ones(g: Builder, x: Tensor, dims: Sequence[Dim]) -> Tensor:
    """Only move the axes of length 1. Unlike a Reshape, this is right for empty tensors too."""
    for op_type, shape in (("Squeeze", x.shape), ("Unsqueeze", dims)):
        if axes := [axis for axis, dim in enumerate(shape) if dim == 1]:
            x = g.op(op_type, x, g.vector(axes))
    return x


@rule("FlattenExt")
def flatten(g: Builder, x: Tensor, start: int = 0, end: int = -1) -> Tensor:
    lengths = g.lengths(x) or (1,)
    start, end = start % len(lengths), end % len(lengths) + 1
    return reshape(g, x, (*lengths[:start], scalars.product(g, lengths[start:end]), *lengths[end:]))


@rule("ExpandDims ExpandDimsView")
def unsqueeze(g: Builder, x: Tensor, axis: Index) -> Tensor:
    return g.op("Unsqueeze", x, g.vector([known(axis, "an axis")]))


def drop_axis(g: Builder, x: Tensor, axis: int) -> Tensor:
    return g.op("Squeeze", x, g.vector([axis]))


@rule("Squeeze")
def _squeeze(g: Builder, x: Tensor, axis: int | Sequence[int] = ()) -> Tensor:
    """MindSpore leaves an axis that is not 1 long, so a dynamic one makes the rank vary."""
    asked = {k % max(x.rank, 1) for k in g.items(axis)} or set(range(x.rank))
    dynamic = {k for k in asked if x.rank and isinstance(x.shape[k], str)}
    # An axis that the net both made and names is meant to be 1 long. The model fails if it is not.
    doubtful = {k for k in dynamic if not g.items(axis) or g.algebra.is_of_inputs(x.shape[k])}
    dropped = [
        k for k in range(x.rank) if k in asked - doubtful and (k in dynamic or x.shape[k] == 1)
    ]
    y = g.op("Squeeze", x, g.vector(dropped)) if dropped else x
    kept = [k for k in range(x.rank) if k not in dropped]
    return dataclasses.replace(y, unsqueezed=tuple(kept.index(k) for k in sorted(doubtful)))


@rule("Transpose TransposeView")
def transpose(g: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    axes = [known(axis, "an axis") % x.rank for axis in g.items(order)]
    return x if axes == list(range(x.rank)) else g.op("Transpose", x, perm=axes)


@rule("TransposeExtView")
def swap_axes(g: Builder, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return transpose(g, x, order)


def join(g: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    shape = []
    for k, dims in enumerate(zip(*(x.shape for x in tensors), strict=True)):
        if k == axis % tensors[0].rank:
            shape.append(g.algebra.sum(*dims))
            continue
        shape.append(min(dims, key=lambda dim: (isinstance(dim, str), not is_named(dim))))
        for dim in dims:
            g.equate([shape[-1]], [dim])
    return g.op("Concat", *tensors, axis=axis, shape=shape) if len(tensors) > 1 else tensors[0]


@rule("Concat", ignoring="N T inputNums")
def _concatenate(g: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return join(g, [g.cast(x, g.result_dtype) for x in tensors], axis)


@rule("Stack StackExt", ignoring="N num")
def stack(g: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return _concatenate(g, [unsqueeze(g, x, axis) for x in tensors], axis)


@rule("BroadcastTo BroadcastToView DynamicBroadcastTo")
def broadcast(g: Builder, x: Tensor, shape: Tensor | Sequence[Index]) -> Tensor:
    lengths = g.items(shape)
    own = (1,) * (len(lengths) - x.rank) + x.shape
    dims = [a if n == -1 else b for n, a, b in zip(lengths, own, g.dims(lengths), strict=True)]
    if tuple(dims) == x.shape:
        return x
    for old, new in zip(own, dims, strict=True):
        if old != 1:
            g.equate([old], [new])
    wanted = [1 if old == new else n for old, new, n in zip(own, dims, lengths, strict=True)]
    return g.op("Expand", x, g.vector(wanted), shape=dims)


@rule("Tile Repeat")
def _tile(g: Builder, x: Tensor, repeats: Tensor | Sequence[Index]) -> Tensor:
    counts = (1,) * (x.rank - len(g.items(repeats))) + g.items(repeats)
    while x.rank < len(counts):
        x = unsqueeze(g, x, 0)
    dims = [g.algebra.product(pair) for pair in zip(x.shape, g.dims(counts), strict=True)]
    return x if tuple(dims) == x.shape else g.op("Tile", x, g.vector(counts), shape=dims)


@rule("RepeatInterleaveInt")
def _repeat_each(
    g: Builder, x: Tensor, count: int, axis: int | None, output_size: object = None
) -> Tensor:
    if axis is None:
        x, axis = flatten(g, x), 0
    axis %= x.rank
    repeats = [count] + [1] * (x.rank - 1 - axis)
    return flatten(g, _tile(g, unsqueeze(g, x, axis + 1), repeats), axis, axis + 1)


@rule("ChannelShuffle")
def _shuffle(g: Builder, x: Tensor, *, group: int) -> Tensor:
    batch, _, *rest = lengths = g.lengths(x)
    return reshape(g, swap_axes(g, reshape(g, x, (batch, group, -1, *rest)), 1, 2), lengths)


@rule("DepthToSpace", format=["NCHW"])
def _depth_to_space(g: Builder, x: Tensor, *, block_size: int) -> Tensor:
    return g.op("DepthToSpace", x, blocksize=block_size)


@rule("SpaceToDepth", format=["NCHW"])
def _space_to_depth(g: Builder, x: Tensor, *, block_size: int) -> Tensor:
    return g.op("SpaceToDepth", x, blocksize=block_size)


rule("Flatten")(lambda g, x: flatten(g, x, 1) if x.rank > 1 else unsqueeze(g, x, 1))
rule("ViewAs")(lambda g, x, other: reshape(g, x, g.lengths(other)))
rule("ExpandAs")(lambda g, x, other: broadcast(g, x, g.lengths(other)))
