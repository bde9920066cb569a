"""Operators that move elements without changing them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Dim,
    Index,
    Number,
    Tensor,
    UnsupportedError,
    known,
)
from splitv_onnx.converters._mindir.rules import scalars
from splitv_onnx.converters._mindir.rules.table import rule


@rule("Reshape")
def reshape(g: Builder, x: Tensor, shape: Tensor | Sequence[Index]) -> Tensor:
    lengths = g.items(shape)
    if 0 in lengths:
        raise UnsupportedError("a reshape to an empty tensor")  # ONNX reads 0 as "as it was".
    dims = list(g.dims(lengths))
    if -1 in lengths:
        position = lengths.index(-1)
        dims[position] = _quotient(x.shape, dims[:position] + dims[position + 1 :]) or g.new_dim()
    return g.op("Reshape", x, g.vector(lengths), shape=dims)


def _quotient(whole: Sequence[Dim], part: Sequence[Dim]) -> Dim | None:
    """Give what a -1 stands for, where that is a number or one of the dimensions."""
    names = [dim for dim in whole if isinstance(dim, str)]
    for name in (dim for dim in part if isinstance(dim, str)):
        if name not in names:
            return None
        names.remove(name)
    above, below = (math.prod(d for d in dims if isinstance(d, int)) for dims in (whole, part))
    if not names:
        return above // below
    return names[0] if len(names) == 1 and above == below else None


@rule("FlattenExt")
def _flatten_between(g: Builder, x: Tensor, start: int, end: int) -> Tensor:
    lengths = g.lengths(x) or (1,)
    start, end = start % len(lengths), end % len(lengths) + 1
    merged = functools.reduce(functools.partial(scalars.multiply, g), lengths[start:end])
    return reshape(g, x, (*lengths[:start], merged, *lengths[end:]))


@rule("ExpandDims ExpandDimsView")
def unsqueeze(g: Builder, x: Tensor, axis: Index) -> Tensor:
    return g.op("Unsqueeze", x, g.vector([known(axis, "an axis")]))


@rule("Squeeze")
def _squeeze(g: Builder, x: Tensor, axis: int | Sequence[int]) -> Tensor:
    axes = g.items(axis) or [
        k for k, dim in enumerate(x.shape) if known(dim, "a squeeze of a length") == 1
    ]
    # MindSpore leaves an axis that is not 1 as it is.
    axes = [k for k in axes if x.shape[k] == 1 or isinstance(x.shape[k], str)]
    return g.op("Squeeze", x, g.vector(axes)) if axes else x


@rule("Transpose TransposeView")
def transpose(g: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    return g.op("Transpose", x, perm=[known(axis, "an axis") % x.rank for axis in g.items(order)])


@rule("TransposeExtView")
def swap_axes(g: Builder, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return transpose(g, x, order)


@rule("Concat")
def concatenate(g: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return g.op("Concat", *(g.cast(x, g.result_dtype) for x in tensors), axis=axis)


@rule("Stack StackExt")
def _stack(g: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    return concatenate(g, [unsqueeze(g, x, axis) for x in tensors], axis)


@rule("BroadcastTo BroadcastToView")
def broadcast(g: Builder, x: Tensor, shape: Tensor | Sequence[Index]) -> Tensor:
    lengths = g.items(shape)
    own = (1,) * (len(lengths) - x.rank) + x.shape
    dims = [a if n == -1 else b for n, a, b in zip(lengths, own, g.dims(lengths), strict=True)]
    return g.op("Expand", x, g.vector([1 if n == -1 else n for n in lengths]), shape=dims)


@rule("Tile Repeat")
def _tile(g: Builder, x: Tensor, repeats: Sequence[Index]) -> Tensor:
    counts = (1,) * (x.rank - len(repeats)) + tuple(repeats)
    while x.rank < len(counts):
        x = unsqueeze(g, x, 0)
    dims = g.dims(
        [
            n if count == 1 else scalars.multiply(g, n, count)
            for n, count in zip(g.lengths(x), counts, strict=True)
        ]
    )
    return g.op("Tile", x, g.vector(counts), shape=dims)


@rule("RepeatInterleaveInt")
def _repeat_each(g: Builder, x: Tensor, count: int, axis: int | None, *_: object) -> Tensor:
    if axis is None:
        x, axis = reshape(g, x, [-1]), 0
    axis %= x.rank
    lengths = list(g.lengths(x))
    lengths[axis] = scalars.multiply(g, lengths[axis], count)
    repeats = [count] + [1] * (x.rank - 1 - axis)
    return reshape(g, _tile(g, unsqueeze(g, x, axis + 1), repeats), lengths)


@rule("ChannelShuffle")
def _shuffle(g: Builder, x: Tensor, *, group: int) -> Tensor:
    batch, _, *rest = lengths = g.lengths(x)
    return reshape(g, swap_axes(g, reshape(g, x, (batch, group, -1, *rest)), 1, 2), lengths)


@rule("DepthToSpace")
def _depth_to_space(g: Builder, x: Tensor, *, block_size: int) -> Tensor:
    return g.op("DepthToSpace", x, blocksize=block_size)


@rule("Pad")
def _pad(
    g: Builder,
    x: Tensor,
    paddings: Sequence[Sequence[Index]],
    mode: str = "constant",
    value: Number | None = None,
) -> Tensor:
    if mode not in ("constant", "reflect", "edge"):
        raise UnsupportedError(f"{mode} padding")
    before, after = zip(*paddings, strict=True)
    fill = None if value is None else reshape(g, g.cast(value, x.dtype), ())
    return g.op("Pad", x, g.vector([*before, *after]), fill, mode=mode)


@rule("PadV3 ConstantPadND")
def _pad_from_last_axis(
    g: Builder,
    x: Tensor,
    paddings: Tensor | Sequence[Index],
    value: Number | None = None,
    *,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Tensor:
    if not paddings_contiguous:
        raise UnsupportedError("paddings_contiguous=False")
    amounts = g.items(paddings)
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    return _pad(g, x, [(0, 0)] * (x.rank - len(pairs)) + pairs[::-1], mode, value)


rule("Flatten")(lambda g, x: _flatten_between(g, x, 1, -1) if x.rank > 1 else unsqueeze(g, x, 1))
rule("ViewAs")(lambda g, x, other: reshape(g, x, g.lengths(other)))
rule("ExpandAs")(lambda g, x, other: broadcast(g, x, g.lengths(other)))
rule("ReflectionPad1D ReflectionPad2D")(functools.partial(_pad_from_last_axis, mode="reflect"))
rule("ReplicationPad1D ReplicationPad2D")(functools.partial(_pad_from_last_axis, mode="edge"))
