"""Slices and gathers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from splitv_onnx import spec
from splitv_onnx.converters._mindir.builder import (
    INT64,
    Builder,
    Index,
    Tensor,
    UnsupportedError,
    known,
)
from splitv_onnx.converters._mindir.rules import layout, scalars
from splitv_onnx.converters._mindir.rules.table import rule

# The kinds in MindSpore's `tuple_index_types`.
_UNUSED, _ELLIPSIS, _INTEGER = 0, 9, 17


def cut_out(g: Builder, x: Tensor, slices: Mapping[int, slice]) -> Tensor:
    """Slice by axis, as Python does. A bound may be a run-time scalar."""
    shape = list(x.shape)
    rows = []
    for axis, part in slices.items():
        length, step = x.shape[axis], known(part.step or 1, "a step")
        whole = isinstance(part.stop, Tensor) and part.stop.symbol == length
        if step == 1 and part.start in (None, 0) and (whole or part.stop in (None, length)):
            continue
        first, last = (0, spec.INT64_MAX) if step > 0 else (-1, -spec.INT64_MAX)
        start = first if part.start is None else part.start
        stop = last if part.stop is None or whole else part.stop
        static = all(isinstance(number, int) for number in (start, stop, length))
        shape[axis] = len(range(int(length))[start:stop:step]) if static else g.new_dim()
        rows.append((start, stop, axis, step))
    return g.op("Slice", x, *map(g.vector, zip(*rows, strict=True)), shape=shape) if rows else x


@rule("SelectExtView")
def _pick(g: Builder, x: Tensor, axis: int, index: Index) -> Tensor:
    return _gather(g, x, g.cast(index, INT64), axis)


@rule("StridedSlice")
def _strided_slice(
    g: Builder,
    x: Tensor,
    begin: Sequence[Index],
    end: Sequence[Index],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    entries = list(zip(g.items(begin), g.items(end), g.items(strides), strict=True))
    slices, picks = {}, {}
    axis = 0
    for position, (start, stop, step) in enumerate(entries):
        bit = 1 << position
        if ellipsis_mask & bit:
            later = range(position + 1, len(entries))
            axis = x.rank - sum(not new_axis_mask >> k & 1 for k in later)
            continue
        if new_axis_mask & bit:
            x = layout.unsqueeze(g, x, axis)
        elif shrink_axis_mask & bit:
            picks[axis] = start
        else:
            open_start, open_stop = begin_mask & bit, end_mask & bit
            slices[axis] = slice(None if open_start else start, None if open_stop else stop, step)
        axis += 1
    x = cut_out(g, x, slices)
    for axis, index in reversed(picks.items()):
        x = _pick(g, x, axis, index)
    return x


@rule("Slice")
def _box(g: Builder, x: Tensor, begin: Sequence[Index], size: Sequence[Index]) -> Tensor:
    slices = {
        axis: slice(start, None if n == -1 else n if start == 0 else scalars.add(g, start, n))
        for axis, (start, n) in enumerate(zip(g.items(begin), g.items(size), strict=True))
    }
    return cut_out(g, x, slices)


@rule("SliceExt SliceExtView")
def _slice_axis(g: Builder, x: Tensor, axis: int, start: Index, stop: Index, step: int) -> Tensor:
    return cut_out(g, x, {axis: slice(start, stop, step)})


@rule("Narrow NarrowView")
def _narrow(g: Builder, x: Tensor, axis: int, start: Index, length: Index) -> Tensor:
    if isinstance(start, int) and start < 0:
        start = scalars.add(g, start, g.length(x, axis))
    return cut_out(g, x, {axis: slice(start, scalars.add(g, start, length))})


@rule("ReverseV2")
def _reverse(g: Builder, x: Tensor, axis: Sequence[int]) -> Tensor:
    return cut_out(g, x, dict.fromkeys(g.items(axis), slice(None, None, -1)))


@rule("Roll")
def _roll(g: Builder, x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    for shift, axis in zip(shifts, dims, strict=True):
        edge = -shift % known(x.shape[axis], "a roll along a length")
        halves = [cut_out(g, x, {axis: part}) for part in (slice(edge, None), slice(None, edge))]
        x = g.op("Concat", *halves, axis=axis)
    return x


@rule("Gather")
def _gather(g: Builder, x: Tensor, indices: Tensor, axis: Index, batch_dims: int = 0) -> Tensor:
    if batch_dims:
        raise UnsupportedError("a gather with batch_dims")
    return g.op("Gather", x, indices, axis=known(axis, "an axis"))


@rule("Embedding")
def _embedding(
    g: Builder, ids: Tensor, table: Tensor, padding_idx: object, max_norm: object, *_: object
) -> Tensor:
    if max_norm is not None:
        raise UnsupportedError("an embedding with max_norm")
    return _gather(g, table, ids, 0)


rule("IndexSelect")(lambda g, x, axis, indices: _gather(g, x, indices, axis))
rule("GatherD")(lambda g, x, axis, indices: g.op("GatherElements", x, indices, axis=axis))
rule("GatherNd")(lambda g, x, indices: g.op("GatherND", x, g.cast(indices, INT64)))
rule("TensorScatterUpdate")(
    lambda g, x, indices, updates: g.op("ScatterND", x, g.cast(indices, INT64), updates)
)


# Where MindSpore lost a tensor's rank, `x[..., 0]` asks the three primitives below for it.


def _axis_of(x: Tensor, position: int, kinds: Sequence[int], missing: int = 0) -> int:
    """Give the axis that an entry of an index tuple addresses."""
    used = [kind for kind in kinds if kind != _UNUSED]
    if _ELLIPSIS in used[:position]:
        return x.rank + missing - (len(used) - position)
    return position


@rule("NormalizeDimIndex")
def _new_axis_position(
    g: Builder,
    x: Tensor,
    *,
    tuple_index_axis: int,
    tuple_index_types: Sequence[int],
    expand_dims_cnt: int,
) -> int:
    return _axis_of(x, tuple_index_axis, tuple_index_types, expand_dims_cnt)


@rule("GetSqueezeSliceShape")
def _without_integer_axes(
    g: Builder, x: Tensor, *, tuple_index_types: Sequence[int]
) -> tuple[Index, ...]:
    kinds = tuple_index_types
    dropped = [_axis_of(x, k, kinds) for k, kind in enumerate(kinds) if kind == _INTEGER]
    return tuple(g.length(x, axis) for axis in range(x.rank) if axis not in dropped)


@rule("EllipsisToSlice")
def _spell_out_ellipsis(
    g: Builder,
    x: Tensor,
    *columns: Sequence[Index],
    tuple_index_types: Sequence[int],
    begin_mask: int,
    end_mask: int,
) -> tuple[tuple[Index | None, ...], ...]:
    """Give the begins, ends and strides of every axis, with None for an open bound."""
    at = tuple_index_types.index(_ELLIPSIS)
    whole_axes = [None] * (x.rank - len(columns[0]))
    opened = [
        # The masks count the ellipsis as an entry, and the columns do not.
        [None if mask >> (k + (k >= at)) & 1 else bound for k, bound in enumerate(column)]
        for column, mask in zip(columns, (begin_mask, end_mask, 0), strict=True)
    ]
    return tuple((*column[:at], *whole_axes, *column[at:]) for column in opened)
