"""Assignment to a subscript. A plain box becomes a Concat, which needs no grid of positions."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import indexing, layout, scalars
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    INT64,
    Index,
    Tensor,
    UnsupportedError,
)

Box: TypeAlias = dict[int, tuple[Index, Index]]


@rule("TensorScatterUpdate")
def _assign(g: Builder, x: Tensor, grid: Tensor, updates: Tensor) -> Tensor:
    box = _box_of_grid(g, grid) if grid.data is None else _box_of_array(grid.data)
    if box is None and grid.data is not None and g.release.startswith("2.0."):
        _check_saved_whole(x, grid.data.reshape(-1, grid.data.shape[-1]))
    if box is None:
        return g.op("ScatterND", x, g.cast(grid, INT64), updates)
    sides = [g.dims([stop])[0] if start == 0 else None for start, stop in box.values()]
    partial = {axis: bounds for axis, bounds in box.items() if sides[axis] != x.shape[axis]}
    if updates.rank != x.rank:
        lengths = [scalars.subtract(g, stop, start) for start, stop in box.values()]
        updates = layout.reshape(g, updates, (*lengths, *g.lengths(x)[len(box) :]))
    return indexing.with_box(g, x, partial, updates)


def _check_saved_whole(x: Tensor, rows: Any) -> None:
    limits = [dim if isinstance(dim, int) else np.inf for dim in x.shape[: rows.shape[1]]]
    if len(np.unique(rows, axis=0)) < len(rows) or (np.abs(rows) >= limits).any():
        raise UnsupportedError(
            "an assignment whose positions MindSpore 2.0 saved wrongly: save the net with a newer one"
        )


def _box_of_array(grid: Any) -> Box | None:
    rows = grid.reshape(-1, grid.shape[-1])
    if not rows.size or (rows[0] < 0).any():
        return None
    sides = rows[-1] - rows[0] + 1
    if (sides < 1).any() or math.prod(sides.tolist()) != len(rows):
        return None
    if not np.array_equal(np.indices(sides).reshape(len(sides), -1).T + rows[0], rows):
        return None
    return dict(enumerate(zip(rows[0].tolist(), (rows[-1] + 1).tolist(), strict=True)))


def _box_of_grid(g: Builder, grid: Tensor) -> Box | None:
    """Recognise lines of rising positions, each spread over a grid along its own axis."""
    columns = grid.made_from("Concat")
    if not columns or len(columns) != grid.rank - 1:
        return None
    box: Box = {}
    for axis, column in enumerate(columns):
        plane = column.made_from("ExpandDims")
        spread = plane and plane.made_from("BroadcastTo")
        line = spread and spread.made_from("Reshape")
        if line is None:
            return None
        start = line.counts_from
        if line.data is not None and (found := _box_of_array(line.data.reshape(-1, 1))):
            start = found[0][0]
        alone = tuple(dim if k == axis else 1 for k, dim in enumerate(grid.shape[:-1]))
        if start is None or spread.shape != alone:
            return None
        box[axis] = start, scalars.add(g, g.length(line, 0), start)
    return box
