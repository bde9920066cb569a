"""Reading and writing at the positions that a tensor holds."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from splitv_onnx.converters._mindir.builder import LATER_OPSET, Builder
from splitv_onnx.converters._mindir.rules import creation, indexing, layout, scalars
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    BOOL,
    INT32,
    INT64,
    Index,
    Tensor,
    UnsupportedError,
    known,
)

_EXTREMES_OPSET = 18


def _positions(g: Builder, indices: Tensor) -> Tensor:
    return indices if indices.dtype == INT32 else g.cast(indices, INT64)


@rule("Gather SparseGatherV2", ignoring="bprop_return_sparse")
def _gather(g: Builder, x: Tensor, indices: Tensor, axis: Index, batch_dims: int = 0) -> Tensor:
    along, shared = known(axis, "an axis") % x.rank, batch_dims + indices.rank * (batch_dims < 0)
    if not shared:
        return g.op("Gather", x, _positions(g, indices), axis=along)
    between, after = range(shared, along), range(along + 1, x.rank)
    moved = layout.transpose(g, x, [*range(shared), along, *between, *after])
    picks = layout.unsqueeze(g, g.cast(indices, INT64), -1)
    shape = (*x.shape[:shared], *indices.shape[shared:], *moved.shape[shared + 1 :])
    y = g.op("GatherND", moved, picks, batch_dims=shared, shape=shape)
    edge = indices.rank + len(between)
    order = [*range(shared), *range(indices.rank, edge), *range(shared, indices.rank)]
    return layout.transpose(g, y, [*order, *range(edge, y.rank)])


@rule("Embedding")
def _embedding(
    g: Builder,
    ids: Tensor,
    table: Tensor,
    padding_idx: object,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
) -> Tensor:
    if max_norm is not None:
        raise UnsupportedError("an embedding with max_norm")
    return _gather(g, table, ids, 0)


@rule("EmbeddingLookup", ignoring="bprop_return_sparse")
def _look_up(g: Builder, table: Tensor, ids: Tensor, offset: Index) -> Tensor:
    """An id outside the table gives zeros."""
    rows = g.math("Sub", ids, offset)
    held = g.math("Min", g.math("Max", rows, 0), scalars.add(g, g.length(table, 0), -1))
    is_inside = layout.reshape(
        g, g.op("Equal", rows, held), (*g.lengths(ids), *[1] * (table.rank - 1))
    )
    return where(g, is_inside, _gather(g, table, held, 0), 0)


@rule("ReverseSequence")
def _reverse_starts(
    g: Builder, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int
) -> Tensor:
    """ONNX's own takes only the first two axes, and onnxruntime's zeroes what lies past a length."""

    def along(line: Tensor, axis: int) -> Tensor:
        return layout.reshape(g, line, [-1] + [1] * (x.rank - 1 - axis % x.rank))

    steps = along(creation.count(g, g.length(x, seq_dim)), seq_dim)
    mirrored = g.op("Sub", g.math("Sub", along(g.cast(lengths, INT64), batch_dim), 1), steps)
    sources = where(g, g.math("Less", mirrored, 0), steps, mirrored)
    return g.op("GatherElements", x, layout.broadcast(g, sources, g.lengths(x)), axis=seq_dim)


@rule("NonZero")
def _nonzero(g: Builder, x: Tensor) -> Tensor:
    return layout.swap_axes(g, g.op("NonZero", g.cast(x, BOOL), shape=(x.rank, g.new_dim())))


@rule("NonZeroExt")
def _nonzero_by_axis(g: Builder, x: Tensor) -> tuple[Tensor, ...]:
    positions = _nonzero(g, x)
    return tuple(indexing.pick(g, positions, 1, axis) for axis in range(x.rank))


@rule("MaskedSelect")
def _masked(g: Builder, x: Tensor, mask: Tensor) -> Tensor:
    x = where(g, mask, x, x) if mask.shape != x.shape else x  # Broadcasts it.
    return g.op("GatherND", x, _nonzero(g, layout.broadcast(g, mask, g.lengths(x))))


def _reducing(g: Builder, how: str = "add") -> dict[str, Any]:
    g.opset = LATER_OPSET
    if how != "add":
        g.final_opset = _EXTREMES_OPSET
    return {"reduction": how}


@rule("TensorScatterElements")
def _scatter_elements(
    g: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: int | str
) -> Tensor:
    adds = meaning("reduce", reduction, {0: False, "none": False, 1: True, "add": True})
    # MindSpore takes more updates than indices, and ONNX does not.
    if updates.shape != indices.shape:
        updates = indexing.cut_out(g, updates, dict(enumerate(map(slice, g.lengths(indices)))))
    attributes = _reducing(g) if adds else {}
    return g.op("ScatterElements", x, _positions(g, indices), updates, axis=axis, **attributes)


@rule("TensorScatterAdd")
def _scatter_adding(g: Builder, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return g.op("ScatterND", x, g.cast(indices, INT64), updates, **_reducing(g))


@rule("ScatterNd")
def _scatter_into_zeros(
    g: Builder, indices: Tensor, updates: Tensor, shape: Sequence[Index]
) -> Tensor:
    return _scatter_adding(g, creation.fill(g, shape, 0), indices, updates)


def _per_segment(how: str, g: Builder, x: Tensor, ids: Tensor, num_segments: Index) -> Tensor:
    """A negative id names no segment. Here it names a spare one, which is cut off."""
    (count,) = g.items(num_segments)
    shape = (scalars.add(g, count, 1), *g.lengths(x)[ids.rank :])
    rows = layout.unsqueeze(g, g.cast(g.math("Max", ids, -1), INT64), -1)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(x.dtype)
    limits: Any = np.finfo(dtype) if x.kind == "f" else np.iinfo(dtype)
    empty = creation.fill(g, shape, {"add": 0, "max": limits.min, "min": limits.max}[how])
    segments = g.op("ScatterND", empty, rows, x, **_reducing(g, how))
    return indexing.cut_out(g, segments, {0: slice(-1)})


@rule("MaxUnpool2D MaxUnpool3D", format=["NCHW", "NCDHW"])
def _unpool(
    g: Builder,
    x: Tensor,
    places: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    pads: Sequence[int],
    output_shape: Sequence[int] = (),
) -> Tensor:
    """Each channel's places count from its own start."""
    lengths = g.lengths(x)
    sides = output_shape[2:] or [
        scalars.add(g, scalars.multiply(g, length, stride), size - stride - 2 * pad)
        for length, size, stride, pad in [*zip(lengths, ksize, strides, pads, strict=True)][2:]
    ]
    zeros = creation.fill(g, (*lengths[:2], scalars.product(g, sides)), 0)
    flat = layout.flatten(g, _positions(g, places), 2), layout.flatten(g, x, 2)
    return layout.reshape(g, g.op("ScatterElements", zeros, *flat, axis=2), (*lengths[:2], *sides))


rule("UnsortedSegmentSum")(functools.partial(_per_segment, "add"))
rule("UnsortedSegmentMax")(functools.partial(_per_segment, "max"))
rule("UnsortedSegmentMin")(functools.partial(_per_segment, "min"))
rule("IndexSelect")(lambda g, x, axis, indices: _gather(g, x, indices, axis))
rule("GatherNd")(lambda g, x, indices: g.op("GatherND", x, g.cast(indices, INT64)))
rule("GatherD")(
    lambda g, x, dim, indices: g.op("GatherElements", x, indices, axis=known(dim, "an axis"))
)
rule("Scatter")(
    lambda g, x, dim, indices, updates, reduce=0: _scatter_elements(
        g, x, indices, updates, dim, reduce
    )
)
rule("ScatterAddExt")(
    lambda g, x, dim, indices, updates: _scatter_elements(g, x, indices, updates, dim, "add")
)
