"""Slices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from splitv_onnx import spec
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, scalars
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    INT64,
    Index,
    Tensor,
    UnsupportedError,
    known,
)


def cut_out(g: Builder, x: Tensor, slices: Mapping[int, slice]) -> Tensor:
    """Slice by axis, as Python does. A bound may be a run-time scalar."""
    shape = list(x.shape)
    rows = []
    for axis, part in slices.items():
        bounds = (part.start, part.stop, part.step)
        start, stop, step = (None if bound is None else g.items(bound)[0] for bound in bounds)
        length, step = x.shape[axis], known(step or 1, "a step")
        if step > 0 and stop is not None and g.dims([stop]) == (length,):
            stop = None
        if step == 1 and start in (None, 0) and stop in (None, spec.INT64_MAX):
            continue
        first, last = (0, spec.INT64_MAX) if step > 0 else (-1, -spec.INT64_MAX)
        start, stop = first if start is None else start, last if stop is None else stop
        if isinstance(start, Tensor) or isinstance(stop, Tensor):
            shape[axis] = g.new_dim()
        elif isinstance(length, int):
            shape[axis] = len(range(length)[start:stop:step])
            stop = stop if shape[axis] else start  # ONNX clamps a backward start into the axis.
        elif (start, stop, step) != (-1, last, -1):
            shape[axis] = g.algebra.derived("slice", length, start, stop, step)
        rows.append((start, stop, axis, step))
    return g.op("Slice", x, *map(g.vector, zip(*rows, strict=True)), shape=shape) if rows else x


@rule("SelectExtView")
def pick(g: Builder, x: Tensor, axis: int, index: Index) -> Tensor:
    return g.op("Gather", x, g.cast(g.items(index)[0], INT64), axis=axis)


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
        x = pick(g, x, axis, index)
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
def _roll(g: Builder, x: Tensor, shift: Sequence[int], axis: Sequence[int] | None = None) -> Tensor:
    if axis is None or not g.items(axis):
        return layout.reshape(g, _roll(g, layout.flatten(g, x), shift, [0]), g.lengths(x))
    for amount, k in zip(g.items(shift), g.items(axis), strict=True):
        edge = scalars.modulo(g, scalars.multiply(g, amount, -1), g.length(x, k))
        halves = [cut_out(g, x, {k: part}) for part in (slice(edge, None), slice(None, edge))]
        x = g.op("Concat", *halves, axis=k, shape=x.shape)
    return x


def with_box(
    g: Builder, x: Tensor, box: Mapping[int, tuple[Index, Index]], value: Tensor
) -> Tensor:
    """Replace a box of `x`, given by each axis's start and stop, with a value of its shape."""
    if not box:
        return value
    (axis, (start, stop)), *others = box.items()
    parts = [with_box(g, cut_out(g, x, {axis: slice(start, stop)}), dict(others), value)]
    if start != 0:
        parts.insert(0, cut_out(g, x, {axis: slice(start)}))
    if g.dims([stop]) != (x.shape[axis],):
        parts.append(cut_out(g, x, {axis: slice(stop, None)}))
    return g.op("Concat", *parts, axis=axis, shape=x.shape) if len(parts) > 1 else parts[0]


@rule("TensorCopySlices")
def _copy_into(
    g: Builder,
    x: Tensor,
    value: Tensor,
    begin: Sequence[Index],
    end: Sequence[Index],
    strides: Sequence[int],
) -> Tensor:
    if set(g.items(strides)) != {1}:
        raise UnsupportedError("a step other than 1")
    box = dict(enumerate(zip(g.items(begin), g.items(end), strict=True)))
    region = cut_out(g, x, {axis: slice(*bounds) for axis, bounds in box.items()})
    return with_box(g, x, box, layout.reshape(g, value, g.lengths(region)))
